// The kernels that read an image between its pixels.

#include "kernels/common/sampling.h"

#include "kernels/cpu/aligned_boxes.h"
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
void align_box(const RoiAlign& align, const T* image, const BoxSides<T>& box, T* result) {
  const int64_t bins = align.bins_down * align.bins_across;
  std::fill_n(result, align.channels * bins, RoiAlign::empty_bin<T>(box.samples()));
  for (int64_t bin = 0; bin < bins; ++bin) {
    align.for_each_sample(box.rows, box.columns, bin, [&](const Neighbours& around) {
      for (int64_t c = 0; c < align.channels; ++c)
        result[c * bins + bin] +=
            around.read(image + c * align.height * align.width) / static_cast<T>(box.samples());
    });
  }
}

std::optional<Kernel> bind_roi_align(const Signature& op, int /*threads*/) {
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[align = RoiAlign(op), boxes = BoxesByImage(op)](const KernelArgs& args) {
      boxes.for_each_image(args, [&](int64_t image, int64_t first, int64_t count) {
        args.pool.run(count, [&](int64_t index, int) {
          align_box(align, args.in<T>(0) + image * align.channels * align.height * align.width,
                    BoxSides(align, args.in<T>(1) + 4 * (first + index)),
                    args.out<T>() + (first + index) * align.channels * align.bins_down * align.bins_across);
        });
      });
    }};
  });
}

}  // namespace

void add_sampling_kernels(KernelLibrary& library) {
  library.add("grid_sample", bind_grid_sample);
  library.add("roi_align", bind_roi_align);
}

}  // namespace pirogue::cpu
