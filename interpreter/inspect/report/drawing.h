#pragma once

#include <string>

#include "ir/module.h"

namespace pirogue {

// A value's blocks as text, each with the ranks that hold it. Of very many, the middle ones are left out.
std::string drawing_of(const Module& module, const Value& value);

}  // namespace pirogue
