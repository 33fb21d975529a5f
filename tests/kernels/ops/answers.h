#pragma once

// Uses of ops with the results that they must give, as tests/oracle/ops.py writes them, one a line:
//   add(dense<f32[1]>[1], dense<f32[]>[2]) {} -> dense<f32[1]>[3]
// `_` is an operand that is left out or a result that is not compared. `lod [0, 2]` or `rows [3, 1] of 5` may
// follow a tensor. `f32[2]:[1, 2]` is short for a dense tensor, and `f32[2]` for one of zeros.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/kernel.h"

namespace pirogue::ops_test {

struct Answer {
  std::string op;
  std::vector<std::optional<Tensor>> operands;
  Attrs attrs;
  std::vector<std::optional<Tensor>> results;  // none if there is no arrow
};

Answer parse_answer(std::string_view line);
// The op with its defaults filled in and its results inferred.
Signature signature_of(const Answer& answer);
std::vector<Tensor> run(const Answer& answer, const KernelLibrary& kernels = reference_kernels(),
                        int threads = 1);
// How `actual` differs from `expected` by more than its element type's rounding explains; empty if it does
// not.
std::string difference(const Tensor& actual, const Tensor& expected);
// The same for all results of running the op, or its error.
std::string difference(const Answer& answer, const KernelLibrary& kernels = reference_kernels());

}  // namespace pirogue::ops_test
