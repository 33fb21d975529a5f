#pragma once

#include <functional>
#include <string>

namespace pirogue {

// Is told in a few words what a long search or measurement turns to next. It may be empty.
using StepListener = std::function<void(const std::string& step)>;

}  // namespace pirogue
