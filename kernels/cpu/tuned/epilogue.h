#pragma once

#include <cstdint>

namespace pirogue::cpu::tuned {

// A function of one element. NaN goes through every kind.
struct Activation {
  enum class Kind {
    kNone,
    kClamp,        // to [alpha, beta]: relu, relu6 and clip
    kLeakyRelu,    // slope alpha below zero
    kHardSigmoid,  // alpha * x + beta, clamped to [0, 1]
    kHardSwish,
    kSigmoid,
    kSwish,
    kTanh,
    kGeluErf,
    kGeluTanh,
    kExp,
    kPrelu,  // only in a product's epilogue, whose `scale` is then the slopes below zero
  };
  Kind kind = Kind::kNone;
  float alpha = 0;
  float beta = 0;
};

// What a product or a convolution does to its sums while they are still in cache:
//   activation(sum + bias + residual) * scale + shift
//   activation((sum + bias + residual) * scale + shift)    with `scales_first`
// A null pointer skips its step; `scale` and `shift` come together.
struct Epilogue {
  const float* bias = nullptr;      // one for each column
  const float* residual = nullptr;  // laid out as the result, which it may be
  Activation activation;
  const float* scale = nullptr;  // one for each column
  const float* shift = nullptr;
  bool scales_first = false;

  // The cheap activations are applied in registers, with the scale. The others take a pass over the cached
  // sums.
  bool needs_second_pass() const {
    using Kind = Activation::Kind;
    return activation.kind != Kind::kNone && activation.kind != Kind::kClamp &&
           activation.kind != Kind::kHardSwish && activation.kind != Kind::kPrelu;
  }
  Epilogue first_pass() const { return needs_second_pass() ? Epilogue{bias, residual} : *this; }

  // The epilogue of the part of the result that starts `offset` elements in, at `column`.
  Epilogue at(int64_t offset, int64_t column) const {
    const auto moved = [](const float* data, int64_t by) { return data ? data + by : nullptr; };
    return {moved(bias, column),  moved(residual, offset), activation,
            moved(scale, column), moved(shift, column),    scales_first};
  }
};

}  // namespace pirogue::cpu::tuned
