#pragma once

#include <cstdint>

#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tuned/image_window.h"

namespace pirogue::cpu::tuned {

// Pooling of a [batch, height, width, channels] image. Every window must touch the image.
struct Pooling {
  enum class Kind { kMax, kMeanOfImage, kMeanWithPadding };
  Kind kind = Kind::kMax;
  int64_t batch = 1;
  int64_t channels = 1;
  WindowAxis down;
  WindowAxis across;
  // The windows tile the input instead of sliding; one output in all is a global pool.
  bool adaptive = false;

  void run(const VectorKernels& kernels, ThreadPool& pool, const float* input, float* output) const;
};

}  // namespace pirogue::cpu::tuned
