#pragma once

// What gpu-bench times. bench/gpu/torch_peer.py does the same work in PyTorch, under the same names.

#include <functional>
#include <string>

#include "pirogue/pirogue.h"

namespace pirogue::bench {

struct Measure {
  std::string name;
  double microseconds = 0;  // the median
  int64_t bytes = 0;        // read and written, where that is what limits it
};

struct Bench {
  bool small = false;  // shrinks every size, to try the benchmark itself
  std::string folder;  // for the models' results, which the peer compares with its own
  std::function<void(const Measure&)> report;

  // Times a model through the public API, from the host's input to the host's result, and saves that.
  void measure_model(const std::string& name, const std::function<Tensor()>& run) const;
};

void measure_kernels(const Bench& bench);
void measure_reshards(const Bench& bench);
void measure_gpt2(const Bench& bench);
void measure_llama(const Bench& bench);
void measure_training(const Bench& bench);
void measure_images(const Bench& bench);

// The median of `rounds` calls, after some to warm up. `work` returns once the device is done.
double median_microseconds(int rounds, const std::function<void()>& work);

// Numbers within `spread` of `middle`, in f32 or bf16. The peer computes the same, so no file is needed.
Tensor uniform(uint32_t seed, const Shape& shape, float middle = 0, float spread = 1,
               DType dtype = DType::F32);

}  // namespace pirogue::bench
