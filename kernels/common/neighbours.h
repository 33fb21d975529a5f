#pragma once

#include "kernels/common/scalar_math.h"

namespace pirogue {

// The pixels around a point, with their bilinear weights. Those outside the image count as zero.
class Neighbours {
 public:
  template <class Image>
  PIROGUE_SCALAR Neighbours(const Image& image, double y, double x) {
    for (int i = 0; i < 4; ++i) {
      const double row = std::floor(y) + (i >> 1);
      const double column = std::floor(x) + (i & 1);
      const bool inside = row >= 0 && row < image.height && column >= 0 && column < image.width;
      pixels_[i] = inside ? static_cast<int64_t>(row) * image.width + static_cast<int64_t>(column) : 0;
      weights_[i] = inside ? (1 - std::fabs(y - row)) * (1 - std::fabs(x - column)) : 0;
    }
  }

  template <class T>
  PIROGUE_SCALAR T read(const T* plane) const {
    double sum = 0;
    for (int i = 0; i < 4; ++i) {
      if (weights_[i] != 0) sum += weights_[i] * plane[pixels_[i]];
    }
    return static_cast<T>(sum);
  }

 private:
  int64_t pixels_[4];
  double weights_[4];
};

}  // namespace pirogue
