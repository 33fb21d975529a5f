#pragma once

#include <cstdint>

namespace pirogue {

// What a back end can do. Passes read this, never the kernels.
struct Target {
  // Whether it has kernels for the fused ops.
  bool fuses = false;
  // Whether its convolutions are fastest with the channels last.
  bool channels_last = false;
  // How many columns a panel of a packed matrix has; 0 if it reads matrices as they are.
  int64_t panel_width = 0;
  // Whether it runs a chain of elementwise ops as one kernel.
  bool fuses_chains = false;
  // Whether it has kernels for RMS norms, rotary positions and the writes to a cache.
  bool fuses_layers = false;
  // The most rows for which it does products of one input as one kernel, and the most bytes of that input
  // that the kernel can normalise.
  int64_t joined_rows = 0;
  int64_t joined_norm_bytes = 0;
};

}  // namespace pirogue
