#pragma once

// Our own kernels for matrix products.

#include "kernels/cuda/products/epilogue.h"

namespace pirogue::cuda {

// A batch of matrices whose rows, or if they are transposed whose columns, are unbroken and `stride` apart.
struct MatrixLayout {
  int64_t stride = 0;
  bool transposed = false;
  int64_t batch_stride = 0;
};

// [rows, depth] times [depth, columns], `batch` times.
struct ProductShape {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  MatrixLayout x;
  MatrixLayout y;
  MatrixLayout out;  // never transposed; with an epilogue, one dense matrix
  int64_t batch = 1;
};

// A dense x times dense weights of [depth, columns], or if `transposed` of [columns, depth].
inline ProductShape dense_product(int64_t rows, int64_t columns, int64_t depth, bool transposed) {
  return {rows, columns, depth, {depth}, {transposed ? depth : columns, transposed}, {columns}};
}

struct ProductOperands {
  const void* x;
  const void* y;
  void* out;
  Epilogue epilogue;
};

// Takes any product, without the tensor cores. T is a float type, int64_t or C128.
template <class T>
void launch_tiled_product(const ProductShape& shape, const ProductOperands& operands, cudaStream_t stream);

}  // namespace pirogue::cuda
