#pragma once

#include "kernels/common/scalar_math.h"

namespace pirogue {

// The pixels around a point, with their bilinear weights. Those outside the image count as zero.
class Neighbours {
 public:
  template <class Image>
  PIROGUE_SCALAR Neighbours(const Image& image, double y, double x) {
    if (!(y > -1 && y < image.height && x > -1 && x < image.width)) return;
    // On x86's baseline, `floor` would be a call.
    const int64_t top = y < 0 ? -1 : static_cast<int64_t>(y), left = x < 0 ? -1 : static_cast<int64_t>(x);
    const double down = y - top, across = x - left;
    for (int i = 0; i < 4; ++i) {
      const int64_t row = top + (i >> 1), column = left + (i & 1);
      if (row < 0 || row >= image.height || column < 0 || column >= image.width) continue;
      pixels_[i] = row * image.width + column;
      weights_[i] = (i >> 1 != 0 ? down : 1 - down) * ((i & 1) != 0 ? across : 1 - across);
    }
  }

  // Calls `visit(pixel, weight)` for those that have a weight.
  template <class Visit>
  PIROGUE_SCALAR void for_each(const Visit& visit) const {
    for (int i = 0; i < 4; ++i) {
      if (weights_[i] != 0) visit(pixels_[i], weights_[i]);
    }
  }

  template <class T>
  PIROGUE_SCALAR T read(const T* plane) const {
    double sum = 0;
    for_each([&](int64_t pixel, double weight) { sum += weight * plane[pixel]; });
    return static_cast<T>(sum);
  }

 private:
  int64_t pixels_[4] = {};
  double weights_[4] = {};
};

}  // namespace pirogue
