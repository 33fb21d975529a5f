// Binds the ops that enlarge images or read between their pixels, and YOLO's head.

#include <array>
#include <utility>

#include "kernels/common/boxes.h"
#include "kernels/common/sampling.h"
#include "kernels/cpu/aligned_boxes.h"
#include "kernels/cpu/tuned/binding.h"
#include "kernels/cpu/tuned/deformable.h"
#include "kernels/cpu/tuned/resize.h"
#include "kernels/cpu/tuned/streaming.h"

namespace pirogue::cpu::tuned {
namespace {

// A plane of NCHW is an image of one channel.
std::optional<Kernel> bind_resize(const Signature& op, int threads) {
  if (!all_filled_f32(op)) return std::nullopt;
  const Image image = image_operand(op);
  const auto axis = [&](int index) {
    InterpolationAxis taps = interpolation_axis(op, index);
    return Resize::Axis{taps.taps, std::move(taps.sources), std::move(taps.weights)};
  };
  const Resize resize{image.batch * image.channels / image.pixel_stride(),
                      image.height,
                      image.width,
                      image.pixel_stride(),
                      axis(0),
                      axis(1)};
  auto run = [&kernels = best_vector_kernels(), resize](const KernelArgs& args) {
    resize.run(kernels, args.pool, args.in<float>(0), args.out<float>(), scratch_of(args));
  };
  return Kernel{std::move(run), scratch_bytes(threads, resize.scratch_floats_per_thread())};
}

std::optional<Kernel> bind_deformable(const Signature& op, int threads) {
  if (!all_filled_f32(op)) return std::nullopt;
  const DeformableConvolution conv(deformable_conv_geometry(op), op.attrs.integer("deformable_groups"),
                                   threads);
  auto run = [conv, has_mask = op.has(3)](const KernelArgs& args) {
    conv.run(args.pool, args.in<float>(0), args.in<float>(1), has_mask ? args.in<float>(3) : nullptr,
             args.in<float>(2), args.out<float>(), scratch_of(args));
  };
  return Kernel{std::move(run), scratch_bytes(1, conv.scratch_floats())};
}

// Most points lie among four pixels. The others go the plain way.
std::optional<Kernel> bind_bilinear_grid(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op) || GridSample(op).nearest) return std::nullopt;
  return Kernel{[shared = GridSample(op)](const KernelArgs& args) {
    args.pool.run_ranges(shared.images * shared.points, 256, [&](int64_t begin, int64_t end) {
      const GridSample grid = shared;  // a copy that the stores cannot alias
      const float *x = args.in<float>(0), *places = args.in<float>(1);
      const int64_t plane = grid.height * grid.width;
      for (int64_t point = begin, image = begin / grid.points; point < end; ++point) {
        if (point == (image + 1) * grid.points) ++image;
        const double row = grid.place(places[2 * point + 1], grid.height),
                     column = grid.place(places[2 * point], grid.width);
        if (row > 0 && row < grid.height - 1 && column > 0 && column < grid.width - 1) {
          const auto top = static_cast<int64_t>(row), left = static_cast<int64_t>(column);
          const double down = row - top, across = column - left;
          const double weights[] = {(1 - down) * (1 - across), (1 - down) * across, down * (1 - across),
                                    down * across};
          // A pixel with no weight is not read, since it may be infinite.
          if (weights[3] != 0) {
            const float* pixel = x + image * grid.channels * plane + top * grid.width + left;
            float* result = args.out<float>() + image * (grid.channels - 1) * grid.points + point;
            for (int64_t c = 0; c < grid.channels; ++c, pixel += plane)
              result[c * grid.points] =
                  static_cast<float>(weights[0] * pixel[0] + weights[1] * pixel[1] +
                                     weights[2] * pixel[grid.width] + weights[3] * pixel[grid.width + 1]);
            continue;
          }
        }
        grid.sample(x, places, args.out<float>(), point, 0, 1);
      }
    });
  }};
}

