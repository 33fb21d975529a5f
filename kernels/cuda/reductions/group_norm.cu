// Two passes over the images. In both, a thread has a few neighbouring channels of one strand: the pixels
// that are as far apart as there are strands. So a warp reads one stretch of memory, however few the
// channels.

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/reductions/group_norm.h"

namespace pirogue::cuda {
namespace {

constexpr int kStrandPixels = 32;  // at most
constexpr int kPixelsInFlight = 8;

struct StrandMoments {
  double mean;
  double squares;  // of the deviations from it
};

// The mean is in two parts, since one float may be too coarse beside a small deviation.
struct GroupMoments {
  float mean;
  float rest_of_mean;
  float inverse_deviation;
};

int64_t strands_of(const GroupNorm& norm) { return divide_up(norm.pixels, kStrandPixels); }

struct Strands {
  GroupNorm norm;
  Divider threads_across;  // of one pixel
  Divider count;           // of one image
  Divider group_channels;

  __device__ __forceinline__ int length_of(int64_t strand) const {
    return static_cast<int>(count.divide(norm.pixels - 1 - strand).quotient) + 1;
  }
};

template <int kWidth>
struct Strand {
  int64_t image;
  int64_t channel;  // the thread's first
  int64_t first;    // its offset, and that from one pixel to the next
  int64_t step;
  int length;  // 0 for a thread to spare

  __device__ __forceinline__ explicit Strand(const Strands& strands) {
    const Divider::Result across = strands.threads_across.divide(thread_number());
    const Divider::Result down = strands.count.divide(across.quotient);
    image = down.quotient;
    channel = across.remainder * kWidth;
    first = (image * strands.norm.pixels + down.remainder) * strands.norm.channels + channel;
    step = strands.count.divisor() * strands.norm.channels;
    length = image < strands.norm.batch ? strands.length_of(down.remainder) : 0;
  }

  // Calls `use(offset, packet)` for each pixel, with several loads under way.
  template <class T, class Use>
  __device__ __forceinline__ void for_each_pixel(const T* x, Use use) const {
#pragma unroll 1
    for (int done = 0; done < length; done += kPixelsInFlight) {
      Bits<sizeof(T) * kWidth> loaded[kPixelsInFlight] = {};
#pragma unroll
      for (int i = 0; i < kPixelsInFlight; ++i) {
        if (done + i < length) loaded[i] = load_bits<kWidth>(x + first + (done + i) * step);
      }
#pragma unroll
      for (int i = 0; i < kPixelsInFlight; ++i) {
        if (done + i < length) use(first + (done + i) * step, packet_of<T, kWidth>(loaded[i]));
      }
    }
  }
};

// The sums are taken from the strand's first pixel, so that a large mean does not swamp them.
template <class T, int kWidth>
__global__ void __launch_bounds__(kBlock)
    measure_strands(const Strands strands, const T* x, StrandMoments* moments) {
  const Strand<kWidth> strand(strands);
  await_earlier_kernels();
  if (strand.length == 0) return;
  const Packet<T, kWidth> origin = load_packet<kWidth>(x + strand.first);
  float sums[kWidth] = {}, squares[kWidth] = {};
  strand.for_each_pixel(x, [&](int64_t /*at*/, const Packet<T, kWidth>& pixel) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const float distance = widen(pixel[i]) - widen(origin[i]);
      sums[i] += distance;
      squares[i] += distance * distance;
    }
  });
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const double shift = static_cast<double>(sums[i]) / strand.length;
    moments[thread_number() * kWidth + i] = {widen(origin[i]) + shift, squares[i] - shift * sums[i]};
  }
}

