#pragma once

#include "ir/op_def.h"

namespace pirogue {

// Those that Paddle's resizing ops share, whatever their method and their number of dims.
std::vector<AttrDef> resizing_attrs();

}  // namespace pirogue
