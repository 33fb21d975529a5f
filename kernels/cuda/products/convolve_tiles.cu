// A convolution of 16-bit floats as a product on the tensor cores, whose rows are the result's pixels and
// whose depth is the window's taps and channels. Unlike the libraries' it does any epilogue in the same pass,
// and pads any number of channels on its way into shared memory. That wins where memory is most of the cost.

#include "kernels/cuda/products/convolve.h"
#include "kernels/cuda/products/epilogue.cuh"

namespace pirogue::cuda {
namespace {

constexpr int kSide = 64;  // of a tile, in all three dims
constexpr int kConvThreads = 128;
// 16 bytes more put the same packet of 8 neighbouring rows in different banks.
constexpr int kHalfStride = kSide + 8;
constexpr int kSumStride = kSide + 8;
constexpr size_t kStageBytes = 2 * kSide * kHalfStride * 2;
static_assert(kSide * kSumStride * sizeof(float) <= kStageBytes);

struct TiledConvolution {
  ConvShape shape;
  int64_t pixels;
  int depth;
  Divider inputs;        // of a group
  Divider taps_across;   // in a row of the window
  Divider column_tiles;  // of a group
  Divider width, height;
};

// Where a pixel's window starts. Its row is far outside if there is no such pixel.
struct WindowOrigin {
  int64_t offset;
  int y, x;
};

template <class T, int kWidth>
__device__ __forceinline__ void start_moving(T* to, const T* all, int64_t offset, bool present) {
  if constexpr (kWidth > 1) {
    start_copy(to, present ? all + offset : all, present);
  } else {
    *to = present ? all[offset] : T{};
  }
}

// Starts to fill a tile of patches and one of filters, from `first` on along the depth. A thread keeps to one
// place in the depth.
template <class T, int kWidth>
__device__ __forceinline__ void load_stage(const TiledConvolution& conv, const WindowOrigin* origins,
                                           const T* x, const T* filters, int columns, int first, T* patches) {
  constexpr int kAcross = kSide / kWidth, kRowsAtOnce = kConvThreads / kAcross;
  const ConvShape& shape = conv.shape;
  const int along = static_cast<int>(threadIdx.x) % kAcross * kWidth, k = first + along;
  if (k >= (conv.depth + 15) / 16 * 16) return;
  const auto [tap, channel] = conv.inputs.divide(k);
  const auto [tap_y, tap_x] = conv.taps_across.divide(tap);
  const auto down = static_cast<int>(tap_y * shape.down.dilation),
             across = static_cast<int>(tap_x * shape.across.dilation);
  const int64_t offset = (down * shape.input.width + across) * shape.input.channels + channel;
  const auto height = static_cast<unsigned>(shape.input.height),
             width = static_cast<unsigned>(shape.input.width);
#pragma unroll 8
  for (int row = static_cast<int>(threadIdx.x) / kAcross; row < kSide; row += kRowsAtOnce) {
    const WindowOrigin origin = origins[row];
    const bool inside =
        static_cast<unsigned>(origin.y + down) < height && static_cast<unsigned>(origin.x + across) < width;
    start_moving<T, kWidth>(patches + row * kHalfStride + along, x, origin.offset + offset,
                            k < conv.depth && inside);
    if (row >= (columns + 15) / 16 * 16) continue;
    start_moving<T, kWidth>(patches + (kSide + row) * kHalfStride + along, filters,
                            int64_t{row} * conv.depth + k, k < conv.depth && row < columns);
  }
}

// A warp has 16 pixels, laid out as `multiply_tiles` says.
template <class T>
__device__ __forceinline__ void multiply_stage(const T* patches, int columns, int depth,
                                               float (&sums)[kSide / 8][4]) {
  const int lane = static_cast<int>(threadIdx.x) % kWarp, top = static_cast<int>(threadIdx.x) / kWarp * 16;
#pragma unroll
  for (int k = 0; k < kSide; k += 16) {
    if (k >= depth) break;
    uint32_t pixels[4];
    load_matrices(pixels, patches + (top + lane % 16) * kHalfStride + k + lane / 16 * 8);
#pragma unroll
    for (int left = 0; left < kSide; left += 16) {
      if (left >= columns) break;
      uint32_t weights[4];
      load_matrices(weights,
                    patches + (kSide + left + lane / 16 * 8 + lane % 8) * kHalfStride + k + lane / 8 % 2 * 8);
      multiply_tiles<T>(sums[left / 8], pixels, weights[0], weights[1]);
      multiply_tiles<T>(sums[left / 8 + 1], pixels, weights[2], weights[3]);
    }
  }
}

template <class T, int kWidth>
__device__ __forceinline__ void store_tile(const float* sums, const ProductOperands& operands, int rows,
                                           int columns, int64_t first, int64_t channel, int64_t channels) {
  const int across = columns / kWidth;
#pragma unroll 1
  for (int item = static_cast<int>(threadIdx.x); item < rows * across; item += kConvThreads) {
    const int row = item / across, column = item % across * kWidth;
    float values[kWidth];
    load_widened(sums + row * kSumStride + column, values);
    store_finished(operands.epilogue, values, static_cast<T*>(operands.out),
                   (first + row) * channels + channel + column, channel + column);
  }
}

// The blocks along y take the groups. One stage is loaded while the other is multiplied.
template <class T>
__global__ void __launch_bounds__(kConvThreads, 6)
    convolve_by_tiles(const __grid_constant__ TiledConvolution conv,
                      const __grid_constant__ ProductOperands operands, bool loads_packets,
                      bool stores_packets) {
  __shared__ WindowOrigin origins[kSide];
  const ConvShape& shape = conv.shape;
  const auto [row_tile, column_tile] = conv.column_tiles.divide(blockIdx.x);
  const int64_t first_pixel = row_tile * kSide, outputs = shape.group_outputs.divisor();
  const int64_t channel = blockIdx.y * outputs + column_tile * kSide;
  const auto columns = static_cast<int>(scalar::minimum<int64_t>(outputs - column_tile * kSide, kSide));
  if (threadIdx.x < kSide) {
    const auto [line, column] = conv.width.divide(first_pixel + threadIdx.x);
    const auto [image, row] = conv.height.divide(line);
    const int64_t y = row * shape.down.stride.divisor() - shape.down.pad_before;
    const int64_t x = column * shape.across.stride.divisor() - shape.across.pad_before;
    origins[threadIdx.x] = {
        ((image * shape.input.height + y) * shape.input.width + x) * shape.input.channels +
            blockIdx.y * shape.group_inputs,
        image < shape.input.batch ? static_cast<int>(y) : -kLargestTiledSide * 2, static_cast<int>(x)};
  }
  __syncthreads();
  await_earlier_kernels();

  const auto stage = [](int index) {
    return reinterpret_cast<T*>(static_cast<char*>(dynamic_shared_memory()) + index % 2 * kStageBytes);
  };
  const T* x = static_cast<const T*>(operands.x);
  const T* filters = static_cast<const T*>(operands.y) + channel * conv.depth;
  float sums[kSide / 8][4] = {};
#pragma unroll 1
  for (int index = 0, first = 0; first < conv.depth + kSide; ++index, first += kSide) {
    if (first < conv.depth && loads_packets)
      load_stage<T, kPacketSize<T>>(conv, origins, x, filters, columns, first, stage(index));
    if (first < conv.depth && !loads_packets)
      load_stage<T, 1>(conv, origins, x, filters, columns, first, stage(index));
    if (index > 0) multiply_stage(stage(index - 1), columns, conv.depth - (first - kSide), sums);
    finish_copies();
    __syncthreads();
  }

  // Through shared memory, so that the epilogue reads and writes whole packets.
  auto* tile = static_cast<float*>(dynamic_shared_memory());
  const int lane = static_cast<int>(threadIdx.x) % kWarp, top = static_cast<int>(threadIdx.x) / kWarp * 16;
#pragma unroll
  for (int n = 0; n < kSide / 4; ++n) {
    store_packet(tile + (top + lane / 4 + n % 2 * 8) * kSumStride + n / 2 * 8 + lane % 4 * 2,
                 Packet<float, 2>{sums[n / 2][n % 2 * 2], sums[n / 2][n % 2 * 2 + 1]});
  }
  __syncthreads();
  const auto rows = static_cast<int>(scalar::minimum<int64_t>(conv.pixels - first_pixel, kSide));
  if (stores_packets) {
    store_tile<T, kPacketSize<T>>(tile, operands, rows, columns, first_pixel, channel, shape.output.channels);
  } else {
    store_tile<T, 1>(tile, operands, rows, columns, first_pixel, channel, shape.output.channels);
  }
}

}  // namespace

template <class T>
void launch_tiled_convolution(const ConvShape& shape, const ProductOperands& operands, cudaStream_t stream) {
  const int64_t outputs = shape.group_outputs.divisor(), column_tiles = divide_up(outputs, kSide);
  const TiledConvolution conv{shape,
                              shape.output.size() / shape.output.channels,
                              static_cast<int>(shape.filter.output),
                              Divider(shape.group_inputs),
                              Divider(shape.across.kernel),
                              Divider(column_tiles),
                              Divider(shape.output.width),
                              Divider(shape.output.height)};
  const Grid grid{divide_up(conv.pixels, kSide) * column_tiles, kConvThreads,
                  conv.depth > kSide ? 2 * kStageBytes : kStageBytes,
                  static_cast<int>(shape.output.channels / outputs)};
  launch_early(
      convolve_by_tiles<T>, grid, stream, conv, operands,
      widest_access(operands.x, operands.y, shape.group_inputs * sizeof(T)) == 16,
      widest_access(operands.out, outputs * sizeof(T)) == 16 && has_aligned_operands(operands.epilogue));
}

template decltype(launch_tiled_convolution<F16>) launch_tiled_convolution<F16>;
template decltype(launch_tiled_convolution<BF16>) launch_tiled_convolution<BF16>;

}  // namespace pirogue::cuda
