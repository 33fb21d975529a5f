#pragma once

#include <functional>
#include <span>

#include "interpreter/inspect/compare.h"
#include "ir/module.h"
#include "kernels/cpu/thread_pool.h"

namespace pirogue {

using TensorOf = std::function<Tensor(ValueId)>;

// Runs an op on the plain kernels.
std::vector<Tensor> evaluate_plainly(const Module& module, const Op& op, const TensorOf& tensor_of,
                                     cpu::ThreadPool& pool);

// Some ops, in program order, and the values that they read from outside.
struct Computation {
  const Module& module;
  std::vector<const Op*> ops;
  ValueId result;
  TensorOf operand;
  double block_rounding = 0;  // see Tolerances

  Tensor evaluate(cpu::ThreadPool& pool) const;
  // How `actual` differs from the result by more than rounding explains. What rounding can do is found by
  // trial: the ops run again with each float operand moved a little, so no op needs a bound of its own.
  Difference compare_within_rounding(const Tensor& actual, double tolerance, cpu::ThreadPool& pool) const;
};

}  // namespace pirogue