// The taps that reach an output of a transposed convolution are a stride apart, and read inputs going back.
struct ReachingTaps {
  ReachingTaps(const SlidingAxis& axis, int64_t output) {
    const int64_t place = output + axis.pad_before;
    if (place < 0) return;
    input = std::min(place / axis.stride, axis.input - 1);
    first = place - input * axis.stride;
    count = first < axis.kernel ? std::min(divide_up(axis.kernel - first, axis.stride), input + 1) : 0;
  }

  int64_t input = 0;
  int64_t first = 0;
  int64_t count = 0;
};

std::optional<Kernel> bind_depthwise_transposed(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op) || !is_channels_last(op)) return std::nullopt;
  const ConvGeometry conv = conv_transpose_geometry(op);
  const SlidingAxis down = conv.axes[0], across = conv.axes[1];
  const int64_t channels = conv.groups, phase_taps = divide_up(across.kernel, across.stride),
                phases = std::min(across.stride, across.kernel);
  if (conv.input.channels != channels || conv.output.channels != channels || down.dilation != 1 ||
      across.dilation != 1)
    return std::nullopt;
  // A row of weights is stored phase by phase, so that those which one output meets are neighbours.
  const int64_t weight_row = phases * phase_taps * channels;
  const auto place_of = [=](int64_t y, int64_t x) {
    return y * weight_row + (x % across.stride * phase_taps + x / across.stride) * channels;
  };
  auto run = [=, &kernels = best_vector_kernels()](const KernelArgs& args) {
    float* weights = scratch_of(args);
    for (int64_t tap = 0; tap < down.kernel * across.kernel; ++tap)
      kernels.transpose(args.in<float>(1) + tap, down.kernel * across.kernel, channels, 1,
                        weights + place_of(tap / across.kernel, tap % across.kernel), 0);
    args.pool.run_ranges(conv.input.batch * down.output, 4, [&](int64_t row, int64_t end) {
      for (; row < end; ++row) {
        const ReachingTaps ys(down, row % down.output);
        DepthwiseRun pixel{.pixels = 1,
                           .channels = channels,
                           .taps_down = ys.count,
                           .down_step = -across.input * channels,
                           .across_step = -channels,
                           .weight_row_stride = down.stride * weight_row};
        for (int64_t x = 0; x < across.output; ++x) {
          const ReachingTaps xs(across, x);
          pixel.input = args.in<float>(0) +
                        ((row / down.output * down.input + ys.input) * across.input + xs.input) * channels;
          pixel.weights = weights + (xs.count > 0 && ys.count > 0 ? place_of(ys.first, xs.first) : 0);
          pixel.taps_across = xs.count;
          pixel.output = args.out<float>() + (row * across.output + x) * channels;
          kernels.depthwise(pixel);
        }
      }
    });
  };
  return Kernel{std::move(run), scratch_bytes(1, down.kernel * weight_row)};
}

// Adds up a bin's samples, a vector of channels at a time. `image` has its channels last.
void sum_bin(const RoiAlign& align, const float* image, const BoxSides<float>& box, int64_t bin, float* sums,
             float* spare) {
  const VectorKernels& kernels = best_vector_kernels();
  std::array<WeightedRow, 64> rows{};
  size_t listed = 0;
  bool is_first = true;
  const auto flush = [&] {
    kernels.weigh_listed_rows(image, std::span(rows).first(std::exchange(listed, 0)), align.channels,
                              is_first ? sums : spare);
    if (!std::exchange(is_first, false))
      kernels.binary(BinaryOp::kAdd, {sums}, {spare}, 1, align.channels, sums);
  };
  align.for_each_sample(box.rows, box.columns, bin, [&](const Neighbours& around) {
    if (listed + 4 > rows.size()) flush();
    around.for_each([&](int64_t pixel, double weight) {
      rows[listed++] = {pixel * align.channels,
                        static_cast<float>(weight / static_cast<double>(box.samples()))};
    });
  });
  box.samples() > 0 ? flush() : void(std::fill_n(sums, align.channels, RoiAlign::empty_bin<float>(0)));
}

