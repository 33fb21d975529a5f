#include "kernels/cuda/decoder/thin_products.h"
#include "kernels/cuda/kernel.h"

namespace pirogue::cuda {

// The tensor cores want the channels last. So, at every precision, do a 1x1 convolution, which is then a
// plain product with its epilogue, and a depthwise one, which then reads whole packets.
Target target_for(Precision /*precision*/) {
  return {.fuses = true,
          .channels_last = true,
          .fuses_chains = true,
          .fuses_layers = true,
          .joined_rows = ThinProducts::kMostRows,
          .joined_norm_bytes = ThinProducts::kMostNormalizedBytes};
}

}  // namespace pirogue::cuda
