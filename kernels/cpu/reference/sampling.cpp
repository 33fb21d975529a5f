// The kernels that read an image between its pixels.

#include <cmath>

#include "ir/host_tensor.h"
#include "ir/ops/sliding.h"
#include "kernels/cpu/reference/neighbours.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

struct GridSample {
  Image input;
  int64_t points;  // of one image
  bool nearest;
  bool align_corners;
  bool reflects;
  bool clamps;

  // From [-1, 1] to pixels.
  double place(double coordinate, int64_t size) const {
    const auto last = static_cast<double>(size - 1);
    const double low = align_corners ? 0 : -0.5;
    const double extent = last - 2 * low;
    double distance = (coordinate + 1) / 2 * extent;
    if (reflects && extent > 0)
      distance = extent - std::fabs(std::fmod(std::fabs(distance), 2 * extent) - extent);
    const double pixel = clamps ? std::max(std::min(low + distance, last), 0.0) : low + distance;
    return nearest ? std::nearbyint(pixel) : pixel;
  }

  template <class T>
  void run(const KernelArgs& args) const {
    args.pool.run_ranges(input.batch * points, 256, [&](int64_t begin, int64_t end) {
      for (int64_t point = begin; point < end; ++point) {
        const T* pair = args.in<T>(1) + 2 * point;
        const Neighbours around(input, place(pair[1], input.height), place(pair[0], input.width));
        const T* image = args.in<T>(0) + point / points * input.batch_stride();
        T* result = args.out<T>() + point / points * input.channels * points + point % points;
        for (int64_t c = 0; c < input.channels; ++c)
          result[c * points] = around.read(image + c * input.channel_stride());
      }
    });
  }
};

struct RoiAlign {
  static constexpr double kMostSamples = 4096;  // along one side of a bin

  Image input;
  Shape output;
  float scale;
  int64_t sampling_ratio;
  bool aligned;
  std::optional<DType> counts_dtype;
  Ints offsets;  // if there are no counts

  // One side of a box. Rounding settles how many samples there are and which of them miss the image, so it is
  // worked out in the boxes' own type.
  template <class T>
  struct Side {
    T begin;
    T bin;
    int64_t samples;
    T place(int64_t index, int64_t sample) const {
      return begin + bin * (index + (sample + T{0.5}) / samples);
    }
  };

  template <class T>
  Side<T> side(T low, T high, int64_t bins) const {
    const T shift = aligned ? 0.5 : 0;
    const T begin = low * scale - shift;
    const T length = high * scale - shift - begin;
    const T bin = (aligned ? length : std::max<T>(length, 1)) / static_cast<T>(bins);
    const double samples = sampling_ratio > 0 ? static_cast<double>(sampling_ratio) : std::ceil(bin);
    if (!(samples <= kMostSamples)) fail("a box from {} to {} takes too many samples", low, high);
    return {begin, bin, static_cast<int64_t>(std::max(samples, 0.0))};
  }

  template <class T>
  void pool_box(const T* image, const T* box, T* result) const {
    const Side<T> rows = side(box[1], box[3], output[2]);
    const Side<T> columns = side(box[0], box[2], output[3]);
    const int64_t bins = output[2] * output[3];
    const int64_t samples = rows.samples * columns.samples;
    // A box with no area has no samples, and their mean is NaN, as in Paddle's CPU kernel.
    std::fill_n(result, input.channels * bins, samples == 0 ? std::numeric_limits<T>::quiet_NaN() : T{0});
    for (int64_t bin = 0; bin < bins; ++bin) {
      for (int64_t sample = 0; sample < samples; ++sample) {
        const double y = rows.place(bin / output[3], sample / columns.samples);
        const double x = columns.place(bin % output[3], sample % columns.samples);
        if (y < -1 || y > input.height || x < -1 || x > input.width) continue;
        const Neighbours around(input, std::min(std::max(y, 0.0), input.height - 1.0),
                                std::min(std::max(x, 0.0), input.width - 1.0));
        for (int64_t c = 0; c < input.channels; ++c)
          result[c * bins + bin] += around.read(image + c * input.channel_stride()) / static_cast<T>(samples);
      }
    }
  }

  template <class T>
  void run(const KernelArgs& args) const {
    auto* counts = static_cast<int64_t*>(args.workspace);
    if (counts_dtype) convert_elements(args.operands[2], *counts_dtype, counts, DType::I64, input.batch);
    int64_t first = 0;
    for (int64_t image = 0; image < input.batch; ++image) {
      const int64_t count = counts_dtype ? counts[image] : offsets[image + 1] - offsets[image];
      if (count < 0 || count > output[0] - first)
        fail("boxes_num does not add up to the {} boxes", output[0]);
      args.pool.run(count, [&](int64_t index, int) {
        pool_box(args.in<T>(0) + image * input.batch_stride(), args.in<T>(1) + 4 * (first + index),
                 args.out<T>() + (first + index) * output[1] * output[2] * output[3]);
      });
      first += count;
    }
    if (first != output[0]) fail("boxes_num adds up to {}, but there are {} boxes", first, output[0]);
  }
};

template <class Sampler>
std::optional<Kernel> bind_floats(const Signature& op, const Sampler& sampler, size_t workspace) {
  const DType dtype = op.result().dtype;
  if (dtype == DType::F32)
    return Kernel{[sampler](const KernelArgs& args) { sampler.template run<float>(args); }, workspace};
  if (dtype == DType::F64)
    return Kernel{[sampler](const KernelArgs& args) { sampler.template run<double>(args); }, workspace};
  return std::nullopt;
}

std::optional<Kernel> bind_grid_sample(const Signature& op, int /*threads*/) {
  const std::string& padding = op.attrs.string("padding_mode");
  const GridSample sampler{.input = image_operand(op),
                           .points = op.result().shape[2] * op.result().shape[3],
                           .nearest = op.attrs.string("mode") == "nearest",
                           .align_corners = op.attrs.flag("align_corners"),
                           .reflects = padding == "reflection",
                           .clamps = padding != "zeros"};
  return bind_floats(op, sampler, 0);
}

std::optional<Kernel> bind_roi_align(const Signature& op, int /*threads*/) {
  RoiAlign sampler{.input = image_operand(op),
                   .output = op.result().shape,
                   .scale = static_cast<float>(op.attrs.number("spatial_scale")),
                   .sampling_ratio = op.attrs.integer("sampling_ratio"),
                   .aligned = op.attrs.flag("aligned")};
  if (op.has(2)) {
    sampler.counts_dtype = op.operand(2).dtype;
  } else {
    const Lod& lod = op.operand(1).lod;
    if (lod.empty() || lod.back().size() != sampler.input.batch + 1)
      fail("without boxes_num, the boxes need sequence offsets with a sequence for each image");
    sampler.offsets = lod.back();
  }
  return bind_floats(op, sampler, sampler.input.batch * sizeof(int64_t));
}

}  // namespace

void add_sampling_kernels(KernelLibrary& library) {
  library.add("grid_sample", bind_grid_sample);
  library.add("roi_align", bind_roi_align);
}

}  // namespace pirogue::cpu
