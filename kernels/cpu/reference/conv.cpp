// Convolution and its transpose, in either layout. Each filter meets the gathered patches of a few pixels.

#include "ir/ops/sliding.h"
#include "kernels/common/neighbours.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

constexpr int64_t kTile = 32;  // output pixels that are worked on together
constexpr int64_t kOutside = -1;

struct Convolution {
  ConvGeometry geometry;
  bool transposed = false;
  int64_t deformable_groups = 0;  // 0 if it is not deformable

  int64_t taps() const { return geometry.axes[0].kernel * geometry.axes[1].kernel; }
  int64_t group_inputs() const { return geometry.input.channels / geometry.groups; }
  int64_t group_outputs() const { return geometry.output.channels / geometry.groups; }
  int64_t pixels() const { return geometry.output.height * geometry.output.width; }
  // A thread's table of offsets, and its patches.
  size_t scratch_bytes(size_t element) const {
    return taps() * kTile * (sizeof(int64_t) + group_inputs() * element);
  }

  // The input that `tap` of the window pairs with `output`.
  int64_t source(int axis, int64_t output, int64_t tap) const {
    const SlidingAxis& sliding = geometry.axes[axis];
    int64_t input = output * sliding.stride + tap * sliding.dilation - sliding.pad_before;
    if (transposed) {
      const int64_t place = output + sliding.pad_before - tap * sliding.dilation;
      input = place % sliding.stride == 0 ? place / sliding.stride : kOutside;
    }
    return input >= 0 && input < sliding.input ? input : kOutside;
  }

  // For each tap and each pixel of the tile, where its input lies from the channel's first element.
  void find_sources(int64_t first_pixel, int64_t* offsets) const {
    for (int64_t lane = 0; lane < kTile; ++lane) {
      const int64_t y = (first_pixel + lane) / geometry.output.width;
      const int64_t x = (first_pixel + lane) % geometry.output.width;
      int64_t* offset = offsets + lane;
      for (int64_t tap_y = 0; tap_y < geometry.axes[0].kernel; ++tap_y) {
        const int64_t row = source(0, y, tap_y);
        for (int64_t tap_x = 0; tap_x < geometry.axes[1].kernel; ++tap_x, offset += kTile) {
          const int64_t column = source(1, x, tap_x);
          *offset = row == kOutside || column == kOutside
                        ? kOutside
                        : (row * geometry.input.width + column) * geometry.input.pixel_stride();
        }
      }
    }
  }

  template <class T>
  void gather_patches(const T* image, int64_t group, const int64_t* offsets, T* patches) const {
    const int64_t count = taps() * kTile;
    for (int64_t channel = 0; channel < group_inputs(); ++channel, patches += count) {
      const int64_t origin = (group * group_inputs() + channel) * geometry.input.channel_stride();
      for (int64_t i = 0; i < count; ++i)
        patches[i] = offsets[i] == kOutside ? T{0} : image[origin + offsets[i]];
    }
  }

  template <class T>
  void gather_deformed_patches(const KernelArgs& args, int64_t item, int64_t group, Range tile,
                               T* patches) const {
    const SlidingAxis& down = geometry.axes[0];
    const SlidingAxis& across = geometry.axes[1];
    std::fill_n(patches, group_inputs() * taps() * kTile, T{0});
    for (int64_t channel = group * group_inputs(); channel < (group + 1) * group_inputs(); ++channel) {
      const T* plane =
          args.in<T>(0) + item * geometry.input.batch_stride() + channel * geometry.input.channel_stride();
      const int64_t first_tap =
          (item * deformable_groups + channel * deformable_groups / geometry.input.channels) * taps();
      for (int64_t tap = 0; tap < taps(); ++tap, patches += kTile) {
        const T* shifts = args.in<T>(1) + 2 * (first_tap + tap) * pixels();
        for (int64_t pixel = tile.begin; pixel < tile.end; ++pixel) {
          const int64_t y =
              pixel / across.output * down.stride + tap / across.kernel * down.dilation - down.pad_before;
          const int64_t x = pixel % across.output * across.stride + tap % across.kernel * across.dilation -
                            across.pad_before;
          const T scale =
              args.operands[3] != nullptr ? args.in<T>(3)[(first_tap + tap) * pixels() + pixel] : 1;
          patches[pixel - tile.begin] =
              scale * Neighbours(geometry.input, y + shifts[pixel], x + shifts[pixels() + pixel]).read(plane);
        }
      }
    }
  }

