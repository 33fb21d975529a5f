#pragma once

#include "kernels/cuda/divider.h"

namespace pirogue::cuda {

struct ImagePlace {
  int64_t image;
  int64_t channel;
  int64_t y;
  int64_t x;
};

// A dense NCHW or NHWC tensor: the Image of ir/ops/sliding.h, for device code.
class ImageLayout {
 public:
  ImageLayout() = default;
  template <class Image>
  explicit ImageLayout(const Image& image)
      : batch(image.batch),
        channels(image.channels),
        height(image.height),
        width(image.width),
        channel_stride(image.channel_stride()),
        pixel_stride(image.pixel_stride()),
        channels_last_(image.channels_last),
        inner_(channels_last_ ? channels : width),
        middle_(channels_last_ ? width : height),
        outer_(channels_last_ ? height : channels) {}

  PIROGUE_HOST_DEVICE int64_t size() const { return batch * channels * height * width; }

  // Where the first pixel of a channel lies.
  PIROGUE_HOST_DEVICE int64_t plane(int64_t image, int64_t channel) const {
    return image * channels * height * width + channel * channel_stride;
  }

  PIROGUE_HOST_DEVICE ImagePlace place_of(int64_t offset) const {
    const Divider::Result inner = inner_.divide(offset);
    const Divider::Result middle = middle_.divide(inner.quotient);
    const Divider::Result outer = outer_.divide(middle.quotient);
    if (channels_last_) return {outer.quotient, inner.remainder, outer.remainder, middle.remainder};
    return {outer.quotient, outer.remainder, middle.remainder, inner.remainder};
  }

  int64_t batch, channels, height, width;
  int64_t channel_stride;
  int64_t pixel_stride;

 private:
  bool channels_last_;
  Divider inner_, middle_, outer_;
};

}  // namespace pirogue::cuda
