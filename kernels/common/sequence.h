#pragma once

// The arithmetic of the ops on sequences of differing lengths, for CPU and CUDA kernels alike.

#include <vector>

#include "kernels/common/scalar_math.h"

namespace pirogue {

struct Signature;

// Those of operand 0. Fails if it has none.
const std::vector<int64_t>& sequence_offsets(const Signature& op);

// One unit of an `lstm`.
class SequenceLstmCell {
 public:
  SequenceLstmCell() = default;
  explicit SequenceLstmCell(const Signature& op);

  // `gates` has the unit's four sums, `stride` apart. `peepholes` has its three weights, `size` apart.
  template <class T>
  PIROGUE_SCALAR void advance(const T* gates, int64_t stride, const T* peepholes, T before, T& cell,
                              T& hidden) const {
    const auto gate = [&](int index, T state) {
      return activate(gate_,
                      gates[(index + 1) * stride] + (peepholes_ ? state * peepholes[index * size] : 0));
    };
    const T after = activate(candidate_, gates[0]) * gate(0, before) + before * gate(1, before);
    hidden = gate(2, after) * activate(cell_, after);
    cell = after;
  }

  int64_t size;
  bool reverse;

 private:
  enum Activation : uint8_t { kSigmoid, kTanh, kRelu, kIdentity };

  static Activation activation_of(const Signature& op, const char* attribute);

  template <class T>
  PIROGUE_SCALAR static T activate(Activation kind, T x) {
    if (kind == kSigmoid) return scalar::sigmoid(x);
    return kind == kTanh ? std::tanh(x) : kind == kRelu && x < 0 ? T{0} : x;
  }

  bool peepholes_;
  Activation gate_;
  Activation cell_;
  Activation candidate_;
};

class SequencePool {
 public:
  SequencePool() = default;
  explicit SequencePool(const Signature& op);

  // Pools `count` items that lie `width` apart.
  template <class T>
  PIROGUE_SCALAR double pool(const T* items, int64_t count) const {
    if (count == 0) return padding_;
    if (kind_ == kFirst || kind_ == kLast) return items[kind_ == kFirst ? 0 : (count - 1) * width];
    double total = kind_ == kMax ? items[0] : 0;
    for (int64_t i = 0; i < count; ++i) {
      const double item = items[i * width];
      total = kind_ != kMax ? total + item : total < item ? item : total;
    }
    const auto length = static_cast<double>(count);
    return kind_ == kSqrt ? total / std::sqrt(length) : kind_ == kAverage ? total / length : total;
  }

  int64_t width;

 private:
  enum Kind : uint8_t { kSum, kMax, kFirst, kLast, kSqrt, kAverage };

  Kind kind_;
  double padding_;
};

}  // namespace pirogue
