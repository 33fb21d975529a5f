#pragma once

// The elements of arange, uniform and gaussian, for CPU and CUDA kernels alike.

#include <vector>

#include "kernels/common/rounding.h"

namespace pirogue {

struct Signature;

// T is double or int64_t.
template <class T>
struct Progression {
  Progression() = default;
  explicit Progression(const Signature& op);

  T start;
  T step;
  int64_t skip;

  PIROGUE_SCALAR T operator[](int64_t index) const {
    return scalar::add(start, scalar::rounded_product(static_cast<T>(scalar::add(skip, index)), step));
  }
};

class RandomValues {
 public:
  RandomValues() = default;
  explicit RandomValues(const Signature& op);
  // The strides that give each element of the result its offset.
  static std::vector<int64_t> strides_in_stream(const Signature& op);

  // The values under a keyed op's operand. With null, as under the key 0, they stay as they are.
  PIROGUE_SCALAR RandomValues under(const int64_t* key) const {
    RandomValues keyed = *this;
    if (key != nullptr) keyed.seed_ += scramble(scramble(static_cast<uint64_t>(*key)));
    return keyed;
  }

  PIROGUE_SCALAR double operator[](int64_t offset) const {
    const uint64_t index = skip_ + offset;
    return base_ + scalar::rounded_product(spread_, normal_ ? draw_normal(index) : draw(index));
  }

 private:
  // The finaliser of SplitMix64.
  PIROGUE_SCALAR static uint64_t scramble(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  // Draw number `index` of the seed's stream, in [0, 1).
  PIROGUE_SCALAR double draw(uint64_t index) const {
    return static_cast<double>(scramble(scramble(seed_) + (index + 1) * 0x9e3779b97f4a7c15) >> 11) * 0x1p-53;
  }

  // By the Box-Muller transform.
  PIROGUE_SCALAR double draw_normal(uint64_t index) const {
    return std::sqrt(-2 * std::log(1 - draw(2 * index))) * std::cos(2 * M_PI * draw(2 * index + 1));
  }

  bool normal_;
  double base_;
  double spread_;
  uint64_t seed_;
  uint64_t skip_;
};

}  // namespace pirogue
