#include "kernels/cuda/device.cuh"
#include "kernels/cuda/images/interpolate.h"

namespace pirogue::cuda {
namespace {

// A thread moves a Unit, which is `count` elements.
template <class Unit>
__global__ void copy_nearest(const __grid_constant__ Resize resize, const char* x, Unit* out, int count,
                             int element_bytes) {
  const int64_t unit = thread_number();
  if (unit * count >= resize.output.size()) return;
  const ImagePlace place = resize.output.place_of(unit * count);
  const int64_t source = resize.input.plane(place.image, place.channel) + resize.rows.sources[place.y] +
                         resize.columns.sources[place.x];
  out[unit] = *reinterpret_cast<const Unit*>(x + source * element_bytes);
}

template <class T>
__global__ void blend(const __grid_constant__ Resize resize, const T* x, T* out) {
  const int64_t at = thread_number();
  if (at >= resize.output.size()) return;
  const ImagePlace place = resize.output.place_of(at);
  const T* plane = x + resize.input.plane(place.image, place.channel);
  const ResizeAxis& rows = resize.rows;
  const ResizeAxis& columns = resize.columns;
  Wide<T> total = 0;
  for (int64_t i = place.y * rows.taps; i < (place.y + 1) * rows.taps; ++i) {
    Wide<T> line = 0;
    for (int64_t j = place.x * columns.taps; j < (place.x + 1) * columns.taps; ++j)
      line += columns.weights[j] * widen(plane[rows.sources[i] + columns.sources[j]]);
    total += rows.weights[i] * line;
  }
  out[at] = narrow<T>(total);
}

}  // namespace

void launch_nearest(const Resize& resize, const void* x, void* out, size_t element_bytes,
                    cudaStream_t stream) {
  // With the channels last, a pixel's are together.
  const bool wide = resize.input.pixel_stride * element_bytes % 16 == 0 && are_aligned(16, x, out);
  with_bits(wide ? 16 : element_bytes, [&]<class Unit>(Unit) {
    const auto count = static_cast<int>(sizeof(Unit) / element_bytes);
    launch(copy_nearest<Unit>, thread_each(resize.output.size() / count), stream, resize,
           static_cast<const char*>(x), static_cast<Unit*>(out), count, static_cast<int>(element_bytes));
  });
}

template <class T>
void launch_blend(const Resize& resize, const T* x, T* out, cudaStream_t stream) {
  launch(blend<T>, thread_each(resize.output.size()), stream, resize, x, out);
}

template void launch_blend(const Resize&, const F16*, F16*, cudaStream_t);
template void launch_blend(const Resize&, const BF16*, BF16*, cudaStream_t);
template void launch_blend(const Resize&, const float*, float*, cudaStream_t);
template void launch_blend(const Resize&, const double*, double*, cudaStream_t);

}  // namespace pirogue::cuda
