#pragma once

// What the files that bind the tuned kernels to ops share.

#include "ir/ops/fused.h"
#include "kernels/cpu/tuned/convolution.h"
#include "kernels/cpu/tuned/vector_kernels.h"
#include "kernels/kernel.h"

namespace pirogue::cpu::tuned {

void add_chain_kernels(KernelLibrary& library);
void add_decoder_kernels(KernelLibrary& library);
void add_product_kernels(KernelLibrary& library);
void add_recurrent_kernels(KernelLibrary& library);
void add_reduction_kernels(KernelLibrary& library);
void add_sampling_kernels(KernelLibrary& library);
void add_streaming_kernels(KernelLibrary& library);
void add_training_kernels(KernelLibrary& library);

// Whether the results and the first `operands` operands are all f32, and none is empty.
bool all_filled_f32(const Signature& op, int operands = std::numeric_limits<int>::max());

ConvolutionShape convolution_shape(const ConvGeometry& conv);
Activation activation_from(const FusedActivation& activation);

// That of a fused op.
Activation fused_activation(const Attrs& attrs);

inline bool has_our_panels(const Signature& op) { return op.attrs.integer("panel_width") == kPanelColumns; }

// Finds a fused op's epilogue among the operands of a call.
class EpilogueReader {
 public:
  explicit EpilogueReader(const Signature& op)
      : activation_(fused_activation(op.attrs)),
        biased_(op.has(kBias)),
        has_residual_(op.has(kResidual)),
        scaled_(op.has(kScale)),
        scales_first_(op.attrs.flag("scale_first")) {}

  Epilogue operator()(const KernelArgs& args) const {
    const auto operand = [&](bool present, int index) { return present ? args.in<float>(index) : nullptr; };
    return {operand(biased_, kBias),  operand(has_residual_, kResidual), activation_,
            operand(scaled_, kScale), operand(scaled_, kShift),          scales_first_};
  }

 private:
  Activation activation_;
  bool biased_;
  bool has_residual_;
  bool scaled_;
  bool scales_first_;
};

inline size_t scratch_bytes(int threads, int64_t floats_per_thread) {
  return static_cast<size_t>(threads * floats_per_thread) * sizeof(float);
}
inline float* scratch_of(const KernelArgs& args) { return static_cast<float*>(args.workspace); }

}  // namespace pirogue::cpu::tuned
