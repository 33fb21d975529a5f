#include "kernels/common/boxes.h"

#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

std::optional<Kernel> bind_box_coder(const Signature& op, int /*threads*/) {
  if (op.result().dtype != DType::F64) return std::nullopt;
  return Kernel{[coder = BoxCoder(op)](const KernelArgs& args) {
    for (int64_t box = 0; box < coder.boxes(); ++box)
      coder.code(args.in<double>(0), args.in<double>(1), args.in<double>(2), args.out<double>(), box);
  }};
}

std::optional<Kernel> bind_yolo_box(const Signature& op, int /*threads*/) {
  if (op.result().dtype != DType::F64 || op.operand(1).dtype != DType::I64) return std::nullopt;
  return Kernel{[head = YoloHead(op), anchors = op.attrs.ints("anchors")](const KernelArgs& args) {
    const YoloHead::Tensors tensors{args.in<double>(0), args.in<int64_t>(1), anchors.data(),
                                    args.out<double>(0), args.out<double>(1)};
    args.pool.run_ranges(head.boxes(), 256, [&](int64_t begin, int64_t end) {
      for (int64_t box = begin; box < end; ++box) head.decode(tensors, box);
    });
  }};
}

}  // namespace

void add_boxes_kernels(KernelLibrary& library) {
  library.add("box_coder", bind_box_coder);
  library.add("yolo_box", bind_yolo_box);
}

}  // namespace pirogue::cpu
