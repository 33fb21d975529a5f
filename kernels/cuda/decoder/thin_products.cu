#include <algorithm>

#include "kernels/cuda/decoder/narrow_weights.cuh"
#include "kernels/cuda/decoder/row_norm.cuh"
#include "kernels/cuda/decoder/thin_products.h"
#include "kernels/cuda/products/epilogue.cuh"

namespace pirogue::cuda {
namespace {

constexpr int kThinBlock = 128;
// For a multiprocessor. They have enough bytes in flight, and leave room for the next kernel to start.
constexpr int kThinBlocksEach = 4;
// Of a column. What all warps ask for then fits in the second-level cache.
constexpr int kMostBytesAhead = 8 << 10;

// Lane r gets the warp's total of sums[r].
template <int kRows>
__device__ __forceinline__ float sum_for_lane(const float (&sums)[kRows]) {
  float own = 0;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const float total = reduce_lanes(sums[row], Plus{});
    if (static_cast<int>(threadIdx.x) % kWarp == row) own = total;
  }
  return own;
}

// The warp multiplies each row of x by one column, and lane r gets the sum of row r. Its lanes ask for
// several packets before they use any, which hides memory's latency.
template <class T, int kRows, int kWidth>
__device__ __forceinline__ float multiply_column(const T* x, int64_t x_stride, int rows, const T* weights,
                                                 int depth) {
  constexpr int kInFlight = kRows == 1 ? 8 : 4;
  constexpr int kStep = kWarp * kWidth;
  using Word = Bits<sizeof(T) * kWidth>;
  const int lane = static_cast<int>(threadIdx.x) % kWarp;
  float sums[kRows] = {};
#pragma unroll 1
  for (int first = lane * kWidth; first < depth; first += kInFlight * kStep) {
    Word loaded[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kStep < depth)
        loaded[i] = __ldcs(reinterpret_cast<const Word*>(weights + first + i * kStep));
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const Packet<T, kWidth> factors = packet_of<T, kWidth>(loaded[i]);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        Word word = {};
        if (first + i * kStep < depth && row < rows)
          word = load_bits<kWidth>(x + row * x_stride + first + i * kStep);
        const Packet<T, kWidth> terms = packet_of<T, kWidth>(word);
        float part = 0;
#pragma unroll
        for (int j = 0; j < kWidth; ++j) part += widen(terms[j]) * widen(factors[j]);
        sums[row] += part;
      }
    }
  }
  return sum_for_lane(sums);
}

// The same for narrow weights, which are widened in registers.
template <class T, int kRows, int kWidth>
__device__ __forceinline__ float multiply_narrow_column(const T* x, int64_t x_stride, int rows,
                                                        const uint8_t* column, const NarrowColumns& layout) {
  float sums[kRows] = {};
#pragma unroll 4
  for (int at = static_cast<int>(threadIdx.x) % kWarp * kNarrowRun; at < layout.lead + layout.depth;
       at += kWarp * kNarrowRun) {
    float weights[kNarrowRun];
    read_weights(layout, column, at, weights);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int first = 0; first < kNarrowRun; first += kWidth) {
        const int k = at + first - layout.lead;
        if (row >= rows || k < 0 || k >= layout.depth) continue;
        const Packet<T, kWidth> terms = load_packet<kWidth>(x + row * x_stride + k);
#pragma unroll
        for (int j = 0; j < kWidth; ++j) sums[row] += widen(terms[j]) * weights[first + j];
      }
    }
  }
  return sum_for_lane(sums) * column_factor(column);
}

struct ThinColumn {
  int part;
  int64_t column;
};

// The parts' columns are numbered through.
__device__ __forceinline__ ThinColumn column_numbered(const ThinProducts& products, int64_t number) {
  int part = 0;
  for (; number >= products.parts[part].columns; ++part) number -= products.parts[part].columns;
  return {part, number};
}

