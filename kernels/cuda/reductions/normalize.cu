// Softmax and the norm layers.

#include "kernels/cuda/row.cuh"
#include "kernels/cuda/running_softmax.cuh"

namespace pirogue::cuda {
namespace {

template <class T, int kWidth>
__global__ void __launch_bounds__(kMostThreads)
    softmax_held(const LineShare share, int64_t length, bool logarithm, const T* x, T* result) {
  const int64_t start = share.line() * length;
  HeldRow<T, kWidth> row(share, x + start, length, -INFINITY);
  float largest = -INFINITY;
  row.for_each([&](float value, int, int) { largest = std::fmax(largest, value); });
  largest = share.reduce(largest, Larger());
  float total = 0;
  row.for_each([&](float& value, int, int) {
    const float term = std::exp(value - largest);
    total += term;
    value = logarithm ? value - largest : term;
  });
  total = share.reduce(total, Plus());
  const float factor = logarithm ? 1 : 1 / total;
  const float shift = logarithm ? -std::log(total) : 0;
  row.for_each([&](float& value, int, int) { value = value * factor + shift; });
  row.store(result + start);
}

template <class T, bool kLongRow>
__global__ void __launch_bounds__(kMostThreads)
    softmax_streamed(const LineShare share, const Lines lines, const Divider inner, bool logarithm,
                     const T* x, T* result) {
  using Line = StreamedLine<T, kLongRow>;
  const Line line(share, lines, inner);
  RunningSoftmax<Wide<T>> softmax;
  line.for_each_batch(x, -INFINITY, [&](const Wide<T>(&values)[Line::kBatch], int64_t, int) {
    Wide<T> largest = values[0];
#pragma unroll
    for (int i = 1; i < Line::kBatch; ++i) largest = std::fmax(largest, values[i]);
    softmax.raise(largest);
#pragma unroll
    for (int i = 0; i < Line::kBatch; ++i) softmax.total += softmax.weight(values[i]);
  });
  softmax.raise(share.reduce(softmax.largest, Larger()));
  const Wide<T> total = share.reduce(softmax.total, Plus());
  const Wide<T> adjustment = logarithm ? std::log(total) : 1 / total;
  line.for_each(x, [&](Wide<T> value, int64_t at) {
    value -= softmax.largest;
    result[at] = narrow<T>(logarithm ? value - adjustment : std::exp(value) * adjustment);
  });
}

// Stores the row's statistics, and returns what its centred values are scaled by.
template <class T>
__device__ __forceinline__ Wide<T> finish_statistics(const LineShare& share, const LayerNorm<T>& norm,
                                                     Wide<T> mean, Wide<T> variance) {
  if (share.exists() && share.thread() == 0) {
    norm.mean[share.line()] = mean;
    norm.variance[share.line()] = variance;
  }
  return 1 / std::sqrt(variance + norm.epsilon);
}

// The variance is that of the centred values: the mean of squares less the squared mean would cancel. The
// mean is found in two steps, the second from what the first leaves, so that a flat row comes to exactly 0.
template <class T, int kWidth>
__global__ void __launch_bounds__(kMostThreads)
    layer_norm_held(const LineShare share, int64_t length, const LayerNorm<T> norm) {
  await_earlier_kernels();
  // With few rows the time is all waiting, so the weights are asked for beside the row, not after it.
  if (blockIdx.x == 0) {
    constexpr int kCacheLine = 128 / sizeof(T);
    for (int at = threadIdx.x * kCacheLine; at < length; at += blockDim.x * kCacheLine) {
      if (norm.scale != nullptr) prefetch(norm.scale + at);
      if (norm.bias != nullptr) prefetch(norm.bias + at);
    }
  }
  const int64_t start = share.line() * length;
  HeldRow<T, kWidth> row(share, norm.x + start, length, 0);
  float mean = 0, squares = 0;
#pragma unroll
  for (int step = 0; step < 2; ++step) {
    float sum = 0;
    row.for_each([&](float value, int, int) { sum += value; });
    const float part = share.reduce(sum, Plus()) / static_cast<float>(length);
    row.for_each([&](float& value, int packet, int) { value = row.has(packet) ? value - part : 0; });
    mean += std::isfinite(mean) ? part : 0;
  }
  row.for_each([&](float value, int, int) { squares += value * value; });
  const float inverse =
      finish_statistics(share, norm, mean, share.reduce(squares, Plus()) / static_cast<float>(length));
  row.for_each([&](float& value, int, int) { value *= inverse; });
  if (norm.scale != nullptr)
    row.combine_with(norm.scale, [](float value, float scale) { return value * scale; });
  if (norm.bias != nullptr) row.combine_with(norm.bias, Plus());
  row.store(norm.result + start);
}

template <class T>
__global__ void __launch_bounds__(kMostThreads)
    layer_norm_streamed(const LineShare share, const Lines lines, const LayerNorm<T> norm) {
  const StreamedLine<T> line(share, lines, Divider());
  const auto length = static_cast<Wide<T>>(lines.length);
  const auto mean_of = [&](auto term) {
    Wide<T> sum = 0;
    line.for_each(norm.x, [&](Wide<T> value, int64_t) { sum += term(value); });
    return share.reduce(sum, Plus()) / length;
  };
  const Wide<T> rough = mean_of([](Wide<T> value) { return value; });
  const Wide<T> rest = mean_of([&](Wide<T> value) { return std::isfinite(rough) ? value - rough : 0; });
  const auto centred = [&](Wide<T> value) { return value - rough - rest; };
  const Wide<T> inverse = finish_statistics(
      share, norm, rough + rest, mean_of([&](Wide<T> value) { return centred(value) * centred(value); }));
  const int64_t start = share.line() * lines.length;
  line.for_each(norm.x, [&](Wide<T> value, int64_t at) {
    value = centred(value) * inverse;
    if (norm.scale != nullptr) value *= widen(norm.scale[at - start]);
    if (norm.bias != nullptr) value += widen(norm.bias[at - start]);
    norm.result[at] = narrow<T>(value);
  });
}

// A packet lies within one channel, or with kAcross has neighbouring channels.
template <class T, int kWidth, bool kAcross>
__global__ void __launch_bounds__(kBlock) normalize_channels(const BatchNorm<T> norm, int64_t packets,
                                                             const Divider inner, const Divider channels) {
  constexpr int kTerms = kAcross ? kWidth : 1;
  move_items(
      blockIdx.x, packets, [&](int64_t item) { return load_bits<kWidth>(norm.x + item * kWidth); },
      [&](int64_t item, const Bits<sizeof(T) * kWidth>& word) {
        const int64_t channel =
            channels.divide(kAcross ? item * kWidth : inner.divide(item).quotient).remainder;
        const auto terms = [&](const T* all, Wide<T> absent, Wide<T>(&own)[kTerms]) {
          const Packet<T, kTerms> packet =
              all != nullptr ? load_packet<kTerms>(all + channel) : Packet<T, kTerms>{};
#pragma unroll
          for (int j = 0; j < kTerms; ++j) own[j] = all != nullptr ? widen(packet[j]) : absent;
        };
        Wide<T> mean[kTerms], variance[kTerms], factor[kTerms], bias[kTerms];
        terms(norm.mean, 0, mean);
        terms(norm.variance, 1, variance);
        terms(norm.scale, 1, factor);
        terms(norm.bias, 0, bias);
#pragma unroll
        for (int j = 0; j < kTerms; ++j) factor[j] *= rsqrt(variance[j] + norm.epsilon);
        Packet<T, kWidth> packet = packet_of<T, kWidth>(word);
#pragma unroll
        for (int j = 0; j < kWidth; ++j)
          packet[j] =
              narrow<T>((widen(packet[j]) - mean[j % kTerms]) * factor[j % kTerms] + bias[j % kTerms]);
        store_packet(norm.result + item * kWidth, packet);
      });
}

}  // namespace

template <class T>
void launch_softmax(const Lines& lines, bool logarithm, const T* x, T* result, cudaStream_t stream) {
  if constexpr (sizeof(T) <= 4) {
    const int width = widest_access(x, result, lines.length * sizeof(T)) == 16 ? kPacketSize<T> : 1;
    if (can_hold(lines, width)) {
      const LineShare share = share_held(lines, width);
      return launch(width > 1 ? softmax_held<T, kPacketSize<T>> : softmax_held<T, 1>, share.grid(), stream,
                    share, lines.length, logarithm, x, result);
    }
  }
  const LineShare share = share_streamed(lines);
  const bool long_rows = lines.inner == 1 && share.threads() == kMostThreads;
  launch(long_rows ? softmax_streamed<T, sizeof(T) <= 4> : softmax_streamed<T, false>, share.grid(), stream,
         share, lines, Divider(lines.inner), logarithm, x, result);
}

template <class T>
void launch_layer_norm(const Lines& lines, const LayerNorm<T>& norm, cudaStream_t stream) {
  if constexpr (sizeof(T) <= 4) {
    const int width =
        widest_access(norm.x, norm.scale, norm.bias, norm.result, lines.length * sizeof(T)) == 16
            ? kPacketSize<T>
            : 1;
    if (can_hold(lines, width)) {
      const LineShare share = share_held(lines, width);
      return launch_early(width > 1 ? layer_norm_held<T, kPacketSize<T>> : layer_norm_held<T, 1>,
                          share.grid(), stream, share, lines.length, norm);
    }
  }
  const LineShare share = share_streamed(lines);
  launch(layer_norm_streamed<T>, share.grid(), stream, share, lines, norm);
}

template <class T>
void launch_batch_norm(const Lines& lines, const BatchNorm<T>& norm, cudaStream_t stream) {
  const auto launch_as = [&](auto kernel, int width) {
    const int64_t packets = lines.outer * lines.length * lines.inner / width;
    launch(kernel, {blocks_for_items(packets)}, stream, norm, packets, Divider(lines.inner / width),
           Divider(lines.length));
  };
  if constexpr (sizeof(T) <= 4) {
    constexpr int kWidth = kPacketSize<T>;
    if (widest_access(norm.x, norm.result, lines.inner * sizeof(T)) == 16)
      return launch_as(normalize_channels<T, kWidth, false>, kWidth);
    if (lines.inner == 1 && widest_access(norm.x, norm.mean, norm.variance, norm.scale, norm.bias,
                                          norm.result, lines.length * sizeof(T)) == 16)
      return launch_as(normalize_channels<T, kWidth, true>, kWidth);
  }
  launch_as(normalize_channels<T, 1, false>, 1);
}

#define PIROGUE_INSTANTIATE(T)                                  \
  template decltype(launch_softmax<T>) launch_softmax<T>;       \
  template decltype(launch_layer_norm<T>) launch_layer_norm<T>; \
  template decltype(launch_batch_norm<T>) launch_batch_norm<T>;
PIROGUE_FOR_FLOATS(PIROGUE_INSTANTIATE)
#undef PIROGUE_INSTANTIATE

}  // namespace pirogue::cuda
