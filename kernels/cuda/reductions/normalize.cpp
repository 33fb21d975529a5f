#include "kernels/cuda/reductions/normalize.h"

#include "ir/ops/normalize.h"
#include "ir/ops/support.h"
#include "kernels/cuda/binding.h"
#include "kernels/cuda/reductions/group_norm.h"

namespace pirogue::cuda {
namespace {

Lines lines_of(const AxisView& view) { return {view.outer, view.length, view.inner}; }

std::optional<Kernel> bind_softmax(const Signature& op, Context& /*context*/) {
  const Lines lines = lines_of(AxisView(op.operand(0).shape, op.attrs.integer("axis")));
  const bool logarithm = op.def->name == "log_softmax";
  return for_element_type<float, double, F16, BF16>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[=](const KernelArgs& args) {
      launch_softmax(lines, logarithm, args.in<T>(0), args.out<T>(), args.stream);
    }};
  });
}

std::optional<Kernel> bind_layer_norm(const Signature& op, Context& /*context*/) {
  if (!has_one_dtype(op, 3)) return std::nullopt;
  const Lines lines = lines_of(normalized_rows(op));
  return for_element_type<float, double, F16, BF16>(op.result().dtype, [&]<class T>(T) {
    return Kernel{
        [lines, epsilon = static_cast<Wide<T>>(op.attrs.number("epsilon"))](const KernelArgs& args) {
          launch_layer_norm<T>(lines,
                               {args.in<T>(0), args.in<T>(1), args.in<T>(2), args.out<T>(),
                                args.out<Wide<T>>(1), args.out<Wide<T>>(2), epsilon},
                               args.stream);
        }};
  });
}

std::optional<Kernel> bind_batch_norm(const Signature& op, Context& /*context*/) {
  if (!uses_stored_statistics(op) || !has_one_dtype(op, 5)) return std::nullopt;
  const Lines lines = lines_of(AxisView(op.operand(0).shape, channel_dim_of(op)));
  return for_element_type<float, double, F16, BF16>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[lines,
                   epsilon = static_cast<Wide<T>>(op.attrs.number("epsilon"))](const KernelArgs& args) {
      launch_batch_norm<T>(
          lines,
          {args.in<T>(0), args.in<T>(1), args.in<T>(2), args.in<T>(3), args.in<T>(4), args.out<T>(), epsilon},
          args.stream);
    }};
  });
}

std::optional<Kernel> bind_group_norm(const Signature& op, Context& /*context*/) {
  if (!is_channels_last_group_norm(op)) return std::nullopt;
  const Type& x = op.operand(0);
  const GroupNorm norm{x.shape[0], x.size() / x.shape[0] / x.shape.back(), x.shape.back(),
                       op.attrs.integer("groups"), op.attrs.number("epsilon")};
  return for_element_type<float, F16, BF16>(x.dtype, [&]<class T>(T) {
    const auto enqueue = [norm](const KernelArgs& args) {
      launch_group_norm(norm, args.in<T>(0), args.in<float>(1), args.in<float>(2), args.out<T>(),
                        args.workspace, args.stream);
    };
    return Kernel{enqueue, norm.workspace_bytes()};
  });
}

}  // namespace

void add_normalize_kernels(KernelLibrary& library) {
  library.add("softmax", bind_softmax);
  library.add("log_softmax", bind_softmax);
  library.add("layer_norm", bind_layer_norm);
  library.add("group_norm", bind_group_norm);
  library.add("batch_norm", bind_batch_norm);
}

}  // namespace pirogue::cuda
