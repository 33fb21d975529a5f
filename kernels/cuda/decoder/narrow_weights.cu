#include "kernels/cuda/decoder/narrow_weights.cuh"
#include "kernels/cuda/indices.cuh"

namespace pirogue::cuda {
namespace {

template <class T>
__global__ void widen_columns(const __grid_constant__ ColumnWidening widening, int64_t runs, T* out) {
  const NarrowColumns& layout = widening.layout;
  const int64_t row = thread_number() / runs;
  if (row >= widening.count) return;
  int64_t place = row;
  if (widening.ids.data != nullptr) {
    const int64_t id = widening.ids[row];
    place = id == widening.padding && id != -1 ? -1 : find_place(widening.dim, id, widening.fault);
  }
  const int at = static_cast<int>(thread_number() % runs) * kNarrowRun;
  float weights[kNarrowRun] = {}, factor = 0;
  if (place >= 0) {
    const uint8_t* column = static_cast<const uint8_t*>(widening.weights) + place * layout.column_bytes;
    read_weights(layout, column, at, weights);
    factor = column_factor(column);
  }
#pragma unroll
  for (int i = 0; i < kNarrowRun; ++i) {
    const int k = at + i - layout.lead;
    if (k >= 0 && k < layout.depth) out[row * layout.depth + k] = narrow<T>(weights[i] * factor);
  }
}

}  // namespace

template <class T>
void launch_column_widening(const ColumnWidening& widening, T* out, cudaStream_t stream) {
  const int64_t runs = divide_up(widening.layout.lead + widening.layout.depth, kNarrowRun);
  launch(widen_columns<T>, thread_each(widening.count * runs), stream, widening, runs, out);
}

template decltype(launch_column_widening<float>) launch_column_widening<float>;
template decltype(launch_column_widening<F16>) launch_column_widening<F16>;
template decltype(launch_column_widening<BF16>) launch_column_widening<BF16>;

}  // namespace pirogue::cuda
