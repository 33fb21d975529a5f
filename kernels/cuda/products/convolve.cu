#include <algorithm>

#include "kernels/common/neighbours.h"
#include "kernels/cuda/products/convolve.h"
#include "kernels/cuda/products/epilogue.cuh"

namespace pirogue::cuda {
namespace {

constexpr int64_t kOutside = -1;

// The input that `tap` of the window pairs with `output`.
__device__ __forceinline__ int64_t source_of(const ConvAxis& axis, int64_t size, int64_t output, int64_t tap,
                                             bool transposed) {
  int64_t input = output * axis.stride.divisor() + tap * axis.dilation - axis.pad_before;
  if (transposed) {
    const int64_t place = output + axis.pad_before - tap * axis.dilation;
    if (place < 0) return kOutside;
    const auto [quotient, remainder] = axis.stride.divide(place);
    input = remainder == 0 ? quotient : kOutside;
  }
  return input >= 0 && input < size ? input : kOutside;
}

template <class T>
__global__ void convolve_directly(const __grid_constant__ ConvShape shape, const ProductOperands operands) {
  const int64_t at = thread_number();
  if (at >= shape.output.size()) return;
  const ImagePlace place = shape.output.place_of(at);
  const auto [group, output] = shape.group_outputs.divide(place.channel);
  const T* planes =
      static_cast<const T*>(operands.x) + shape.input.plane(place.image, group * shape.group_inputs);
  const T* filter =
      static_cast<const T*>(operands.y) + group * shape.filter.group + output * shape.filter.output;
  Wide<T> sum[1] = {};
  for (int64_t tap_y = 0; tap_y < shape.down.kernel; ++tap_y) {
    const int64_t row = source_of(shape.down, shape.input.height, place.y, tap_y, shape.transposed);
    for (int64_t tap_x = 0; row != kOutside && tap_x < shape.across.kernel; ++tap_x) {
      const int64_t column = source_of(shape.across, shape.input.width, place.x, tap_x, shape.transposed);
      if (column == kOutside) continue;
      const T* inputs = planes + (row * shape.input.width + column) * shape.input.pixel_stride;
      const T* weights = filter + (tap_y * shape.across.kernel + tap_x) * shape.filter.tap;
      Wide<T> part = 0;
      for (int64_t i = 0; i < shape.group_inputs; ++i)
        part += widen(inputs[i * shape.input.channel_stride]) * widen(weights[i * shape.filter.input]);
      sum[0] += part;
    }
  }
  store_finished(operands.epilogue, sum, static_cast<T*>(operands.out), at, place.channel);
}

// A thread for each packet of channels. It starts the loads of kTaps taps along a row of the window together,
// and with a window of 3 by 3 those of all its rows.
template <class T, int kTaps>
__global__ void __launch_bounds__(kBlock, 2)
    convolve_channels(const __grid_constant__ ConvShape shape,
                      const __grid_constant__ ProductOperands operands) {
  constexpr int kCount = kPacketSize<T>;
  await_earlier_kernels();
  const int64_t at = thread_number() * kCount;
  if (at >= shape.output.size()) return;
  const ImagePlace place = shape.output.place_of(at);
  const auto height = static_cast<unsigned>(shape.input.height),
             width = static_cast<unsigned>(shape.input.width);
  const auto top = static_cast<int>(place.y * shape.down.stride.divisor() - shape.down.pad_before);
  const auto left = static_cast<int>(place.x * shape.across.stride.divisor() - shape.across.pad_before);
  const auto channels = static_cast<int>(shape.input.channels);
  const int rows = kTaps == 3 ? 3 : static_cast<int>(shape.down.kernel);
  const int columns = kTaps == 3 ? 3 : static_cast<int>(shape.across.kernel);
  const T* planes = static_cast<const T*>(operands.x) + shape.input.plane(place.image, place.channel);
  const T* filter = static_cast<const T*>(operands.y) + place.channel;
  float sums[kCount] = {};
#pragma unroll(kTaps == 3 ? 3 : 1)
  for (int tap_y = 0; tap_y < rows; ++tap_y) {
    const unsigned y = top + tap_y * static_cast<int>(shape.down.dilation);
#pragma unroll 1
    for (int first = 0; first < columns; first += kTaps) {
      Bits<16> inputs[kTaps] = {}, weights[kTaps] = {};
#pragma unroll
      for (int i = 0; i < kTaps; ++i) {
        const unsigned x =
            left + static_cast<unsigned>(first + i) * static_cast<unsigned>(shape.across.dilation);
        if (y >= height || x >= width || first + i >= columns) continue;
        inputs[i] = load_bits<kCount>(planes + (y * width + x) * channels);
        weights[i] = load_bits<kCount>(filter + (tap_y * columns + first + i) * channels);
      }
#pragma unroll
      for (int n = 0; n < kTaps * kCount; ++n) {
        sums[n % kCount] += widen(packet_of<T, kCount>(inputs[n / kCount])[n % kCount]) *
                            widen(packet_of<T, kCount>(weights[n / kCount])[n % kCount]);
      }
    }
  }
  store_finished(operands.epilogue, sums, static_cast<T*>(operands.out), at, place.channel);
}

template <class T>
__global__ void gather_deformed_patches(const __grid_constant__ ConvShape shape, const DeformedImage<T> image,
                                        T* patches, const Divider pixels, const Divider taps) {
  const int64_t at = thread_number();
  const auto [line, pixel] = pixels.divide(at);
  const auto [channel, tap] = taps.divide(line);
  if (channel >= shape.input.channels) return;
  const int64_t y = pixel / shape.output.width * shape.down.stride.divisor() +
                    tap / shape.across.kernel * shape.down.dilation - shape.down.pad_before;
  const int64_t x = pixel % shape.output.width * shape.across.stride.divisor() +
                    tap % shape.across.kernel * shape.across.dilation - shape.across.pad_before;
  const int64_t shifted_tap = channel * image.deformable_groups / shape.input.channels * taps.divisor() + tap;
  const T* shifts = image.shifts + 2 * shifted_tap * pixels.divisor() + pixel;
  const T scale = image.mask != nullptr ? image.mask[shifted_tap * pixels.divisor() + pixel] : 1;
  const Neighbours around(shape.input, y + shifts[0], x + shifts[pixels.divisor()]);
  patches[at] = scale * around.read(image.pixels + shape.input.plane(0, channel));
}

}  // namespace

template <class T>
void launch_direct_convolution(const ConvShape& shape, const ProductOperands& operands, cudaStream_t stream) {
  launch(convolve_directly<T>, thread_each(shape.output.size()), stream, shape, operands);
}

template <class T>
void launch_depthwise_convolution(const ConvShape& shape, const ProductOperands& operands,
                                  cudaStream_t stream) {
  // The kernel counts within one image, and within the filter, in 32 bits.
  const auto reach = [](const ConvAxis& axis, int64_t outputs) {
    return outputs * axis.stride.divisor() + axis.kernel * axis.dilation + axis.pad_before;
  };
  const int64_t largest =
      std::max({shape.input.plane(1, 0), shape.down.kernel * shape.across.kernel * shape.input.channels,
                reach(shape.down, shape.output.height), reach(shape.across, shape.output.width)});
  if (shape.output.channels % kPacketSize<T> != 0 || !are_aligned(16, operands.x, operands.y, operands.out) ||
      !has_aligned_operands(operands.epilogue) || largest > INT32_MAX) {
    return launch_direct_convolution<T>(shape, operands, stream);
  }
  launch_early(
      shape.down.kernel == 3 && shape.across.kernel == 3 ? convolve_channels<T, 3> : convolve_channels<T, 5>,
      thread_each(shape.output.size() / kPacketSize<T>), stream, shape, operands);
}

template <class T>
void launch_deformed_patches(const ConvShape& shape, const DeformedImage<T>& image, T* patches,
                             cudaStream_t stream) {
  const int64_t pixels = shape.output.height * shape.output.width;
  const int64_t taps = shape.down.kernel * shape.across.kernel;
  launch(gather_deformed_patches<T>, thread_each(shape.input.channels * taps * pixels), stream, shape, image,
         patches, Divider(pixels), Divider(taps));
}

template void launch_direct_convolution<F16>(const ConvShape&, const ProductOperands&, cudaStream_t);
template void launch_direct_convolution<BF16>(const ConvShape&, const ProductOperands&, cudaStream_t);
template void launch_direct_convolution<float>(const ConvShape&, const ProductOperands&, cudaStream_t);
template void launch_direct_convolution<double>(const ConvShape&, const ProductOperands&, cudaStream_t);
template void launch_depthwise_convolution<F16>(const ConvShape&, const ProductOperands&, cudaStream_t);
template void launch_depthwise_convolution<BF16>(const ConvShape&, const ProductOperands&, cudaStream_t);
template void launch_depthwise_convolution<float>(const ConvShape&, const ProductOperands&, cudaStream_t);
template void launch_deformed_patches(const ConvShape&, const DeformedImage<float>&, float*, cudaStream_t);
template void launch_deformed_patches(const ConvShape&, const DeformedImage<double>&, double*, cudaStream_t);

}  // namespace pirogue::cuda