std::optional<Kernel> bind_roi_align(const Signature& op, int threads) {
  if (!all_filled_f32(op, 2)) return std::nullopt;
  const RoiAlign align(op);
  const int64_t bins = align.bins_down * align.bins_across, pixels = align.height * align.width,
                channels = align.channels;
  // Turning the image must pay.
  if (align.boxes * bins * 16 < align.images * pixels) return std::nullopt;
  auto run = [=, boxes = BoxesByImage(op), &kernels = best_vector_kernels()](const KernelArgs& args) {
    boxes.for_each_image(args, [&](int64_t image, int64_t first, int64_t count) {
      transpose(kernels, args.pool, args.in<float>(0) + image * channels * pixels, 1, channels, pixels,
                scratch_of(args));
      args.pool.run(count, [&](int64_t index, int thread) {
        const BoxSides box(align, args.in<float>(1) + 4 * (first + index));
        float* sums = scratch_of(args) + (pixels + thread * (bins + 1)) * channels;
        for (int64_t bin = 0; bin < bins; ++bin)
          sum_bin(align, scratch_of(args), box, bin, sums + bin * channels, sums + bins * channels);
        kernels.transpose(sums, channels, bins, channels,
                          args.out<float>() + (first + index) * channels * bins, bins);
      });
    });
  };
  return Kernel{std::move(run), scratch_bytes(1, (pixels + threads * (bins + 1)) * channels)};
}

std::optional<Kernel> bind_yolo_box(const Signature& op, int /*threads*/) {
  constexpr int64_t kBoxesAtOnce = 32;
  if (!all_filled_f32(op, 1) || op.operand(1).dtype != DType::I32) return std::nullopt;
  const int64_t plane = op.operand(0).shape[2] * op.operand(0).shape[3], classes = op.result(1).shape[2];
  return Kernel{[=, head = YoloHead(op), anchors = op.attrs.ints("anchors"),
                 &kernels = best_vector_kernels()](const KernelArgs& args) {
    args.pool.run_ranges(head.boxes(), 256, [&](int64_t first, int64_t end) {
      for (int64_t count = 0; first < end; first += count) {
        count = std::min({kBoxesAtOnce, end - first, plane - first % plane});
        float* scores = args.out<float>(1) + first * classes;
        kernels.transpose(args.in<float>(0) + head.first_label(first), plane, classes, count, scores,
                          classes);
        for (int64_t box = first; box < first + count; ++box, scores += classes) {
          const double confidence =
              head.decode_box(args.in<float>(0), args.in<int32_t>(1), anchors.data(), box, args.out<float>());
          if (confidence < 0) {
            std::fill_n(scores, classes, 0.F);
            continue;
          }
          kernels.activate(scores, scores, 1, classes, classes, {.activation = {Activation::Kind::kSigmoid}});
          kernels.scale(scores, static_cast<float>(confidence), 0, classes, scores);
        }
      }
    });
  }};
}

}  // namespace

void add_sampling_kernels(KernelLibrary& library) {
  for (const char* name : {"nearest_interp", "legacy_nearest_interp", "bilinear_interp",
                           "legacy_bilinear_interp", "bicubic_interp"})
    library.add(name, bind_resize);
  for (const char* name : {"conv2d_transpose", "depthwise_conv2d_transpose"})
    library.add(name, bind_depthwise_transposed);
  library.add("deformable_conv", bind_deformable);
  library.add("grid_sample", bind_bilinear_grid);
  library.add("roi_align", bind_roi_align);
  library.add("yolo_box", bind_yolo_box);
}

}  // namespace pirogue::cpu::tuned
