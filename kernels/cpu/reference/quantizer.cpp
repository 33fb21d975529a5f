// Chooses each block's scale, and its zero point, for the least squared error.

#include "kernels/cpu/reference/quantizer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace pirogue::cpu {
namespace {

// So many sums side by side let the compiler use vectors, and give the same bits with or without them.
constexpr int kSideBySide = 4;

// The integer in [lowest, highest] that is nearest to x.
float nearest_code(float x, float lowest, float highest) {
  constexpr float kRounder = 0x1.8p23F;
  x = x > lowest ? x : lowest;
  return ((x < highest ? x : highest) + kRounder) - kRounder;
}

template <class Term>
float sum_over_block(const Term& term) {
  float sums[kSideBySide] = {};
  for (int first = 0; first < kBlockDepth; first += kSideBySide) {
    for (int i = 0; i < kSideBySide; ++i) sums[i] += term(first + i);
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// That of the largest scale that is no more than `scale`.
int scale_code_below(float scale) {
  return std::clamp((std::bit_cast<int32_t>(scale) - kBlockScaleBias) >> kBlockScaleShift, 0, 255);
}

struct Grid {
  float step;
  float zero;
  float lowest;
  float highest;

  void encode(const float* __restrict x, float* __restrict codes) const {
    const float inverse = 1 / step, shift = zero, least = lowest, most = highest;
    for (int i = 0; i < kBlockDepth; ++i) codes[i] = nearest_code(x[i] * inverse + shift, least, most);
  }

  float error_for(const float* x) const {
    float codes[kBlockDepth];
    encode(x, codes);
    return sum_over_block([&](int i) {
      const float error = x[i] - step * (codes[i] - zero);
      return error * error;
    });
  }
};

// Tries a few widths of the levels from 0 to `top`, and fits a line through the codes that each gives.
Grid fit_levels(const float* x, float low, float high, float top) {
  constexpr float kCount = kBlockDepth;
  const float mean = sum_over_block([&](int i) { return x[i]; }) / kCount;
  Grid best{(high - low) / top, -top * low / (high - low), 0, top};
  float most_explained = 0;
  for (const float beyond : {-0.4F, 0.F, 0.6F, 1.4F}) {
    const float step = (high - low) / (top + beyond);
    float codes[kBlockDepth];
    Grid{step, (top - (high + low) / step) / 2, 0, top}.encode(x, codes);
    const float middle = sum_over_block([&](int i) { return codes[i]; }) / kCount;
    const float spread =
        sum_over_block([&](int i) { return codes[i] * codes[i]; }) - kCount * middle * middle;
    const float shared = sum_over_block([&](int i) { return codes[i] * (x[i] - mean); });
    if (spread < 0.5F || shared * shared / spread <= most_explained) continue;
    const float zero = middle - mean * spread / shared;
    if (zero < 0 || zero > top) continue;
    most_explained = shared * shared / spread;
    best = {shared / spread, zero, 0, top};
  }
  return best;
}

}  // namespace

void quantize_column(const NarrowLayout& layout, float* weights, uint8_t* stored) {
  const bool has_zeros = has_zero_points(layout.format);
  const float zero_step = zero_point_step(layout.format), top = has_zeros ? 256 * zero_step - 1 : 127;
  const int64_t count = layout.blocks() * kBlockDepth;
  float peak = 0;
  for (int64_t i = 0; i < count; ++i) peak = std::max(peak, std::fabs(weights[i]));
  // No block's step is then over the largest scale.
  const float factor = peak / (top * (has_zeros ? 0.4F : 0.9F));
  std::memset(stored, 0, layout.panel_bytes());
  if (factor < std::numeric_limits<float>::min()) return;
  std::memcpy(stored, &factor, sizeof(factor));
  for (int64_t i = 0; i < count; ++i) weights[i] /= factor;

  for (int64_t block = 0; block < layout.blocks(); ++block) {
    const float* x = weights + block * kBlockDepth;
    float low = 0, high = 0;
    for (int i = 0; i < kBlockDepth; ++i)
      std::tie(low, high) = std::pair(std::min(low, x[i]), std::max(high, x[i]));
    if (high - low < block_scale(0) / 2) continue;
    const Grid ideal =
        has_zeros ? fit_levels(x, low, high, top) : Grid{std::max(-low, high) / 127, 0, -128, 127};

    // The scale and the zero point are bytes. As the scale is rounded, the levels may keep their middle or
    // their zero.
    Grid best = ideal;
    float least_error = std::numeric_limits<float>::infinity();
    const int first = scale_code_below(ideal.step);
    for (int choice = 0; choice < 3; ++choice) {
      const int code = std::min(first + (has_zeros ? std::min(choice, 1) : choice), 255);
      Grid grid = ideal;
      grid.step = block_scale(code);
      const float zero = choice < 2 ? top / 2 + (ideal.zero - top / 2) * ideal.step / grid.step : ideal.zero;
      if (has_zeros) grid.zero = zero_step * nearest_code(zero / zero_step, 0, 255);
      const float error = grid.error_for(x);
      if (error >= least_error) continue;
      std::tie(best, least_error) = std::pair(grid, error);
      stored[layout.scales_at() + block] = code;
    }

    float codes[kBlockDepth];
    best.encode(x, codes);
    uint8_t* to = stored + layout.codes_at() + block * block_bytes(layout.format);
    if (!has_zeros) {
      for (int i = 0; i < kBlockDepth; ++i) to[i] = static_cast<uint8_t>(static_cast<int>(codes[i]));
      continue;
    }
    stored[layout.zeros_at() + block] = static_cast<uint8_t>(best.zero / zero_step);
    for (int i = 0; i < kBlockDepth; ++i) {
      const auto code = static_cast<int>(codes[i]);
      to[i / 8 * 4 + i % 4] |= code % 16 << (i & 4);
      if (code >= 16) to[16 + i / 16 * 4 + i % 4] |= code / 16 << (i % 16 / 4 * 2);
    }
  }
}

}  // namespace pirogue::cpu
