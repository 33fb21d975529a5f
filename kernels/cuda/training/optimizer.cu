#include "kernels/cuda/device.cuh"
#include "kernels/cuda/training/optimizer.h"

namespace pirogue::cuda {
namespace {

// A thread takes one packet of each array, from the element `first` on.
template <int kWidth>
__global__ void __launch_bounds__(kBlock)
    step_parameter(const __grid_constant__ OptimizerStep step, const int64_t first, const FaultSink fault) {
  const int64_t at = first + thread_number() * kWidth;
  if (at + kWidth > step.count || must_stop(fault)) return;
  Packet<float, kWidth> held[3] = {};
#pragma unroll
  for (int state = 0; state < 3; ++state) {
    if (state < step.states) held[state] = load_packet<kWidth>(step.from[state] + at);
  }
  const Packet<float, kWidth> gradient = load_packet<kWidth>(step.gradient + at);

  const float scale = step.gradient_scale != nullptr ? *step.gradient_scale : 1;
  const float correction = step.states == 3 ? sqrtf(1 - *step.second_power) : 1;
  const float length = step.states == 3 ? *step.rate * correction / (1 - *step.first_power) : *step.rate;
  const float kept = step.is_decoupled ? 1 - *step.rate * step.decay : 1;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    float g = gradient[i] * scale;
    if (!step.is_decoupled && step.decay != 0) g += held[0][i] * step.decay;
    float direction = g;
    if (step.states == 3) {
      held[1][i] = held[1][i] * step.beta1 + g * step.share1;
      held[2][i] = held[2][i] * step.beta2 + g * g * step.share2;
      direction = held[1][i] / (sqrtf(held[2][i]) + correction * step.epsilon);
    } else if (step.states == 2) {
      held[1][i] = held[1][i] * step.beta1 + g;
      direction = step.nesterov ? g + held[1][i] * step.beta1 : held[1][i];
    }
    held[0][i] = held[0][i] * kept - direction * length;
  }
#pragma unroll
  for (int state = 0; state < 3; ++state) {
    if (state < step.states) store_packet(step.to[state] + at, held[state]);
  }
}

}  // namespace

void launch_optimizer_step(const OptimizerStep& step, FaultSink fault, cudaStream_t stream) {
  constexpr int kWidth = kPacketSize<float>;
  const bool packs = widest_access(step.gradient, step.from[0], step.from[1], step.from[2], step.to[0],
                                   step.to[1], step.to[2]) == 16;
  const int64_t packets = packs ? step.count / kWidth : 0, packed = packets * kWidth;
  if (packets > 0) launch(step_parameter<kWidth>, thread_each(packets), stream, step, int64_t{0}, fault);
  if (packed < step.count)
    launch(step_parameter<1>, thread_each(step.count - packed), stream, step, packed, fault);
}

}  // namespace pirogue::cuda
