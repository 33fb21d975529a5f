// Reductions. No atomics are used, so a run gives the same bits each time.

#include "kernels/common/scalar_math.h"
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/reductions/reduce.h"

namespace pirogue::cuda {
namespace {

// How many loads a thread has in flight.
constexpr int kBatch = 4;

template <class Op>
struct Combine {
  template <class T>
  __device__ __forceinline__ T operator()(T x, T y) const {
    return Op::apply(x, y);
  }
};

template <class T>
__device__ __forceinline__ void store_total(const Fold& fold, void* result, int64_t at, T total) {
  if (fold.divisor != 1) total = scalar::divide(total, static_cast<T>(fold.divisor));
  if constexpr (std::is_same_v<T, float>) {
    if (fold.rounding != Fold::Rounding::None) {
      static_cast<uint16_t*>(result)[at] =
          fold.rounding == Fold::Rounding::ToF16 ? f16_from_float(total) : bf16_from_float(total);
      return;
    }
  }
  static_cast<T*>(result)[at] = total;
}

// Calls `take` with `count` packets that are `stride` elements apart.
template <int kWidth, class T, class Take>
__device__ __forceinline__ void take_packets(const T* x, int64_t stride, int count, Take take) {
#pragma unroll 1
  for (int first = 0; first < count; first += kBatch) {
    Bits<sizeof(T) * kWidth> words[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first + i < count) words[i] = load_bits<kWidth>(x + (first + i) * stride);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first + i < count) take(packet_of<T, kWidth>(words[i]));
    }
  }
}

// For an `inner` of 1. Each part is an unbroken stretch of a row, for 2^`log_threads` threads. They take the
// elements before its first packet and after its last one by one, so any length gets wide loads.
template <class Op, class T>
__global__ void __launch_bounds__(kBlock, 3)
    fold_rows(const Fold fold, const T* x, void* result, const Wide<T> identity, const Divider parts,
              int part_length, int log_threads) {
  constexpr int kWidth = kPacketSize<T>;
  const int threads = 1 << log_threads;
  const int thread = static_cast<int>(threadIdx.x) & (threads - 1);
  const int64_t stretch = thread_number() >> log_threads;
  const bool exists = stretch < fold.outer * fold.parts;
  await_earlier_kernels();
  Wide<T> total = identity;
  if (exists) {
    const Divider::Result place = parts.divide(stretch);
    const int64_t begin = place.remainder * part_length;
    const int length = static_cast<int>(scalar::clamp<int64_t>(fold.length - begin, 0, part_length));
    x += place.quotient * fold.length + begin;
    const int head =
        scalar::minimum(length, static_cast<int>((0 - reinterpret_cast<uintptr_t>(x)) % 16 / sizeof(T)));
    const int packets = (length - head) / kWidth;
    take_packets<kWidth>(x + head + thread * kWidth, threads * kWidth,
                         (packets + threads - 1 - thread) >> log_threads,
                         [&](const Packet<T, kWidth>& packet) {
                           Wide<T> own = widen(packet[0]);
#pragma unroll
                           for (int j = 1; j < kWidth; ++j) own = Op::apply(own, widen(packet[j]));
                           total = Op::apply(total, own);
                         });
#pragma unroll 1
    for (int i = thread; i < length - packets * kWidth; i += threads)
      total = Op::apply(total, widen(x[i < head ? i : i + packets * kWidth]));
  }
  total = reduce_threads(total, Combine<Op>(), threads);
  if (exists && thread == 0) store_total(fold, result, stretch, total);
}

// A thread for each packet of the result. Part p has rows p, p + parts and so on, so that neighbouring
// threads read neighbouring memory however short a row is.
template <class Op, class T, int kWidth>
__global__ void __launch_bounds__(kBlock)
    fold_columns(const Fold fold, const T* x, void* result, const Wide<T> identity, const Divider plane,
                 int whole_rounds) {
  await_earlier_kernels();
  const int64_t at = thread_number() * kWidth;
  if (at >= fold.outer * plane.divisor()) return;
  const Divider::Result place = plane.divide(at);
  const int64_t elements = fold.length * fold.inner;
  const int count = whole_rounds + (whole_rounds * plane.divisor() + place.remainder < elements ? 1 : 0);
  Wide<T> totals[kWidth];
#pragma unroll
  for (int j = 0; j < kWidth; ++j) totals[j] = identity;
  take_packets<kWidth>(x + place.quotient * elements + place.remainder, plane.divisor(), count,
                       [&](const Packet<T, kWidth>& packet) {
#pragma unroll
                         for (int j = 0; j < kWidth; ++j) totals[j] = Op::apply(totals[j], widen(packet[j]));
                       });
#pragma unroll
  for (int j = 0; j < kWidth; ++j) store_total(fold, result, at + j, totals[j]);
}

template <class Op, class T>
void launch_as(const Fold& fold, const T* x, void* result, Wide<T> identity, cudaStream_t stream) {
  if (fold.inner == 1) {
    const auto part_length = static_cast<int>(divide_up(fold.length, fold.parts * 64) * 64);
    const int threads = power_of_two_for(
        divide_up(scalar::minimum<int64_t>(part_length, fold.length), kPacketSize<T> * kBatch), kBlock);
    return launch_early(fold_rows<Op, T>, thread_each(fold.outer * fold.parts * threads), stream, fold, x,
                        result, identity, Divider(fold.parts), part_length, __builtin_ctz(threads));
  }
  constexpr int kWidth = sizeof(T) == 2 || sizeof(T) == 4 ? kPacketSize<T> : 1;
  const int width = fold.inner % kWidth == 0 && are_aligned(16, x) ? kWidth : 1;
  const int64_t plane = fold.parts * fold.inner;
  launch_early(width > 1 ? fold_columns<Op, T, kWidth> : fold_columns<Op, T, 1>,
               thread_each(fold.outer * plane / width), stream, fold, x, result, identity, Divider(plane),
               static_cast<int>(fold.length / fold.parts));
}

}  // namespace

template <class T>
void launch_fold(const Fold& fold, const void* x, void* result, Wide<T> identity, cudaStream_t stream) {
  const auto* elements = static_cast<const T*>(x);
  if constexpr (!std::is_same_v<T, C128>) {
    if (fold.combining == Combining::Max)
      return launch_as<scalar::maximum_op>(fold, elements, result, identity, stream);
    if (fold.combining == Combining::Min)
      return launch_as<scalar::minimum_op>(fold, elements, result, identity, stream);
  }
  // Products come only in the widest types, and bool has no sums.
  if constexpr (sizeof(T) >= 8) {
    if (fold.combining == Combining::Prod)
      return launch_as<scalar::multiply_op>(fold, elements, result, identity, stream);
  }
  if constexpr (sizeof(T) > 1) launch_as<scalar::add_op>(fold, elements, result, identity, stream);
}

#define PIROGUE_INSTANTIATE(T) template decltype(launch_fold<T>) launch_fold<T>;
PIROGUE_FOR_FLOATS(PIROGUE_INSTANTIATE)
PIROGUE_INSTANTIATE(int64_t)
PIROGUE_INSTANTIATE(uint8_t)
PIROGUE_INSTANTIATE(C128)
#undef PIROGUE_INSTANTIATE

}  // namespace pirogue::cuda
