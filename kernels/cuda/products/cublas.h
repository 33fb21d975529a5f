#pragma once

#include <optional>

#include "ir/type.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/products/multiply.h"

namespace pirogue::cuda {

// A product of floats through cuBLASLt. Sums are kept in f32 or f64, and added in a fixed order.
class CublasProduct {
 public:
  // The epilogue's operands are stand-ins. Only with `allow_tf32` may f32 operands be rounded.
  CublasProduct(const ProductShape& shape, DType dtype, const Epilogue& epilogue, bool allow_tf32,
                Context& context);

  size_t workspace_bytes() const { return workspace_bytes_; }

  // Returns what is left to do of the epilogue, which is never its residual. If the library has no algorithm
  // for these sizes and addresses, it does and returns nothing.
  std::optional<Epilogue> enqueue(const ProductOperands& operands, void* workspace, Context& context) const;

 private:
  class Call;

  // With as much of the epilogue as the library takes.
  std::unique_ptr<Call> prepare(const ProductOperands& operands, size_t workspace_limit,
                                Context& context) const;

  ProductShape shape_;
  DType dtype_;
  bool tf32_;
  size_t workspace_bytes_ = 0;
};

}  // namespace pirogue::cuda
