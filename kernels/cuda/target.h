#pragma once

// It needs none of CUDA, so that the passes can show their work for a GPU on any machine.

#include "ir/ops/normalize.h"
#include "ir/ops/optimizers.h"
#include "ir/target.h"

namespace pirogue {

inline bool has_cuda_kernel(const Signature& op) {
  return is_step_in_f32(op) || is_channels_last_group_norm(op);
}

// The tensor cores want the channels last. So, at every precision, do a 1x1 convolution, which is then a
// plain product with its epilogue, and a depthwise one, which then reads whole packets.
inline constexpr Target kCudaTarget = {.fuses = true,
                                       .fuses_half = true,
                                       .channels_last = true,
                                       .fuses_chains = true,
                                       .fuses_casts = true,
                                       .fuses_layers = true,
                                       .fuses_cache_writes = true,
                                       .reads_narrow_weights = true,
                                       .joined_rows = 4,
                                       .joined_norm_bytes = 32 << 10,
                                       .overlaps_exchanges = true,
                                       .prefetches = true,
                                       .has_kernel = has_cuda_kernel};

}  // namespace pirogue
