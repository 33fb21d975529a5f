#include "kernels/cpu/reference/matrix_product.h"

#include <Eigen/Core>
#include <algorithm>
#include <array>

#include "kernels/common/scalar_math.h"

namespace pirogue::cpu {
namespace {

// A product is added up in slices of its depth, since the rounding error of one run grows with its length.
constexpr int64_t kSlice = 256;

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
  const Operand<kXOrder> left(static_cast<const float*>(x.data), size.rows, size.depth, Stride(x.stride));
  const Operand<kYOrder> right(static_cast<const float*>(y.data), size.depth, size.columns, Stride(y.stride));
  result.setZero();
  for (int64_t k = 0; k < size.depth; k += kSlice) {
    const int64_t depth = std::min(kSlice, size.depth - k);
    result.noalias() += left.middleCols(k, depth) * right.middleRows(k, depth);
  }
}

void multiply_with_eigen(const ProductSize& size, const MatrixView& x, const MatrixView& y, float* out,
                         int64_t out_stride) {
  constexpr int kRows = Eigen::RowMajor;
  constexpr int kColumns = Eigen::ColMajor;
  const auto multiply =
      x.transposed ? (y.transposed ? multiply_floats<kColumns, kColumns> : multiply_floats<kColumns, kRows>)
                   : (y.transposed ? multiply_floats<kRows, kColumns> : multiply_floats<kRows, kRows>);
  multiply(size, x, y, out, out_stride);
}

MatrixView starting_at(MatrixView matrix, int64_t row, int64_t column) {
  if (matrix.transposed) std::swap(row, column);
  matrix.data = static_cast<const float*>(matrix.data) + row * matrix.stride + column;
  return matrix;
}

// Into a vector, Eigen adds a few terms at a time, so here each slice starts from zero.
void multiply_to_vector(const ProductSize& size, const MatrixView& x, const MatrixView& y, float* out,
                        int64_t out_stride) {
  constexpr int64_t kPiece = 1024;
  const bool is_row = size.rows == 1;
  const int64_t length = is_row ? size.columns : size.rows;
  for (int64_t first = 0; first < length; first += kPiece) {
    const int64_t count = std::min(kPiece, length - first);
    std::array<double, kPiece> totals;
    std::array<float, kPiece> sums;
    std::fill_n(totals.begin(), count, 0);
    for (int64_t k = 0; k < size.depth; k += kSlice) {
      ProductSize piece = size;
      (is_row ? piece.columns : piece.rows) = count;
      piece.depth = std::min(kSlice, size.depth - k);
      multiply_with_eigen(piece, starting_at(x, is_row ? 0 : first, k), starting_at(y, k, is_row ? first : 0),
                          sums.data(), piece.columns);
      for (int64_t i = 0; i < count; ++i) totals[i] += sums[i];
    }
    for (int64_t i = 0; i < count; ++i)
      out[(first + i) * (is_row ? 1 : out_stride)] = static_cast<float>(totals[i]);
  }
}

}  // namespace

// Models compute in f32. Eigen's code for the other types would take longer to build than it would ever save.
template <>
void multiply_matrices<float>(const ProductSize& size, const MatrixView& x, const MatrixView& y, void* out,
                              int64_t out_stride) {
  const bool is_vector = size.rows == 1 || size.columns == 1;
  (is_vector ? multiply_to_vector : multiply_with_eigen)(size, x, y, static_cast<float*>(out), out_stride);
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
