#include "kernels/cuda/images/sampling.h"

#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

std::optional<Kernel> bind_grid_sample(const Signature& op, Context& /*context*/) {
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[sampler = GridSample(op)](const KernelArgs& args) {
      launch_grid_sample(sampler, args.in<T>(0), args.in<T>(1), args.out<T>(), args.stream);
    }};
  });
}

std::optional<Kernel> bind_roi_align(const Signature& op, Context& context) {
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    const RoiAlign align(op);
    auto enqueue = [align, known = context.upload(RoiAlign::offsets_of_boxes(op)),
                    wide = has_wide_indices(op, 2)](const KernelArgs& args) {
      int64_t* offsets = known ? known.get() : static_cast<int64_t*>(args.workspace);
      if (!known) launch_box_offsets(align, {args.operands[2], wide}, offsets, args.fault, args.stream);
      launch_roi_align(align, args.in<T>(0), args.in<T>(1), offsets, args.out<T>(), args.fault, args.stream);
    };
    return Kernel{
        std::move(enqueue),
        (align.images + 1) * sizeof(int64_t),
        {"boxes_num does not add up to the {0} boxes", "boxes_num adds up to {0}, but there are {1} boxes",
         "box {0} is not finite, or takes too many samples"}};
  });
}

}  // namespace

void add_sampling_kernels(KernelLibrary& library) {
  library.add("grid_sample", bind_grid_sample);
  library.add("roi_align", bind_roi_align);
}

}  // namespace pirogue::cuda
