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

// With more rows, the cache would no longer deliver x as fast as memory delivers y.
constexpr int kMostThinRows = 4;
constexpr int kThinBlock = 128;

// A warp for each column. Its lanes ask for several packets before they use any, which hides memory's
// latency.
template <class T, int kRows>
__global__ void __launch_bounds__(kThinBlock, 4)
    multiply_columns(const ProductShape shape, const ProductOperands operands) {
  constexpr int kCount = kPacketSize<T>;
  constexpr int kInFlight = kRows == 1 ? 8 : 4;
  constexpr int kStep = kWarp * kCount;
  const int64_t column = thread_number() / kWarp;
  if (column >= shape.columns) return;
  const int lane = static_cast<int>(threadIdx.x) % kWarp;
  const T* x = static_cast<const T*>(operands.x);
  const T* weights = static_cast<const T*>(operands.y) + column * shape.y.stride;
  float sums[kRows] = {};
  for (int64_t first = lane * kCount; first < shape.depth; first += kInFlight * kStep) {
    // Past the ends it reads the last packet or row again, since a branch would keep the loads apart.
    const auto place = [&](int i) { return scalar::minimum(first + i * kStep, shape.depth - kCount); };
    Bits<16> loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) loaded[i] = load_bits<kCount>(weights + place(i));
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const Packet<T, kCount> factors = packet_of<T, kCount>(loaded[i]);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const Packet<T, kCount> terms =
            load_packet<kCount>(x + (row < shape.rows ? row : 0) * shape.x.stride + place(i));
        float part = 0;
#pragma unroll
        for (int j = 0; j < kCount; ++j) part += widen(terms[j]) * widen(factors[j]);
        sums[row] += first + i * kStep < shape.depth ? part : 0;
      }
    }
  }
  float own[1] = {};
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const float total = reduce_lanes(sums[row], Plus{});
    if (lane == row) own[0] = total;
  }
  if (lane >= shape.rows) return;
  store_finished(operands.epilogue, own, static_cast<T*>(operands.out), lane * shape.out.stride + column,
                 column);
}

}  // namespace

template <class T>
void launch_tiled_product(const ProductShape& shape, const ProductOperands& operands, cudaStream_t stream) {
  const int64_t down = divide_up(shape.rows, kTile), across = divide_up(shape.columns, kTile);
  launch(multiply_by_tiles<T>, {shape.batch * down * across, kTile * kTile}, stream, shape, operands,
         Divider(down), Divider(across));
}

template <class T>
bool launch_thin_product(const ProductShape& shape, const ProductOperands& operands, cudaStream_t stream) {
  // Shorter columns would leave most lanes idle. Much longer ones than there are would leave most of the GPU
  // so.
  constexpr int64_t kLeastDepth = 64, kMostDepthPerColumn = 64;
  if (shape.batch != 1 || shape.rows == 0 || shape.rows > kMostThinRows || shape.x.transposed ||
      !shape.y.transposed)
    return false;
  if (shape.depth < kLeastDepth || shape.depth > kMostDepthPerColumn * shape.columns) return false;
  if ((shape.depth | shape.x.stride | shape.y.stride) % kPacketSize<T> != 0) return false;
  if (!are_aligned(16, operands.x, operands.y)) return false;
  launch(shape.rows == 1 ? multiply_columns<T, 1> : multiply_columns<T, kMostThinRows>,
         {divide_up(shape.columns * kWarp, kThinBlock), kThinBlock}, stream, shape, operands);
  return true;
}

template void launch_tiled_product<F16>(const ProductShape&, const ProductOperands&, cudaStream_t);
template void launch_tiled_product<BF16>(const ProductShape&, const ProductOperands&, cudaStream_t);
template void launch_tiled_product<float>(const ProductShape&, const ProductOperands&, cudaStream_t);
template void launch_tiled_product<double>(const ProductShape&, const ProductOperands&, cudaStream_t);
template void launch_tiled_product<int64_t>(const ProductShape&, const ProductOperands&, cudaStream_t);
template void launch_tiled_product<C128>(const ProductShape&, const ProductOperands&, cudaStream_t);
template bool launch_thin_product<F16>(const ProductShape&, const ProductOperands&, cudaStream_t);
template bool launch_thin_product<BF16>(const ProductShape&, const ProductOperands&, cudaStream_t);
template bool launch_thin_product<float>(const ProductShape&, const ProductOperands&, cudaStream_t);

}  // namespace pirogue::cuda
