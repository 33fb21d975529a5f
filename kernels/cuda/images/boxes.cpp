#include "kernels/cuda/images/boxes.h"

#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

std::optional<Kernel> bind_box_coder(const Signature& op, Context& /*context*/) {
  if (op.result().dtype != DType::F64) return std::nullopt;
  return Kernel{[coder = BoxCoder(op)](const KernelArgs& args) {
    launch_box_coder(coder, args.in<double>(0), args.in<double>(1), args.in<double>(2), args.out<double>(),
                     args.stream);
  }};
}

std::optional<Kernel> bind_yolo_box(const Signature& op, Context& context) {
  if (op.result().dtype != DType::F64 || op.operand(1).dtype != DType::I64) return std::nullopt;
  return Kernel{[head = YoloHead(op),
                 anchors = context.upload(op.attrs.ints("anchors"))](const KernelArgs& args) {
    launch_yolo_box(
        head,
        {args.in<double>(0), args.in<int64_t>(1), anchors.get(), args.out<double>(0), args.out<double>(1)},
        args.stream);
  }};
}

}  // namespace

void add_boxes_kernels(KernelLibrary& library) {
  library.add("box_coder", bind_box_coder);
  library.add("yolo_box", bind_yolo_box);
}

}  // namespace pirogue::cuda
