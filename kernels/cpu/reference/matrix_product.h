#pragma once

#include <complex>
#include <cstdint>

namespace pirogue::cpu {

// A matrix whose rows, or if it is transposed whose columns, are unbroken and `stride` elements apart.
struct MatrixView {
  const void* data;
  int64_t stride;
  bool transposed = false;
};

struct ProductSize {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// out = x y, on the calling thread. T is float, double, int64_t or std::complex<double>.
template <class T>
void multiply_matrices(const ProductSize& size, const MatrixView& x, const MatrixView& y, void* out,
                       int64_t out_stride);
template <>
void multiply_matrices<float>(const ProductSize& size, const MatrixView& x, const MatrixView& y, void* out,
                              int64_t out_stride);

}  // namespace pirogue::cpu
