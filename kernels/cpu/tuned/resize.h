#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tuned/vector_kernels.h"

namespace pirogue::cpu::tuned {

// Interpolation of a [batch, height, width, channels] image, down the rows and then across.
struct Resize {
  // Output o is the sum, over k below `taps`, of weights[o * taps + k] times input sources[o * taps + k].
  // A lone tap is copied.
  struct Axis {
    int64_t taps = 1;
    std::vector<int64_t> sources;
    std::vector<float> weights;
  };
  int64_t batch = 1;
  int64_t height = 1;
  int64_t width = 1;
  int64_t channels = 1;
  Axis down;
  Axis across;

  int64_t scratch_floats_per_thread() const { return round_up(width * channels, kPanelColumns); }
  void run(const VectorKernels& kernels, ThreadPool& pool, const float* input, float* output,
           float* scratch) const;
};

}  // namespace pirogue::cpu::tuned