  template <class T>
  void apply_filters(const T* filter, int64_t group, const T* patches, int64_t lanes, T* tile) const {
    const int64_t inputs = group_inputs();
    const int64_t outputs = group_outputs();
    const int64_t count = taps();
    for (int64_t output = 0; output < outputs; ++output) {
      T sums[kTile] = {};
      const T* patch = patches;
      for (int64_t input = 0; input < inputs; ++input) {
        const int64_t pair = transposed ? input * outputs + output : output * inputs + input;
        const T* weights = filter + (group * inputs * outputs + pair) * count;
        for (int64_t tap = 0; tap < count; ++tap, patch += kTile) {
#pragma GCC unroll 32
          for (int64_t lane = 0; lane < kTile; ++lane) sums[lane] += weights[tap] * patch[lane];
        }
      }
      T* channel = tile + (group * outputs + output) * geometry.output.channel_stride();
      for (int64_t lane = 0; lane < lanes; ++lane)
        channel[lane * geometry.output.pixel_stride()] = sums[lane];
    }
  }

  template <class T>
  void run(const KernelArgs& args) const {
    const int64_t tiles = (pixels() + kTile - 1) / kTile;
    args.pool.run(geometry.input.batch * tiles, [&](int64_t task, int thread) {
      const int64_t first = task % tiles * kTile;
      const int64_t lanes = std::min(kTile, pixels() - first);
      const T* image = args.in<T>(0) + task / tiles * geometry.input.batch_stride();
      T* tile = args.out<T>() + task / tiles * geometry.output.batch_stride() +
                first * geometry.output.pixel_stride();
      auto* offsets = reinterpret_cast<int64_t*>(static_cast<std::byte*>(args.workspace) +
                                                 thread * scratch_bytes(sizeof(T)));
      T* patches = reinterpret_cast<T*>(offsets + taps() * kTile);
      find_sources(first, offsets);
      for (int64_t group = 0; group < geometry.groups; ++group) {
        if (deformable_groups == 0) {
          gather_patches(image, group, offsets, patches);
        } else {
          gather_deformed_patches(args, task / tiles, group, {first, first + lanes}, patches);
        }
        apply_filters(args.in<T>(deformable_groups == 0 ? 1 : 2), group, patches, lanes, tile);
      }
    });
  }
};

std::optional<Kernel> bind(const Convolution& conv, DType dtype, int threads) {
  const size_t workspace = threads * conv.scratch_bytes(byte_size(dtype));
  if (dtype == DType::F32)
    return Kernel{[conv](const KernelArgs& args) { conv.run<float>(args); }, workspace};
  if (dtype == DType::F64)
    return Kernel{[conv](const KernelArgs& args) { conv.run<double>(args); }, workspace};
  return std::nullopt;
}

std::optional<Kernel> bind_forward(const Signature& op, int threads) {
  return bind({conv_geometry(op), false}, op.result().dtype, threads);
}

std::optional<Kernel> bind_transposed(const Signature& op, int threads) {
  return bind({conv_transpose_geometry(op), true}, op.result().dtype, threads);
}

std::optional<Kernel> bind_deformable(const Signature& op, int threads) {
  return bind({deformable_conv_geometry(op), false, op.attrs.integer("deformable_groups")}, op.result().dtype,
              threads);
}

}  // namespace

void add_conv_kernels(KernelLibrary& library) {
  library.add("deformable_conv", bind_deformable);
  library.add("conv2d", bind_forward);
  library.add("depthwise_conv2d", bind_forward);
  library.add("conv2d_transpose", bind_transposed);
  library.add("depthwise_conv2d_transpose", bind_transposed);
}

}  // namespace pirogue::cpu
