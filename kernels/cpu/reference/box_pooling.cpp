// The older poolings of boxes, as host kernels.

#include <algorithm>
#include <cmath>

#include "ir/sharding/rule.h"
#include "kernels/cpu/reference/detections.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

// The pixels of a bin along one side of a box. Rounding settles them, so it is done in f32, as in Paddle.
Range bin_pixels(const Signature& op, double low, double high, int axis, int64_t bin) {
  if (!(std::fabs(low) < 0x1p30 && std::fabs(high) < 0x1p30))
    fail("a box from {} to {} is not finite, or too large", low, high);
  const auto scale = static_cast<float>(op.attrs.number("spatial_scale")),
             bins = static_cast<float>(op.result().shape[2 + axis]);
  const auto inside = [&](float pixel) {
    return static_cast<int64_t>(
        std::fmin(std::fmax(pixel, 0), static_cast<double>(op.operand(0).shape[2 + axis])));
  };
  const auto index = static_cast<float>(bin), first = static_cast<float>(low),
             last = static_cast<float>(high);
  if (op.def->name == "roi_pool") {
    const float begin = std::round(first * scale),
                size = std::max(std::round(last * scale) - begin + 1, 1.F) / bins;
    return {inside(begin + std::floor(index * size)), inside(begin + std::ceil((index + 1) * size))};
  }
  const float begin = std::round(first) * scale,
              size = std::max((std::round(last) + 1) * scale - begin, 0.1F) / bins;
  return {inside(std::floor(index * size + begin)), inside(std::ceil((index + 1) * size + begin))};
}

std::vector<Tensor> pool_boxes(const Signature& op, const std::vector<Tensor>& operands) {
  const Shape &images = operands[0].shape(), &shape = op.result().shape;
  const Ints offsets = image_offsets(op, operands, 1, 2);
  if (std::ssize(offsets) != images[0] + 1)
    fail("the boxes are of {} images, but there are {}", offsets.size() - 1, images[0]);
  const Floats pixels = to_doubles(operands[0]), boxes = to_doubles(operands[1]);
  const bool takes_largest = op.results.size() > 1;
  const int64_t bins = shape[2] * shape[3];
  Floats pooled(op.result().size());
  Ints places(pooled.size(), -1);
  for (int64_t item = 0; item < shape[0] * bins; ++item) {
    const int64_t box = item / bins, bin = item % bins,
                  image = std::ranges::upper_bound(offsets, box) - offsets.begin() - 1;
    const Range rows = bin_pixels(op, boxes[4 * box + 1], boxes[4 * box + 3], 0, bin / shape[3]);
    const Range columns = bin_pixels(op, boxes[4 * box], boxes[4 * box + 2], 1, bin % shape[3]);
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      const double* plane = &pixels[(image * images[1] + (takes_largest ? channel : channel * bins + bin)) *
                                    images[2] * images[3]];
      const int64_t at = (box * shape[1] + channel) * bins + bin;
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        for (int64_t place = y * images[3] + columns.begin; place < y * images[3] + columns.end; ++place) {
          if (!takes_largest) {
            pooled[at] += plane[place] / static_cast<double>(rows.size() * columns.size());
          } else if (places[at] < 0 || plane[place] > pooled[at]) {
            pooled[at] = plane[places[at] = place];
          }
        }
      }
    }
  }
  std::vector<Tensor> results = {converted(Tensor::of(shape, pooled), op.result().dtype)};
  if (takes_largest) results.push_back(Tensor::of(shape, places));
  return results;
}

}  // namespace

void add_box_pooling_kernels(KernelLibrary& library) {
  library.add_host("psroi_pool", pool_boxes);
  library.add_host("roi_pool", pool_boxes);
}

}  // namespace pirogue::cpu
