#pragma once

#include <optional>

#include "ir/ops/sliding.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/products/multiply.h"

namespace pirogue::cuda {

// A convolution of floats through cuDNN, by an algorithm that is deterministic and adds the plain products:
// no FFT and no Winograd. The filter has the images' layout: with the channels last, its dim 1 comes last.
class CudnnConvolution {
 public:
  // cuDNN counts a tensor's elements in 32 bits.
  static constexpr int64_t kMostElements = INT32_MAX;

  // Whether the window gives the same results with `pad_before` on both sides, as cuDNN has it.
  static bool is_evenly_padded(const SlidingAxis& axis, bool transposed);

  // Nothing if the library cannot do it. A batch of over `most_elements` is done in equal parts.
  static std::optional<CudnnConvolution> choose(const ConvGeometry& geometry, bool transposed, DType dtype,
                                                Context& context, int64_t most_elements = kMostElements);

  size_t workspace_bytes() const { return workspace_bytes_; }

  // x is the image and y the filter. Returns what is left to do of the epilogue. If the library does not take
  // these addresses, it does and returns nothing.
  std::optional<Epilogue> enqueue(const ProductOperands& operands, void* workspace, Context& context) const;

 private:
  class Call;

  CudnnConvolution() = default;

  ConvGeometry part_;
  int64_t parts_ = 1;
  bool transposed_ = false;
  DType dtype_ = DType::F32;
  bool tf32_ = false;
  int algorithm_ = 0;
  size_t workspace_bytes_ = 0;
};

}  // namespace pirogue::cuda
