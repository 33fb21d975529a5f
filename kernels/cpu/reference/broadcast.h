#pragma once

#include <array>

#include "kernels/kernel.h"

namespace pirogue::cpu {

// A stretch of an elementwise op's result, with the operand elements that it comes from.
struct BroadcastRow {
  std::array<const void*, 3> operands;
  std::array<int64_t, 3> steps;  // 1, or 0 for an operand that repeats one element
  void* result;
  int64_t count;
};

// A kernel that calls `row` until result 0 is filled. The operands are broadcast from `shapes`, one for each.
Kernel broadcast_kernel(const Signature& op, const std::vector<Shape>& shapes,
                        void (*row)(const BroadcastRow&));

}  // namespace pirogue::cpu
