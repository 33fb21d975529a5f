#pragma once

#include "kernels/cuda/element.h"
#include "kernels/cuda/runtime/fault.h"

namespace pirogue::cuda {

// Where `rows` new rows go in a cache. It is read on the device, so that one graph serves every token.
struct Position {
  static constexpr const char* kFault = "{0} rows at position {1} do not fit in {2}";

  Indices index;  // null if there is none
  int64_t rows;
  int64_t capacity;
  FaultSink fault;
};

}  // namespace pirogue::cuda
