#include "kernels/cuda/products/epilogue.cuh"
#include "kernels/cuda/products/multiply.h"

namespace pirogue::cuda {
namespace {

constexpr int kTile = 16;

// A matrix's elements from (top, left) on, and zeros beyond its edges. Neighbouring threads read neighbouring
// addresses.
template <class T>
__device__ __forceinline__ void load_tile(const T* matrix, const MatrixLayout& layout, int64_t height,
                                          int64_t width, int64_t top, int64_t left,
                                          Wide<T> (&tile)[kTile][kTile + 1]) {
  const int slow = static_cast<int>(threadIdx.x) / kTile, fast = static_cast<int>(threadIdx.x) % kTile;
  const int down = layout.transposed ? fast : slow, across = layout.transposed ? slow : fast;
  const int64_t row = top + down, column = left + across;
  const int64_t at = layout.transposed ? column * layout.stride + row : row * layout.stride + column;
  tile[down][across] = row < height && column < width ? widen(matrix[at]) : Wide<T>(0);
}

template <class T>
__global__ void multiply_by_tiles(const ProductShape shape, const ProductOperands operands,
                                  const Divider tiles_down, const Divider tiles_across) {
  __shared__ Wide<T> x_tile[kTile][kTile + 1];
  __shared__ Wide<T> y_tile[kTile][kTile + 1];
  const auto [band, tile_column] = tiles_across.divide(blockIdx.x);
  const auto [item, tile_row] = tiles_down.divide(band);
  const int64_t top = tile_row * kTile, left = tile_column * kTile;
  const T* x = static_cast<const T*>(operands.x) + item * shape.x.batch_stride;
  const T* y = static_cast<const T*>(operands.y) + item * shape.y.batch_stride;
  const int down = static_cast<int>(threadIdx.x) / kTile, across = static_cast<int>(threadIdx.x) % kTile;
  Wide<T> sum[1] = {Wide<T>(0)};
  for (int64_t k = 0; k < shape.depth; k += kTile) {
    load_tile(x, shape.x, shape.rows, shape.depth, top, k, x_tile);
    load_tile(y, shape.y, shape.depth, shape.columns, k, left, y_tile);
    __syncthreads();
    // A sum for each tile keeps the rounding of a long product small.
    auto part = Wide<T>(0);
#pragma unroll 4
    for (int i = 0; i < kTile; ++i)
      part = scalar::add(part, scalar::multiply(x_tile[down][i], y_tile[i][across]));
    sum[0] = scalar::add(sum[0], part);
    __syncthreads();
  }
  const int64_t row = top + down, column = left + across;
  if (row >= shape.rows || column >= shape.columns) return;
  const int64_t at = item * shape.out.batch_stride + row * shape.out.stride + column;
  if constexpr (std::is_floating_point_v<Wide<T>>) {
    store_finished(operands.epilogue, sum, static_cast<T*>(operands.out), at, column);
  } else {
    static_cast<T*>(operands.out)[at] = sum[0];
  }
}

}  // namespace

template <class T>
void launch_tiled_product(const ProductShape& shape, const ProductOperands& operands, cudaStream_t stream) {
  const int64_t down = divide_up(shape.rows, kTile), across = divide_up(shape.columns, kTile);
  launch(multiply_by_tiles<T>, {shape.batch * down * across, kTile * kTile}, stream, shape, operands,
         Divider(down), Divider(across));
}

template void launch_tiled_product<F16>(const ProductShape&, const ProductOperands&, cudaStream_t);
template void launch_tiled_product<BF16>(const ProductShape&, const ProductOperands&, cudaStream_t);
template void launch_tiled_product<float>(const ProductShape&, const ProductOperands&, cudaStream_t);
template void launch_tiled_product<double>(const ProductShape&, const ProductOperands&, cudaStream_t);
template void launch_tiled_product<int64_t>(const ProductShape&, const ProductOperands&, cudaStream_t);
template void launch_tiled_product<C128>(const ProductShape&, const ProductOperands&, cudaStream_t);

}  // namespace pirogue::cuda
