#include "kernels/cuda/images/interpolate.h"

#include "ir/ops/sliding.h"
#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

// A Resize, and the tables that it points to.
class ResizeTables {
 public:
  ResizeTables(const Signature& op, Context& context) {
    const Image input = image_operand(op);
    Image output = input;
    output.height = op.result().shape[input.spatial_dim(0)];
    output.width = op.result().shape[input.spatial_dim(1)];
    const auto upload = [&](int index, int64_t stride) {
      InterpolationAxis axis = interpolation_axis(op, index);
      for (int64_t& source : axis.sources) source *= stride;
      sources_[index] = context.upload(axis.sources);
      weights_[index] = context.upload(axis.weights);
      return ResizeAxis{axis.taps, sources_[index].get(), weights_[index].get()};
    };
    resize = {ImageLayout(input), ImageLayout(output), upload(0, input.width * input.pixel_stride()),
              upload(1, input.pixel_stride())};
  }

  Resize resize;

 private:
  std::shared_ptr<int64_t> sources_[2];
  std::shared_ptr<float> weights_[2];
};

Kernel bind_nearest(const Signature& op, Context& context) {
  const size_t bytes = byte_size(op.result().dtype);
  return {[tables = ResizeTables(op, context), bytes](const KernelArgs& args) {
    launch_nearest(tables.resize, args.operands[0], args.results[0], bytes, args.stream);
  }};
}

std::optional<Kernel> bind_blending(const Signature& op, Context& context) {
  return for_element_type<F16, BF16, float, double>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[tables = ResizeTables(op, context)](const KernelArgs& args) {
      launch_blend(tables.resize, args.in<T>(0), args.out<T>(), args.stream);
    }};
  });
}

}  // namespace

void add_interpolate_kernels(KernelLibrary& library) {
  for (const char* name : {"nearest_interp", "legacy_nearest_interp"}) library.add(name, bind_nearest);
  for (const char* name : {"bilinear_interp", "legacy_bilinear_interp", "bicubic_interp"})
    library.add(name, bind_blending);
}

}  // namespace pirogue::cuda
