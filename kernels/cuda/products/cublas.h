#pragma once

#include "kernels/cuda/products/method.h"

namespace pirogue::cuda {

// cuBLASLt's ways to do a product of floats: with the activation if it has that one, and then without. Sums
// are kept in f32 or f64, and added in a fixed order. Only with `allow_tf32` may f32 operands be rounded.
std::vector<MethodSource> cublas_methods(const ProductShape& shape, DType dtype, const Epilogue& epilogue,
                                         bool allow_tf32, Context& context);

}  // namespace pirogue::cuda
