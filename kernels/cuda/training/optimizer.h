#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/runtime/fault.h"

namespace pirogue::cuda {

// A step of SGD with one state, of momentum with two, and of Adam with three. ir/ops/optimizers.cpp has the
// formulas.
struct OptimizerStep {
  int64_t count;
  int states;
  float beta1;  // also momentum's factor
  float beta2;
  float share1;  // 1 - beta1, with all its digits
  float share2;
  float epsilon;
  float decay;
  bool is_decoupled;
  bool nesterov;

  const float* from[3];  // the parameter and its moments
  float* to[3];          // which may be the same
  const float* gradient;
  const float* rate;
  const float* gradient_scale;  // may be null
  const float* first_power;
  const float* second_power;
};

void launch_optimizer_step(const OptimizerStep& step, FaultSink fault, cudaStream_t stream);

}  // namespace pirogue::cuda
