#pragma once

#include <cmath>

#include "ir/ops/sliding.h"

namespace pirogue::cpu {

// The pixels around a point, with their bilinear weights. Those outside the image count as zero.
class Neighbours {
 public:
  Neighbours(const Image& image, double y, double x) {
    for (const double row : {std::floor(y), std::floor(y) + 1}) {
      for (const double column : {std::floor(x), std::floor(x) + 1}) {
        const double weight = (1 - std::fabs(y - row)) * (1 - std::fabs(x - column));
        const bool inside = row >= 0 && row < image.height && column >= 0 && column < image.width;
        if (!inside || weight == 0) continue;
        pixels_[count_] = static_cast<int64_t>(row) * image.width + static_cast<int64_t>(column);
        weights_[count_++] = weight;
      }
    }
  }

  template <class T>
  T read(const T* plane) const {
    double sum = 0;
    for (int i = 0; i < count_; ++i) sum += weights_[i] * plane[pixels_[i]];
    return static_cast<T>(sum);
  }

 private:
  int count_ = 0;
  int64_t pixels_[4];
  double weights_[4];
};

}  // namespace pirogue::cpu
