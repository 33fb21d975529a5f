// Resizing images, in either layout.

#include <array>

#include "ir/ops/sliding.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

struct Interpolation {
  Image input;
  Image output;
  InterpolationAxis rows;  // with sources as offsets in elements
  InterpolationAxis columns;

  explicit Interpolation(const Signature& op)
      : input(image_operand(op)),
        output(input),
        rows(interpolation_axis(op, 0)),
        columns(interpolation_axis(op, 1)) {
    output.height = op.result().shape[input.spatial_dim(0)];
    output.width = op.result().shape[input.spatial_dim(1)];
    for (int64_t& source : rows.sources) source *= input.width * input.pixel_stride();
    for (int64_t& source : columns.sources) source *= input.pixel_stride();
  }

  // Sets each element to `sample(plane, y, x)`.
  template <class T, class Sample>
  void run(const KernelArgs& args, const Sample& sample) const {
    args.pool.run(output.batch * output.height, [&](int64_t task, int) {
      const int64_t image = task / output.height;
      const int64_t y = task % output.height;
      const int64_t stride = output.pixel_stride();
      for (int64_t channel = 0; channel < output.channels; ++channel) {
        const T* plane = args.in<T>(0) + image * input.batch_stride() + channel * input.channel_stride();
        T* row = args.out<T>() + image * output.batch_stride() + channel * output.channel_stride() +
                 y * output.width * stride;
        for (int64_t x = 0; x < output.width; ++x) row[x * stride] = sample(plane, y, x);
      }
    });
  }

  template <class T>
  T blend(const T* plane, int64_t y, int64_t x) const {
    T total = 0;
    for (int64_t i = y * rows.taps; i < (y + 1) * rows.taps; ++i) {
      T line = 0;
      for (int64_t j = x * columns.taps; j < (x + 1) * columns.taps; ++j)
        line += columns.weights[j] * plane[rows.sources[i] + columns.sources[j]];
      total += rows.weights[i] * line;
    }
    return total;
  }
};

template <size_t kBytes>
Kernel nearest_kernel(const Signature& op) {
  using Element = std::array<std::byte, kBytes>;
  return {[resize = Interpolation(op)](const KernelArgs& args) {
    resize.run<Element>(args, [&](const Element* plane, int64_t y, int64_t x) {
      return plane[resize.rows.sources[y] + resize.columns.sources[x]];
    });
  }};
}

template <class T>
Kernel blending_kernel(const Signature& op) {
  return {[resize = Interpolation(op)](const KernelArgs& args) {
    resize.run<T>(args, [&](const T* plane, int64_t y, int64_t x) { return resize.blend(plane, y, x); });
  }};
}

std::optional<Kernel> bind_nearest(const Signature& op, int /*threads*/) {
  const size_t bytes = byte_size(op.result().dtype);
  if (bytes == 4) return nearest_kernel<4>(op);
  if (bytes == 8) return nearest_kernel<8>(op);
  return std::nullopt;
}

std::optional<Kernel> bind_blending(const Signature& op, int /*threads*/) {
  if (op.result().dtype == DType::F32) return blending_kernel<float>(op);
  if (op.result().dtype == DType::F64) return blending_kernel<double>(op);
  return std::nullopt;
}

}  // namespace

void add_interpolate_kernels(KernelLibrary& library) {
  for (const char* name : {"nearest_interp", "legacy_nearest_interp"}) library.add(name, bind_nearest);
  for (const char* name : {"bilinear_interp", "legacy_bilinear_interp", "bicubic_interp"})
    library.add(name, bind_blending);
}

}  // namespace pirogue::cpu
