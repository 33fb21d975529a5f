#pragma once

#include "kernels/cuda/element.h"

namespace pirogue::cuda {

// Divides by a number that is known before the launch. A GPU has no integer division, and takes about a
// hundred instructions for one of 64 bits; below 2^31 this takes a product, a sum and a shift.
class Divider {
 public:
  struct Result {
    int64_t quotient;
    int64_t remainder;
  };

  Divider() = default;
  // A divisor of 0, as an empty tensor has, is taken as 1.
  explicit Divider(int64_t divisor) : divisor_(divisor > 0 ? divisor : 1) {
    if (divisor_ >= kNarrow) return;
    while (int64_t{1} << shift_ < divisor_) ++shift_;
    const auto excess = static_cast<uint64_t>((int64_t{1} << shift_) - divisor_);
    multiplier_ = static_cast<uint32_t>((excess << 32) / divisor_ + 1);
  }

  PIROGUE_HOST_DEVICE int64_t divisor() const { return divisor_; }

  // `number` is not negative.
  PIROGUE_HOST_DEVICE Result divide(int64_t number) const {
    if ((number | divisor_) >= kNarrow) {
      const auto quotient =
          static_cast<int64_t>(static_cast<uint64_t>(number) / static_cast<uint64_t>(divisor_));
      return {quotient, number - quotient * divisor_};
    }
    const auto low = static_cast<uint32_t>(number);
    const uint32_t quotient = (static_cast<uint32_t>(uint64_t{low} * multiplier_ >> 32) + low) >> shift_;
    return {quotient, low - quotient * static_cast<uint32_t>(divisor_)};
  }

 private:
  static constexpr int64_t kNarrow = int64_t{1} << 31;

  int64_t divisor_ = 1;
  uint32_t multiplier_ = 1;
  uint32_t shift_ = 0;
};

}  // namespace pirogue::cuda
