#include "kernels/cpu/tuned/deformable.h"

#include "kernels/common/neighbours.h"
#include "kernels/cpu/tuned/streaming.h"

namespace pirogue::cpu::tuned {
namespace {

constexpr int64_t kDeformedPixels = 48;  // in a block

}  // namespace

DeformableConvolution::DeformableConvolution(const ConvGeometry& conv, int64_t deformable_groups, int threads)
    : conv_(conv),
      deformable_groups_(deformable_groups),
      threads_(threads),
      taps_(conv.axes[0].kernel * conv.axes[1].kernel),
      pixels_(conv.output.height * conv.output.width),
      inputs_(conv.input.channels / conv.groups),
      outputs_(conv.output.channels / conv.groups),
      depth_(taps_ * inputs_) {}

int64_t DeformableConvolution::scratch_floats() const {
  return conv_.groups * (packed_floats(depth_, outputs_) + threads_ * kDeformedPixels * (depth_ + outputs_)) +
         std::max(conv_.input.batch_stride(), depth_ * outputs_);
}

void DeformableConvolution::pack_filters(ThreadPool& pool, const float* filters, float* reordered,
                                         float* packed) const {
  for (int64_t group = 0; group < conv_.groups; ++group) {
    transpose(kernels_, pool, filters + group * outputs_ * depth_, outputs_, inputs_, taps_, reordered);
    pack_matrix(kernels_, pool, {reordered, 1, depth_}, depth_, outputs_,
                packed + group * packed_floats(depth_, outputs_));
  }
}

// Writes [groups, taps, inputs].
void DeformableConvolution::blend_windows(const float* image, const float* offsets, const float* mask,
                                          int64_t pixel, float* windows) const {
  const SlidingAxis &down = conv_.axes[0], &across = conv_.axes[1];
  const int64_t channels = conv_.input.channels, moved_together = channels / deformable_groups_;
  const int64_t top = pixel / across.output * down.stride - down.pad_before,
                left = pixel % across.output * across.stride - across.pad_before;
  for (int64_t channel = 0, count = 0; channel < channels; channel += count) {
    count = std::min(inputs_ - channel % inputs_, moved_together - channel % moved_together);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const int64_t plane = channel / moved_together * taps_ + tap;
      const float* shift = offsets + 2 * plane * pixels_ + pixel;
      const float scale = mask != nullptr ? mask[plane * pixels_ + pixel] : 1;

      WeightedRow rows[4];
      size_t listed = 0;
      const int64_t row = tap / across.kernel * down.dilation, column = tap % across.kernel * across.dilation;
      Neighbours(conv_.input, top + row + shift[0], left + column + shift[pixels_])
          .for_each([&](int64_t source, double weight) {
            rows[listed++] = {source * channels, static_cast<float>(weight) * scale};
          });
      float* window = windows + channel / inputs_ * depth_ + tap * inputs_ + channel % inputs_;
      listed > 0 ? kernels_.weigh_listed_rows(image + channel, {rows, listed}, count, window)
                 : void(std::fill_n(window, count, 0 * scale));
    }
  }
}

void DeformableConvolution::run(ThreadPool& pool, const float* x, const float* offsets, const float* mask,
                                const float* filters, float* y, float* scratch) const {
  const int64_t groups = conv_.groups, block_floats = kDeformedPixels * groups * (depth_ + outputs_),
                planes = deformable_groups_ * taps_ * pixels_;
  float *packed = scratch, *blocks = packed + groups * packed_floats(depth_, outputs_),
        *image = blocks + threads_ * block_floats;
  pack_filters(pool, filters, image, packed);
  for (int64_t item = 0; item < conv_.input.batch; ++item) {
    transpose(kernels_, pool, x + item * conv_.input.batch_stride(), 1, conv_.input.channels,
              conv_.input.height * conv_.input.width, image);
    pool.run(divide_up(pixels_, kDeformedPixels), [&](int64_t block, int thread) {
      const int64_t first = block * kDeformedPixels, count = std::min(kDeformedPixels, pixels_ - first);
      float *windows = blocks + thread * block_floats, *sums = windows + kDeformedPixels * groups * depth_;
      for (int64_t row = 0; row < count; ++row)
        blend_windows(image, offsets + item * 2 * planes, mask != nullptr ? mask + item * planes : nullptr,
                      first + row, windows + row * groups * depth_);
      for (int64_t group = 0; group < groups; ++group) {
        multiply_rows(kernels_, windows + group * depth_, groups * depth_, count, depth_,
                      {packed + group * packed_floats(depth_, outputs_), depth_, outputs_}, {0, outputs_}, {},
                      sums + group * outputs_, groups * outputs_);
      }
      kernels_.transpose(sums, groups * outputs_, count, groups * outputs_,
                         y + item * conv_.output.batch_stride() + first, pixels_);
    });
  }
}

}  // namespace pirogue::cpu::tuned
