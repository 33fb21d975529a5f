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
};

}  // namespace pirogue