// The warps take the results' columns in turn. The weights of each are asked for while the one before is
// multiplied, and the first while the kernel before this one ends.
template <class T, int kRows, int kWidth, bool kNarrow>
__global__ void __launch_bounds__(kThinBlock, kThinBlocksEach)
    multiply_columns(const __grid_constant__ ThinProducts products, int64_t columns) {
  const int lane = static_cast<int>(threadIdx.x) % kWarp;
  const auto weights_of = [&](int part, int64_t column) {
    return static_cast<const uint8_t*>(products.parts[part].weights) +
           column *
               (kNarrow ? products.narrow.column_bytes : products.parts[part].stride * int64_t{sizeof(T)});
  };
  const auto ask_for = [&](int64_t number) {
    if (kWidth == 1 || lane != 0 || number >= columns) return;
    const auto [part, column] = column_numbered(products, number);
    const auto bytes = static_cast<int>(scalar::minimum<int64_t>(
        kNarrow ? products.narrow.column_bytes : products.depth * sizeof(T), kMostBytesAhead));
    prefetch_to_l2(weights_of(part, column), bytes);
    if (products.gated) prefetch_to_l2(weights_of(1, column), bytes);
  };
  const int64_t first = thread_number() / kWarp, warps = int64_t{gridDim.x} * (kThinBlock / kWarp);
  ask_for(first);
  if (kWidth > 1 && thread_number() == 0) {
    if (products.norm.scale != nullptr) prefetch_to_l2(products.norm.scale, products.depth * sizeof(float));
    if (products.norm.bias != nullptr) prefetch_to_l2(products.norm.bias, products.depth * sizeof(float));
  }
  await_earlier_kernels();

  const T* x = static_cast<const T*>(products.x);
  int64_t x_stride = products.x_stride;
  if (products.normalizes) {
    T* normalized = static_cast<T*>(dynamic_shared_memory());
#pragma unroll 1
    for (int row = 0; row < products.rows; ++row) {
      normalize_row<T, kWidth>(products.norm, x + row * x_stride, normalized + row * products.depth,
                               products.depth, kThinBlock);
    }
    __syncthreads();
    x = normalized;
    x_stride = products.depth;
  }

#pragma unroll 1
  for (int64_t number = first; number < columns; number += warps) {
    ask_for(number + warps);
    const ThinColumn place = column_numbered(products, number);
    const int64_t at = lane * products.parts[place.part].out_stride + place.column;
    float result = 1;
#pragma unroll 1
    for (int part = place.part; part <= (products.gated ? 1 : place.part); ++part) {
      const Epilogue& epilogue = products.parts[part].epilogue;
      if (lane < products.rows) prefetch_terms<T>(epilogue, at, place.column);
      const uint8_t* weights = weights_of(part, place.column);
      float sum[1];
      if constexpr (kNarrow) {
        sum[0] =
            multiply_narrow_column<T, kRows, kWidth>(x, x_stride, products.rows, weights, products.narrow);
      } else {
        sum[0] = multiply_column<T, kRows, kWidth>(x, x_stride, products.rows,
                                                   reinterpret_cast<const T*>(weights), products.depth);
      }
      if (lane < products.rows) finish<T>(epilogue, sum, at, place.column);
      result *= sum[0];
    }
    if (lane < products.rows) static_cast<T*>(products.parts[place.part].out)[at] = narrow<T>(result);
  }
}

template <class T>
bool lies_in_packets(const ThinProducts& products) {
  int64_t access = widest_access(products.x, products.norm.scale, products.norm.bias,
                                 (products.depth | products.x_stride | products.narrow.lead) * sizeof(T));
  for (int i = 0; i < products.count; ++i)
    access = widest_access(access, products.parts[i].weights, products.parts[i].stride * sizeof(T));
  return access == 16;
}

template <class T, bool kNarrow>
auto thin_kernel_for(const ThinProducts& products) {
  return !lies_in_packets<T>(products) ? multiply_columns<T, ThinProducts::kMostRows, 1, kNarrow>
         : products.rows == 1          ? multiply_columns<T, 1, kPacketSize<T>, kNarrow>
                              : multiply_columns<T, ThinProducts::kMostRows, kPacketSize<T>, kNarrow>;
}

}  // namespace

template <class T>
void launch_thin_products(const ThinProducts& products, int multiprocessors, cudaStream_t stream) {
  int64_t columns = 0;
  for (int i = 0; i < (products.gated ? 1 : products.count); ++i) columns += products.parts[i].columns;
  const int64_t blocks =
      std::min<int64_t>(divide_up(columns * kWarp, kThinBlock), multiprocessors * kThinBlocksEach);
  const size_t shared_bytes = products.normalizes ? sizeof(T) * products.rows * products.depth : 0;
  const auto kernel = products.narrow.format == NarrowColumns::kNone ? thin_kernel_for<T, false>(products)
                                                                     : thin_kernel_for<T, true>(products);
  launch_early(kernel, {blocks, kThinBlock, shared_bytes}, stream, products, columns);
}

template <class T>
bool launch_thin_product(const ProductShape& shape, const ProductOperands& operands, int multiprocessors,
                         cudaStream_t stream) {
  if (!is_thin(shape, sizeof(T))) return false;
  const ThinProducts products{.x = operands.x,
                              .x_stride = shape.x.stride,
                              .rows = static_cast<int>(shape.rows),
                              .depth = static_cast<int>(shape.depth),
                              .count = 1,
                              .parts = {{operands.y, shape.y.stride, shape.columns, operands.out,
                                         shape.out.stride, operands.epilogue}}};
  if (!lies_in_packets<T>(products)) return false;
  launch_thin_products<T>(products, multiprocessors, stream);
  return true;
}

#define PIROGUE_INSTANTIATE(T)                                        \
  template decltype(launch_thin_products<T>) launch_thin_products<T>; \
  template decltype(launch_thin_product<T>) launch_thin_product<T>;
PIROGUE_INSTANTIATE(float)
PIROGUE_INSTANTIATE(F16)
PIROGUE_INSTANTIATE(BF16)
#undef PIROGUE_INSTANTIATE

}  // namespace pirogue::cuda
