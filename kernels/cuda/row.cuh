#pragma once

// The two ways in which threads share a line of a tensor that they pass over more than once.

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/reductions/normalize.h"

namespace pirogue::cuda {

inline constexpr int kMostThreads = 1024;
// How many values a thread holds. Each packet also takes registers for its address.
PIROGUE_HOST_DEVICE constexpr int held_values(int width) { return width > 1 ? 16 : 8; }

// A line for each 2^`log_threads` neighbouring threads.
struct LineShare {
  int64_t lines;
  int log_threads;

  LineShare() = default;
  LineShare(int64_t count, int threads_each) : lines(count), log_threads(__builtin_ctz(threads_each)) {}

  Grid grid() const {
    const int block = threads() > 128 ? threads() : 128;
    return {divide_up(lines << log_threads, block), block};
  }

  PIROGUE_HOST_DEVICE int threads() const { return 1 << log_threads; }
  __device__ __forceinline__ int thread() const { return static_cast<int>(threadIdx.x) & (threads() - 1); }
  __device__ __forceinline__ int64_t line() const { return thread_number() >> log_threads; }
  // Threads beyond the last line have no elements, but still take part in reductions.
  __device__ __forceinline__ bool exists() const { return line() < lines; }

  template <class T, class Combine>
  __device__ __forceinline__ T reduce(T value, Combine combine) const {
    return reduce_threads(value, combine, threads());
  }
};

// Whether HeldRow suits the lines. It is not for f64, which would need too many registers.
inline bool can_hold(const Lines& lines, int width) {
  return lines.inner == 1 && lines.length <= kMostThreads * held_values(width);
}

inline LineShare share_held(const Lines& lines, int width) {
  return {lines.outer, power_of_two_for(divide_up(lines.length, held_values(width)), kMostThreads)};
}

// A thread's part of a row, in registers: memory is read once and written once.
template <class T, int kWidth>
struct HeldRow {
  static constexpr int kPackets = held_values(kWidth) / kWidth;

  float values[kPackets][kWidth];
  int first;
  int step;
  int length;

  // What lies beyond the row's end is `padding`.
  __device__ __forceinline__ HeldRow(const LineShare& share, const T* row, int64_t row_length, float padding)
      : first(share.thread() * kWidth),
        step(share.threads() * kWidth),
        length(share.exists() ? static_cast<int>(row_length) : 0) {
    Bits<sizeof(T) * kWidth> words[kPackets] = {};
#pragma unroll
    for (int i = 0; i < kPackets; ++i) {
      if (has(i)) words[i] = load_bits<kWidth>(row + column(i));
    }
    for_each([&](float& value, int i, int j) {
      value = has(i) ? widen(packet_of<T, kWidth>(words[i])[j]) : padding;
    });
  }

  __device__ __forceinline__ int column(int packet) const { return first + packet * step; }
  __device__ __forceinline__ bool has(int packet) const { return column(packet) < length; }

  // Calls `visit(value, packet, place in it)`, padding included.
  template <class Visit>
  __device__ __forceinline__ void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kPackets; ++i) {
#pragma unroll
      for (int j = 0; j < kWidth; ++j) visit(values[i][j], i, j);
    }
  }

  // Makes each value `combine(value, term)` with the term of its column.
  template <class Combine>
  __device__ __forceinline__ void combine_with(const T* terms, Combine combine) {
#pragma unroll
    for (int i = 0; i < kPackets; ++i) {
      if (!has(i)) continue;
      const Packet<T, kWidth> packet = load_packet<kWidth>(terms + column(i));
#pragma unroll
      for (int j = 0; j < kWidth; ++j) values[i][j] = combine(values[i][j], widen(packet[j]));
    }
  }

  __device__ __forceinline__ void store(T* row) const {
#pragma unroll
    for (int i = 0; i < kPackets; ++i) {
      Packet<T, kWidth> packet;
#pragma unroll
      for (int j = 0; j < kWidth; ++j) packet[j] = narrow<T>(values[i][j]);
      if (has(i)) store_packet(row + column(i), packet);
    }
  }
};

// A thread's part of a line that is too long to hold, or whose elements are apart. Each pass reads it again,
// mostly from the cache. With kLongRow it is a row for kMostThreads, whose known stride leaves registers for
// more loads.
template <class T, bool kLongRow = false>
struct StreamedLine {
  static constexpr int kBatch = sizeof(T) > 4 ? 2 : kLongRow ? 8 : 4;

  int64_t start;  // of the thread's first element in the tensor
  int64_t stride;
  int64_t count;

  __device__ __forceinline__ StreamedLine(const LineShare& share, const Lines& lines, const Divider& inner) {
    const Divider::Result place = inner.divide(share.line());
    start = (place.quotient * lines.length + share.thread()) * lines.inner + place.remainder;
    stride = kLongRow ? kMostThreads : lines.inner << share.log_threads;
    count = share.exists() ? (lines.length + share.threads() - 1 - share.thread()) >> share.log_threads : 0;
  }

  // Calls `visit(values, first, present)` for each batch of elements; those from `present` on are `padding`.
  template <class Visit>
  __device__ __forceinline__ void for_each_batch(const T* x, Wide<T> padding, Visit visit) const {
#pragma unroll 1
    for (int64_t first = 0; first < count; first += kBatch) {
      const int present = count - first < kBatch ? static_cast<int>(count - first) : kBatch;
      const T* from = x + start + first * stride;
      T loaded[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i, from += stride) {
        if (i < present) loaded[i] = *from;
      }
      Wide<T> values[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) values[i] = i < present ? widen(loaded[i]) : padding;
      visit(values, first, present);
    }
  }

  // Calls `visit(value, offset in the tensor)`.
  template <class Visit>
  __device__ __forceinline__ void for_each(const T* x, Visit visit) const {
    for_each_batch(x, 0, [&](const Wide<T>(&values)[kBatch], int64_t first, int present) {
      int64_t at = start + first * stride;
#pragma unroll
      for (int i = 0; i < kBatch; ++i, at += stride) {
        if (i < present) visit(values[i], at);
      }
    });
  }
};

// Where lines lie side by side and are many, a thread each reads them coalesced.
inline LineShare share_streamed(const Lines& lines) {
  const int64_t count = lines.outer * lines.inner;
  const bool side_by_side = lines.inner >= 8 && (count >= 1 << 14 || lines.length <= 64);
  return {count, side_by_side ? 1 : power_of_two_for(divide_up(lines.length, 8), kMostThreads)};
}

}  // namespace pirogue::cuda
