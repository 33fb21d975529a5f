// The kernels that read an image between its pixels.

#include "kernels/common/sampling.h"

#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

std::optional<Kernel> bind_grid_sample(const Signature& op, int /*threads*/) {
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[grid = GridSample(op)](const KernelArgs& args) {
      args.pool.run_ranges(grid.images * grid.points, 256, [&](int64_t begin, int64_t end) {
        for (int64_t point = begin; point < end; ++point)
          grid.sample(args.in<T>(0), args.in<T>(1), args.out<T>(), point, 0, 1);
      });
    }};
  });
}

template <class T>
struct BoxPooling {
  RoiAlign align;
  std::optional<DType> counts_dtype;
  Ints offsets;  // if there are no counts

  RoiAlign::Side<T> side(T low, T high, int64_t bins) const {
    const RoiAlign::Side<T> found = align.side(low, high, bins);
    if (found.samples < 0) fail("a box from {} to {} is not finite, or takes too many samples", low, high);
    return found;
  }

  void pool_box(const T* image, const T* box, T* result) const {
    const RoiAlign::Side<T> rows = side(box[1], box[3], align.bins_down);
    const RoiAlign::Side<T> columns = side(box[0], box[2], align.bins_across);
    const int64_t bins = align.bins_down * align.bins_across;
    const int64_t samples = rows.samples * columns.samples;
    std::fill_n(result, align.channels * bins, RoiAlign::empty_bin<T>(samples));
    for (int64_t bin = 0; bin < bins; ++bin) {
      align.for_each_sample(rows, columns, bin, [&](const Neighbours& around) {
        for (int64_t c = 0; c < align.channels; ++c)
          result[c * bins + bin] +=
              around.read(image + c * align.height * align.width) / static_cast<T>(samples);
      });
    }
  }

  void operator()(const KernelArgs& args) const {
    auto* counts = static_cast<int64_t*>(args.workspace);
    if (counts_dtype) convert_elements(args.operands[2], *counts_dtype, counts, DType::I64, align.images);
    int64_t first = 0;
    for (int64_t image = 0; image < align.images; ++image) {
      const int64_t count = counts_dtype ? counts[image] : offsets[image + 1] - offsets[image];
      if (count < 0 || count > align.boxes - first)
        fail("boxes_num does not add up to the {} boxes", align.boxes);
      args.pool.run(count, [&](int64_t index, int) {
        pool_box(args.in<T>(0) + image * align.channels * align.height * align.width,
                 args.in<T>(1) + 4 * (first + index),
                 args.out<T>() + (first + index) * align.channels * align.bins_down * align.bins_across);
      });
      first += count;
    }
    if (first != align.boxes) fail("boxes_num adds up to {}, but there are {} boxes", first, align.boxes);
  }
};

std::optional<Kernel> bind_roi_align(const Signature& op, int /*threads*/) {
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    const BoxPooling<T> pooling{RoiAlign(op), op.has(2) ? std::optional(op.operand(2).dtype) : std::nullopt,
                                RoiAlign::offsets_of_boxes(op)};
    return Kernel{pooling, pooling.align.images * sizeof(int64_t)};
  });
}

}  // namespace

void add_sampling_kernels(KernelLibrary& library) {
  library.add("grid_sample", bind_grid_sample);
  library.add("roi_align", bind_roi_align);
}

}  // namespace pirogue::cpu
