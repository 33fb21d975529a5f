#include "kernels/cpu/reference/matrix_product.h"

#include <Eigen/Core>
#include <algorithm>

#include "kernels/common/scalar_math.h"

namespace pirogue::cpu {
namespace {

template <int kOrder>
using FloatMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, kOrder>;
template <int kOrder>
using Operand = Eigen::Map<const FloatMatrix<kOrder>, Eigen::Unaligned, Eigen::OuterStride<>>;

template <int kXOrder, int kYOrder>
void multiply_floats(const ProductSize& size, const MatrixView& x, const MatrixView& y, float* out,
                     int64_t out_stride) {
  using Stride = Eigen::OuterStride<>;
  Eigen::Map<FloatMatrix<Eigen::RowMajor>, Eigen::Unaligned, Stride> result(out, size.rows, size.columns,
                                                                            Stride(out_stride));
  result.noalias() =
      Operand<kXOrder>(static_cast<const float*>(x.data), size.rows, size.depth, Stride(x.stride)) *
      Operand<kYOrder>(static_cast<const float*>(y.data), size.depth, size.columns, Stride(y.stride));
}

}  // namespace

// Models compute in f32. Eigen's code for the other types would take longer to build than it would ever save.
template <>
void multiply_matrices<float>(const ProductSize& size, const MatrixView& x, const MatrixView& y, void* out,
                              int64_t out_stride) {
  constexpr int kRows = Eigen::RowMajor;
  constexpr int kColumns = Eigen::ColMajor;
  const auto multiply =
      x.transposed ? (y.transposed ? multiply_floats<kColumns, kColumns> : multiply_floats<kColumns, kRows>)
                   : (y.transposed ? multiply_floats<kRows, kColumns> : multiply_floats<kRows, kRows>);
  multiply(size, x, y, static_cast<float*>(out), out_stride);
}

template <class T>
void multiply_matrices(const ProductSize& size, const MatrixView& x, const MatrixView& y, void* out,
                       int64_t out_stride) {
  const auto at = [](const MatrixView& matrix, int64_t row, int64_t column) {
    return static_cast<const T*>(
        matrix.data)[matrix.transposed ? column * matrix.stride + row : row * matrix.stride + column];
  };
  for (int64_t i = 0; i < size.rows; ++i) {
    T* row = static_cast<T*>(out) + i * out_stride;
    std::fill_n(row, size.columns, T{});
    for (int64_t k = 0; k < size.depth; ++k) {
      const T factor = at(x, i, k);
      for (int64_t j = 0; j < size.columns; ++j)
        row[j] = scalar::add(row[j], scalar::multiply(factor, at(y, k, j)));
    }
  }
}

template void multiply_matrices<double>(const ProductSize&, const MatrixView&, const MatrixView&, void*,
                                        int64_t);
template void multiply_matrices<int64_t>(const ProductSize&, const MatrixView&, const MatrixView&, void*,
                                         int64_t);
template void multiply_matrices<std::complex<double>>(const ProductSize&, const MatrixView&,
                                                      const MatrixView&, void*, int64_t);

}  // namespace pirogue::cpu
