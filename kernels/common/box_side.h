#pragma once

#include "ir/type.h"

namespace pirogue {

// Where a box lies in its buffer, in elements. Strides may be negative, and a source's zero to repeat.
struct BoxSide {
  int64_t offset = 0;
  Shape strides;
};

}  // namespace pirogue