// A block for each group of each image.
__global__ void join_strands(const Strands strands, const StrandMoments* moments, GroupMoments* groups) {
  const GroupNorm& norm = strands.norm;
  const int64_t width = strands.group_channels.divisor(), count = strands.count.divisor();
  const StrandMoments* own =
      moments + blockIdx.x / norm.groups * count * norm.channels + blockIdx.x % norm.groups * width;
  const auto mean_of = [&](auto term) {
    double sum = 0;
    for (int64_t index = threadIdx.x; index < count * width; index += blockDim.x) {
      const Divider::Result place = strands.group_channels.divide(index);
      sum += term(own[place.quotient * norm.channels + place.remainder], strands.length_of(place.quotient));
    }
    return reduce_threads(sum, Plus{}, static_cast<int>(blockDim.x)) /
           static_cast<double>(norm.pixels * width);
  };
  await_earlier_kernels();
  const double origin = own->mean;
  const double mean =
      origin + mean_of([&](const StrandMoments& one, int length) { return (one.mean - origin) * length; });
  const double variance = mean_of([&](const StrandMoments& one, int length) {
    return one.squares + (one.mean - mean) * (one.mean - mean) * length;
  });
  if (threadIdx.x != 0) return;
  const auto rounded = static_cast<float>(mean);
  groups[blockIdx.x] = {rounded, static_cast<float>(mean - rounded),
                        static_cast<float>(1 / sqrt((variance < 0 ? 0 : variance) + norm.epsilon))};
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kBlock)
    standardize_strands(const Strands strands, const T* x, const GroupMoments* groups, const float* scale,
                        const float* bias, T* result) {
  const Strand<kWidth> strand(strands);
  await_earlier_kernels();
  if (strand.length == 0) return;
  GroupMoments own[kWidth];
  float factors[kWidth], shifts[kWidth];
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const int64_t channel = strand.channel + i;
    own[i] = groups[strand.image * strands.norm.groups + strands.group_channels.divide(channel).quotient];
    factors[i] = scale != nullptr ? scale[channel] : 1;
    shifts[i] = bias != nullptr ? bias[channel] : 0;
  }
  strand.for_each_pixel(x, [&](int64_t at, Packet<T, kWidth> pixel) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const float unit = (widen(pixel[i]) - own[i].mean - own[i].rest_of_mean) * own[i].inverse_deviation;
      pixel[i] = narrow<T>(unit * factors[i] + shifts[i]);
    }
    store_packet(result + at, pixel);
  });
}

int64_t strand_moments_of(const GroupNorm& norm) { return norm.batch * strands_of(norm) * norm.channels; }

}  // namespace

size_t GroupNorm::workspace_bytes() const {
  return strand_moments_of(*this) * sizeof(StrandMoments) + batch * groups * sizeof(GroupMoments);
}

template <class T>
void launch_group_norm(const GroupNorm& norm, const T* x, const float* scale, const float* bias, T* result,
                       void* workspace, cudaStream_t stream) {
  constexpr int kWidth = 4;
  const bool packs = norm.channels % kWidth == 0 && are_aligned(kWidth * sizeof(T), x, result);
  const int64_t across = packs ? norm.channels / kWidth : norm.channels, width = norm.channels / norm.groups;
  const Strands strands{norm, Divider(across), Divider(strands_of(norm)), Divider(width)};
  auto* moments = static_cast<StrandMoments*>(workspace);
  auto* groups = reinterpret_cast<GroupMoments*>(moments + strand_moments_of(norm));
  const Grid grid = thread_each(norm.batch * strands_of(norm) * across);
  const int joiners = power_of_two_for(strands_of(norm) * width, 2 * kBlock);
  launch_early(packs ? measure_strands<T, kWidth> : measure_strands<T, 1>, grid, stream, strands, x, moments);
  launch_early(join_strands, {norm.batch * norm.groups, joiners < kWarp ? kWarp : joiners}, stream, strands,
               moments, groups);
  launch_early(packs ? standardize_strands<T, kWidth> : standardize_strands<T, 1>, grid, stream, strands, x,
               groups, scale, bias, result);
}

template decltype(launch_group_norm<float>) launch_group_norm<float>;
template decltype(launch_group_norm<F16>) launch_group_norm<F16>;
template decltype(launch_group_norm<BF16>) launch_group_norm<BF16>;

}  // namespace pirogue::cuda
