#pragma once

#include "kernels/cuda/decoder/narrow_weights.h"
#include "kernels/cuda/device.cuh"

namespace pirogue::cuda {

// A thread reads so many weights at once. They lie in one block, and in one aligned word.
inline constexpr int kNarrowRun = 8;

__device__ __forceinline__ float column_factor(const uint8_t* column) {
  return *reinterpret_cast<const float*>(column);
}

// Weights `at` and on, counted with the lead, without the column's factor.
__device__ __forceinline__ void read_weights(const NarrowColumns& layout, const uint8_t* column, int at,
                                             float (&weights)[kNarrowRun]) {
  const uint8_t* codes = column + layout.codes_at;
  if (layout.format == NarrowColumns::kBF16)
    return load_widened(reinterpret_cast<const BF16*>(codes) + at, weights);
  if (layout.format == NarrowColumns::kF16)
    return load_widened(reinterpret_cast<const F16*>(codes) + at, weights);
  float scale = 1;
  if (layout.format != NarrowColumns::kI8) {
    const uint32_t bits = (uint32_t{column[sizeof(float) + at / 32]} << 19) + (111U << 23);
    scale = packet_of<float, 1>(bits)[0];
  }
  if (layout.format > NarrowColumns::kBlocks8) {
    const bool has_six_bits = layout.format == NarrowColumns::kBlocks6;
    const uint32_t* words = reinterpret_cast<const uint32_t*>(codes) + at / 32 * (has_six_bits ? 6 : 4);
    const uint32_t low = words[at % 32 / 8],
                   top = has_six_bits ? words[4 + at % 32 / 16] >> (at % 16 / 2) : 0;
    const auto zero_code = column[layout.zeros_at + at / 32];
    const float zero = static_cast<float>(zero_code) * (has_six_bits ? 0.25F : 0.0625F);
#pragma unroll
    for (int i = 0; i < kNarrowRun; ++i) {
      const uint32_t code = (low >> (i % 4 * 8 + i / 4 * 4) & 15) | (top >> (i % 4 * 8 + i / 4 * 2) & 3) << 4;
      weights[i] = scale * (static_cast<float>(code) - zero);
    }
    return;
  }
  const Packet<int8_t, kNarrowRun> bytes =
      load_packet<kNarrowRun>(reinterpret_cast<const int8_t*>(codes) + at);
#pragma unroll
  for (int i = 0; i < kNarrowRun; ++i) weights[i] = scale * static_cast<float>(bytes[i]);
}

}  // namespace pirogue::cuda
