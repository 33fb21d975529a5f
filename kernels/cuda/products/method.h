#pragma once

// A product or a convolution can be done in many ways. Which is quickest depends on its sizes and on the GPU,
// so they are timed when it is bound.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kernels/cuda/products/multiply.h"
#include "kernels/cuda/runtime/context.h"

namespace pirogue::cuda {

struct Method {
  // Does it all, the epilogue too. If it does not take these addresses, it does nothing and returns false.
  std::function<bool(const ProductOperands& operands, void* workspace, Context& context)> enqueue;
  size_t workspace_bytes = 0;
  // A library's ReLU may turn a NaN into 0. Such a method is tried on NaNs before it is trusted.
  bool may_drop_nans = false;
};

// Makes methods of one kind as they are asked for, the likeliest first, until there are no more.
using MethodSource = std::function<std::optional<Method>()>;

struct MethodProblem {
  std::string key;  // equal for the same work, which is then chosen for once
  DType dtype;
  int64_t operand_bytes;  // of the larger
  int64_t result_bytes;
  Epilogue epilogue;  // its operands are stand-ins
};

// The quickest if the context times methods, and otherwise the first.
std::optional<Method> choose_method(const MethodProblem& problem, const std::vector<MethodSource>& sources,
                                    Context& context);

// One that gives `method` and then no more.
MethodSource only(Method method);

// For a key.
std::string describe(const Epilogue& epilogue);

// As launch_epilogue, for a float type that is known at run time.
void enqueue_epilogue(DType dtype, const Epilogue& epilogue, void* sums, int64_t count, int64_t columns,
                      cudaStream_t stream);

}  // namespace pirogue::cuda
