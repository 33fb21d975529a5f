#include "kernels/cpu/tuned/resize.h"

namespace pirogue::cpu::tuned {

void Resize::run(const VectorKernels& kernels, ThreadPool& pool, const float* input, float* output,
                 float* scratch) const {
  const int64_t output_height = std::ssize(down.sources) / down.taps;
  const int64_t output_width = std::ssize(across.sources) / across.taps;
  const int64_t row_floats = width * channels;
  pool.run(batch * output_height, [&](int64_t row, int thread) {
    const float* image = input + row / output_height * height * row_floats;
    const int64_t first_tap = row % output_height * down.taps;
    const float* line = image + down.sources[first_tap] * row_floats;
    if (down.taps > 1) {
      float* blended = scratch + thread * scratch_floats_per_thread();
      kernels.blend(image, row_floats, &down.sources[first_tap], &down.weights[first_tap], down.taps, 1,
                    blended);
      line = blended;
    }
    kernels.blend(line, channels, across.sources.data(), across.weights.data(), across.taps, output_width,
                  output + row * output_width * channels);
  });
}

}  // namespace pirogue::cpu::tuned
