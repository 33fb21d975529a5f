#pragma once

#include <cstdint>

namespace pirogue {

struct Signature;

// What a back end can do. Passes read this, never the kernels.
struct Target {
  // Whether it has kernels for the fused ops in f32, and in f16 and bf16.
  bool fuses = false;
  bool fuses_half = false;
  // Whether it does the work at load itself. If not, the host does, on ops that are not fused.
  bool fuses_at_load = false;
  // Whether convolutions that are fused for any size of image serve each size as well.
  bool fuses_any_size = false;
  // Whether its convolutions are fastest with the channels last.
  bool channels_last = false;
  // How many columns a panel of a packed matrix has; 0 if it reads matrices as they are.
  int64_t panel_width = 0;
  // Whether it has Winograd's convolution, for filters that are transformed at load.
  bool has_winograd = false;
  // Whether a fused convolution can end in a `prelu`.
  bool fuses_prelu = false;
  // Whether it runs a chain of elementwise ops as one kernel, and whether that pays in f32 alone.
  bool fuses_chains = false;
  bool chains_only_f32 = false;
  // Whether casts between f32 and 16 bits can be part of a chain, or of a `fused_casts`.
  bool fuses_casts = false;
  // Whether it has kernels for RMS norms and rotary positions, and for both writes to a cache at once.
  bool fuses_layers = false;
  bool fuses_cache_writes = false;
  // Whether its products and lookups read narrow weights as they are, and its attention in f32 a cache of 16
  // bits.
  bool reads_narrow_weights = false;
  bool reads_narrow_caches = false;

  // The most rows for which it does products of one input as one kernel, and the most bytes of that input
  // that the kernel can normalise.
  int64_t joined_rows = 0;
  int64_t joined_norm_bytes = 0;
  // If it can run a depthwise convolution with its pointwise neighbours: the size from which an image between
  // them is worth keeping in cache.
  int64_t joined_image_bytes = 0;
  // Whether an exchange between ranks runs beside the ops after it, until an `await`.
  bool overlaps_exchanges = false;
  // Whether something other than the rank's own thread carries it out, so that it pays to fetch a weight
  // early.
  bool prefetches = false;

  // Whether it has a kernel for an op that could also be expanded. Null if it has none.
  bool (*has_kernel)(const Signature&) = nullptr;

  bool packs_weights() const { return panel_width > 0; }
};

}  // namespace pirogue
