#include "kernels/cpu/tuned/convolution.h"

#include <algorithm>

namespace pirogue::cpu::tuned {
namespace {

// With one tap and no stride, every pixel of the batch is one row of a plain product.
ConvolutionShape flattened_if_pointwise(ConvolutionShape shape) {
  const auto pointwise = [](const WindowAxis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.padding == 0 && axis.input == axis.output;
  };
  if (!pointwise(shape.down) || !pointwise(shape.across)) return shape;
  const int64_t pixels = shape.batch * shape.down.input * shape.across.input;
  shape.batch = 1;
  shape.down = {};
  shape.across = {.input = pixels, .output = pixels};
  return shape;
}

// Copies the given columns of a padded row; `row` is null above and below the image.
void copy_padded(const float* row, const WindowAxis& across, int64_t channels, Range columns, float* to) {
  const int64_t begin = row ? std::clamp(across.padding, columns.begin, columns.end) : columns.end;
  const int64_t end = std::clamp(across.padding + across.input, begin, columns.end);
  std::fill(to + columns.begin * channels, to + begin * channels, 0.F);
  if (begin < end) {
    std::copy_n(row + (begin - across.padding) * channels, (end - begin) * channels, to + begin * channels);
  }
  std::fill(to + end * channels, to + columns.end * channels, 0.F);
}

// `row` describes all of its pixels as if the padding were there.
void convolve_depthwise_row(const VectorKernels& kernels, const WindowAxis& across, const DepthwiseRun& row) {
  if ((across.taps == 3 || across.taps == 5) && across.stride <= 2 && across.dilation == 1 &&
      across.padding < across.taps) {
    return kernels.depthwise_row(row, {across.padding, across.padding + across.input});
  }
  // The windows of the outputs before this one do not pass the right edge.
  const int64_t slack = across.input + across.padding - across.reach(1);
  const int64_t whole_end = slack < 0 ? 0 : std::min(across.output, slack / across.stride + 1);
  DepthwiseRun run = row;
  for (int64_t x = 0; x < across.output; x += run.pixels) {
    const Range taps = across.taps_inside(x);
    run.pixels = taps.size() == across.taps ? whole_end - x : 1;
    run.taps_across = taps.size();
    run.input = row.input + x * row.pixel_step + taps.begin * row.across_step;
    run.weights = row.weights + taps.begin * row.channels;
    run.epilogue = row.epilogue.at(x * row.channels, 0);
    run.output = row.output + x * row.channels;
    kernels.depthwise(run);
  }
}

}  // namespace

Convolution::Convolution(const VectorKernels& kernels, const ConvolutionShape& shape)
    : kernels_(kernels),
      shape_(flattened_if_pointwise(shape)),
      pads_(shape_.down.leaves_image() || shape_.across.leaves_image()) {
  const WindowAxis& down = shape_.down;
  const WindowAxis& across = shape_.across;
  const int64_t channels = shape_.input_channels;
  row_floats_ = (pads_ ? across.reach(across.output) : across.input) * channels;
  // The taps of a window's row lie end to end unless a dilation or other groups come between them.
  const int64_t joined_taps = across.dilation == 1 && shape_.groups == 1 ? across.taps : 1;
  segment_depth_ = joined_taps * channels / shape_.groups;
  for (int64_t y = 0; y < down.taps; ++y) {
    for (int64_t x = 0; x < across.taps; x += joined_taps) {
      segments_.push_back(y * down.dilation * row_floats_ + x * across.dilation * channels);
    }
  }
  if (pads_ && across.output > 0 && down.output > 0) {
    const int64_t output_rows = std::min(down.output, divide_up(BlockGrid::kMostRows, across.output) + 1);
    scratch_floats_ = round_up(down.reach(output_rows) * row_floats_, kPanelColumns);
  }
}

// Points `rows` at the first tap of each pixel, in the image or in a padded copy that it makes in `band`.
void Convolution::locate_rows(const float* image, Range pixels, float* band, const float** rows) const {
  const WindowAxis& down = shape_.down;
  const WindowAxis& across = shape_.across;
  const int64_t channels = shape_.input_channels;
  const int64_t top = pixels.begin / across.output;
  int64_t copied_rows = 0;  // of the band, over its whole width
  for (int64_t y = top; y * across.output < pixels.end; ++y) {
    const Range xs{std::max<int64_t>(pixels.begin - y * across.output, 0),
                   std::min(pixels.end - y * across.output, across.output)};
    const int64_t band_row = (y - top) * down.stride;
    for (int64_t tap = 0; pads_ && tap < down.taps; ++tap) {
      if (band_row + tap * down.dilation < copied_rows) continue;
      const int64_t source = down.position(y, tap);
      const bool inside = source >= 0 && source < down.input;
      copy_padded(inside ? image + source * across.input * channels : nullptr, across, channels,
                  {xs.begin * across.stride, across.reach(xs.end)},
                  band + (band_row + tap * down.dilation) * row_floats_);
    }
    if (xs.size() == across.output && down.dilation == 1) copied_rows = band_row + down.taps;
    const float* start = pads_ ? band + band_row * row_floats_
                               : image + down.position(y, 0) * row_floats_ - across.padding * channels;
    for (int64_t x = xs.begin; x < xs.end; ++x) *rows++ = start + x * across.stride * channels;
  }
}

void Convolution::run(ThreadPool& pool, const float* input, const float* filters, const Epilogue& epilogue,
                      float* output, float* scratch) const {
  const int64_t pixels = shape_.down.output * shape_.across.output;
  const int64_t inputs = shape_.input_channels / shape_.groups;
  const int64_t outputs = shape_.output_channels / shape_.groups;
  const int64_t depth = segment_depth_ * static_cast<int64_t>(segments_.size());
  const int64_t image_floats = shape_.down.input * shape_.across.input * shape_.input_channels;
  // A large batch keeps the threads busy without cutting up each image.
  const int threads = shape_.batch >= 4 * pool.size() ? 1 : pool.size();
  const BlockGrid grid(kernels_, pixels, outputs, depth * shape_.groups, threads);
  pool.run(shape_.batch * grid.size(), [&](int64_t task, int thread) {
    const int64_t image = task / grid.size();
    const Range part = grid.rows(task % grid.size());
    const float* rows[BlockGrid::kMostRows];
    locate_rows(input + image * image_floats, part, scratch + thread * scratch_floats_, rows);
    for (int64_t group = 0; group < shape_.groups; ++group) {
      const PackedMatrix packed{filters + group * packed_floats(depth, outputs), depth, outputs};
      const int64_t offset = (image * pixels + part.begin) * shape_.output_channels + group * outputs;
      multiply_block(kernels_, {rows, part.size(), segments_, segment_depth_}, packed,
                     grid.columns(task % grid.size()), epilogue.at(offset, group * outputs), output + offset,
                     shape_.output_channels);
      for (int64_t row = 0; group + 1 < shape_.groups && row < part.size(); ++row) rows[row] += inputs;
    }
  });
}

void depthwise_convolution(const VectorKernels& kernels, ThreadPool& pool, const ConvolutionShape& shape,
                           const float* input, const float* filters, const Epilogue& epilogue,
                           float* output) {
  const WindowAxis& down = shape.down;
  const WindowAxis& across = shape.across;
  const int64_t channels = shape.input_channels;
  const int64_t row_floats = across.output * channels;
  if (row_floats == 0) return;
  const auto convolve_row = [&](int64_t row) {
    const Range ys = down.taps_inside(row % down.output);
    const int64_t input_row = row / down.output * down.input + down.position(row % down.output, ys.begin);
    const DepthwiseRun run{.input = input + (input_row * across.input - across.padding) * channels,
                           .weights = filters + ys.begin * across.taps * channels,
                           .pixels = across.output,
                           .channels = channels,
                           .taps_down = ys.size(),
                           .taps_across = across.taps,
                           .pixel_step = across.stride * channels,
                           .down_step = down.dilation * across.input * channels,
                           .across_step = across.dilation * channels,
                           .weight_row_stride = across.taps * channels,
                           .epilogue = epilogue.first_pass().at(row * row_floats, 0),
                           .output = output + row * row_floats};
    convolve_depthwise_row(kernels, across, run);
    if (epilogue.needs_second_pass()) {
      kernels.activate(run.output, run.output, across.output, channels, channels, epilogue);
    }
  };
  pool.run_ranges(shape.batch * down.output, divide_up(4096, row_floats), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) convolve_row(row);
  });
}

}  // namespace pirogue::cpu::tuned
