#include "kernels/cuda/device.cuh"
#include "kernels/cuda/images/sampling.h"

namespace pirogue::cuda {
namespace {

// A thread for each point and for every `gridDim.y`-th channel.
template <class T>
__global__ void sample_grid(const GridSample sampler, const T* x, const T* grid, T* out) {
  const int64_t point = thread_number();
  if (point < sampler.images * sampler.points) sampler.sample(x, grid, out, point, blockIdx.y, gridDim.y);
}

// A batch has few images, so one thread does.
__global__ void add_up_counts(const RoiAlign align, const Indices counts, int64_t* offsets,
                              const FaultSink fault) {
  int64_t total = offsets[0] = 0;
  for (int64_t image = 0; image < align.images; ++image) {
    const int64_t count = counts[image];
    if (count < 0 || count > align.boxes - total) {
      report(fault, kBadBoxCount, align.boxes);
    } else {
      total += count;
    }
    offsets[image + 1] = total;
  }
  if (total != align.boxes) report(fault, kWrongBoxTotal, total, align.boxes);
}

template <class T>
__global__ void pool_boxes(const RoiAlign align, const T* x, const T* boxes, const int64_t* offsets, T* out,
                           const Divider bins, const Divider channels, const FaultSink fault) {
  const int64_t at = thread_number();
  const auto [line, bin] = bins.divide(at);
  const auto [box, channel] = channels.divide(line);
  if (box >= align.boxes) return;
  int64_t image = 0;
  while (image < align.images && box >= offsets[image + 1]) ++image;
  if (image == align.images) return;
  const RoiAlign::Side<T> rows = align.side(boxes[4 * box + 1], boxes[4 * box + 3], align.bins_down);
  const RoiAlign::Side<T> columns = align.side(boxes[4 * box], boxes[4 * box + 2], align.bins_across);
  if (rows.samples < 0 || columns.samples < 0) return report(fault, kTooManySamples, box);
  const T* plane = x + (image * align.channels + channel) * align.height * align.width;
  const int64_t samples = rows.samples * columns.samples;
  T mean = RoiAlign::empty_bin<T>(samples);
  align.for_each_sample(rows, columns, bin, [&](const Neighbours& around) {
    mean += around.read(plane) / static_cast<T>(samples);
  });
  out[at] = mean;
}

}  // namespace

template <class T>
void launch_grid_sample(const GridSample& sampler, const T* x, const T* grid, T* out, cudaStream_t stream) {
  // Enough channels for a thread to repay finding its point.
  constexpr int64_t kChannelsPerThread = 8, kMostGroups = 1024;
  Grid threads = thread_each(sampler.images * sampler.points);
  threads.blocks_y =
      static_cast<int>(scalar::minimum(divide_up(sampler.channels, kChannelsPerThread), kMostGroups));
  launch(sample_grid<T>, threads, stream, sampler, x, grid, out);
}

void launch_box_offsets(const RoiAlign& align, Indices counts, int64_t* offsets, FaultSink fault,
                        cudaStream_t stream) {
  launch(add_up_counts, {1, 1}, stream, align, counts, offsets, fault);
}

template <class T>
void launch_roi_align(const RoiAlign& align, const T* x, const T* boxes, const int64_t* offsets, T* out,
                      FaultSink fault, cudaStream_t stream) {
  const int64_t bins = align.bins_down * align.bins_across;
  launch(pool_boxes<T>, thread_each(align.boxes * align.channels * bins), stream, align, x, boxes, offsets,
         out, Divider(bins), Divider(align.channels), fault);
}

template void launch_grid_sample(const GridSample&, const float*, const float*, float*, cudaStream_t);
template void launch_grid_sample(const GridSample&, const double*, const double*, double*, cudaStream_t);
template void launch_roi_align(const RoiAlign&, const float*, const float*, const int64_t*, float*, FaultSink,
                               cudaStream_t);
template void launch_roi_align(const RoiAlign&, const double*, const double*, const int64_t*, double*,
                               FaultSink, cudaStream_t);

}  // namespace pirogue::cuda
