// Binds the ops that make one pass over their operands. Each binder declines what its loop is not good at.

#include <algorithm>

#include "ir/ops/declare.h"
#include "ir/ops/support.h"
#include "kernels/common/elementwise.h"
#include "kernels/cpu/tuned/binding.h"
#include "kernels/cpu/tuned/streaming.h"

namespace pirogue::cpu::tuned {
namespace {

int64_t count_from(const Shape& shape, int first_dim) {
  return element_count(std::span(shape).subspan(first_dim));
}

std::optional<Kernel> bind_activation(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  const std::optional<FusedActivation> activation = as_activation(*op.def, op.attrs);
  if (!activation) return std::nullopt;
  return Kernel{[&kernels = best_vector_kernels(),
                 epilogue = Epilogue{.activation = activation_from(*activation)},
                 count = op.result().size()](const KernelArgs& args) {
    activate(kernels, args.pool, args.in<float>(0), count, 1, epilogue, args.out<float>());
  }};
}

Kernel binary_kernel(BinaryOp kind, const Shape& a, const Shape& b) {
  return {[&kernels = best_vector_kernels(), binary = BroadcastBinary(kind, a, b)](const KernelArgs& args) {
    binary.run(kernels, args.pool, args.in<float>(0), args.in<float>(1), args.out<float>());
  }};
}

Binder binary_binder(BinaryOp kind) {
  return [kind](const Signature& op, int /*threads*/) -> std::optional<Kernel> {
    if (!all_filled_f32(op)) return std::nullopt;
    return binary_kernel(kind, op.operand(0).shape, op.operand(1).shape);
  };
}

std::optional<Kernel> bind_prelu(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  return binary_kernel(BinaryOp::kPrelu, op.operand(0).shape, broadcast_operand_shapes(op)[1]);
}

std::optional<Kernel> bind_layer_norm(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  const Type& x = op.operand(0);
  const int64_t columns = count_from(x.shape, axis_of(op, "begin_norm_axis"));
  return Kernel{[&kernels = best_vector_kernels(), rows = x.size() / columns, columns, scaled = op.has(1),
                 biased = op.has(2),
                 epsilon = static_cast<float>(op.attrs.number("epsilon"))](const KernelArgs& args) {
    layer_norm(kernels, args.pool, args.in<float>(0), rows, columns, scaled ? args.in<float>(1) : nullptr,
               biased ? args.in<float>(2) : nullptr, epsilon, args.out<float>(0), args.out<float>(1),
               args.out<float>(2));
  }};
}

// Takes many short rows, as when channels are joined. Long ones are copied as fast by the plain kernel.
std::optional<Kernel> bind_concat(const Signature& op, int /*threads*/) {
  constexpr int64_t kMostColumns = 2048;
  if (!all_filled_f32(op)) return std::nullopt;
  const int axis = wrap_axis(op.attrs.integer("axis"), op.result().rank());
  const int64_t columns = count_from(op.result().shape, axis), rows = op.result().size() / columns;
  if (rows == 1 || columns > kMostColumns) return std::nullopt;
  Ints widths;
  for (int i = 0; i < op.operand_count(); ++i) widths.push_back(op.operand(i).size() / rows);
  return Kernel{[&kernels = best_vector_kernels(), widths, rows](const KernelArgs& args) {
    concat(kernels, args.pool, args.operands, widths, rows, args.out<float>());
  }};
}

// Takes the permutations that swap the last two runs of dims, as every change of layout does.
std::optional<Kernel> bind_transpose(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  const Type& x = op.operand(0);
  Ints order;
  for (const int64_t axis : op.attrs.ints("perm")) {
    if (x.shape[wrap_axis(axis, x.rank())] != 1) order.push_back(wrap_axis(axis, x.rank()));
  }
  Ints sorted = order;
  std::sort(sorted.begin(), sorted.end());
  const auto [moved, displaced] = std::mismatch(order.begin(), order.end(), sorted.begin());
  if (moved == order.end()) return std::nullopt;
  const int64_t matrix = count_from(x.shape, static_cast<int>(*displaced));
  const int64_t columns = count_from(x.shape, static_cast<int>(*moved));
  std::rotate(displaced, std::find(displaced, sorted.end(), *moved), sorted.end());
  if (sorted != order) return std::nullopt;
  return Kernel{[&kernels = best_vector_kernels(), batch = x.size() / matrix, rows = matrix / columns,
                 columns](const KernelArgs& args) {
    transpose(kernels, args.pool, args.in<float>(0), batch, rows, columns, args.out<float>());
  }};
}

}  // namespace

void add_streaming_kernels(KernelLibrary& library) {
  for (const OpDef& def : all_ops()) {
    if (def.activation != nullptr) library.add(def.name, bind_activation);
  }
  library.add("add", binary_binder(BinaryOp::kAdd));
  library.add("subtract", binary_binder(BinaryOp::kSubtract));
  library.add("multiply", binary_binder(BinaryOp::kMultiply));
  library.add("divide", binary_binder(BinaryOp::kDivide));
  library.add("prelu", bind_prelu);
  library.add("layer_norm", bind_layer_norm);
  library.add("concat", bind_concat);
  library.add("transpose", bind_transpose);
}

}  // namespace pirogue::cpu::tuned
