#pragma once

// What the files that bind the tuned kernels to ops share.

#include "ir/ops/fused.h"
#include "kernels/cpu/tuned/convolution.h"
#include "kernels/cpu/tuned/vector_kernels.h"
#include "kernels/kernel.h"

namespace pirogue::cpu::tuned {

void add_chain_kernels(KernelLibrary& library);
void add_product_kernels(KernelLibrary& library);
void add_recurrent_kernels(KernelLibrary& library);
void add_streaming_kernels(KernelLibrary& library);
void add_training_kernels(KernelLibrary& library);

// Whether the results and the first `operands` operands are all f32, and none is empty.
bool all_filled_f32(const Signature& op, int operands = std::numeric_limits<int>::max());

ConvolutionShape convolution_shape(const ConvGeometry& conv);
Activation activation_from(const FusedActivation& activation);

inline size_t scratch_bytes(int threads, int64_t floats_per_thread) {
  return static_cast<size_t>(threads * floats_per_thread) * sizeof(float);
}
inline float* scratch_of(const KernelArgs& args) { return static_cast<float*>(args.workspace); }

}  // namespace pirogue::cpu::tuned
