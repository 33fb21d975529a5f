// The kernels that only copy or fill. They go by element size.

#include <cstring>

#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/ops/declare.h"
#include "kernels/common/box_moves.h"
#include "kernels/cpu/box_copy.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

Kernel bind_copying_op(const Signature& op, int /*threads*/) {
  const BoxMoves boxes = box_moves_of(op);
  std::vector<std::pair<int, BoxCopy>> copies;
  for (const BoxMove& move : boxes.moves)
    copies.emplace_back(move.operand, BoxCopy(move.shape, move.from, move.to, byte_size(op.result().dtype)));
  return {[copies, background = boxes.background, updates = op.def->has(kUpdatesFirstOperand),
           result = op.result()](const KernelArgs& args) {
    if (background) {
      fill_elements(args.results[0], background->data(), background->byte_size(), result.size());
    } else if (updates) {
      copy_first_operand(args, result.byte_size());
    }
    for (const auto& [operand, copy] : copies) copy.run(args.operands[operand], args.results[0], args.pool);
  }};
}

// Only a slice that is known at run time gets here. Its expansion would not work in place.
Kernel bind_set_value(const Signature& op, int threads) {
  Module parts;
  Emitter emitter(parts, parts.body);
  op.def->expand(emitter, op, {parts.add_value(op.operand(0))});
  const Op& update = parts.body.ops.back();
  return {[values = emitter.constant_value(update.operands[1]).value(),
           copy = bind_copying_op(signature_of(parts, update), threads).run](const KernelArgs& args) {
    const std::array<const void*, 2> operands = {args.operands[0], values.data()};
    copy({operands.data(), args.results, args.workspace, args.pool});
  }};
}

// The sum of `counts`, of which there is one for each of `items`, or one for all.
int64_t total_repeats(const Ints& counts, int64_t items) {
  int64_t total = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] < 0 || counts[i] > std::numeric_limits<int32_t>::max())
      fail("item {} cannot be repeated {} times", i, counts[i]);
    total += counts[i];
  }
  return counts.size() == 1 ? element_count(Shape{items, total}) : total;
}

std::vector<Tensor> repeat_by_counts(const Signature& op, const std::vector<Tensor>& operands) {
  const Tensor& x = operands[0];
  const int axis = wrap_axis(op.attrs.integer("axis"), op.operand(0).rank());
  const AxisView view(x.shape(), axis);
  const Ints counts = to_ints(operands[1]);
  Shape shape = x.shape();
  shape[axis] = total_repeats(counts, view.length);
  merge_dims(shape[axis], op.result().shape[axis], "the sum of the repeats and output_size");
  Tensor result = uninitialized_tensor(x.dtype(), shape);
  if (result.size() == 0) return {result};

  const size_t item_bytes = view.inner * byte_size(x.dtype());
  const auto* from = static_cast<const std::byte*>(x.data());
  auto* to = static_cast<std::byte*>(result.data());
  for (int64_t item = 0; item < view.outer * view.length; ++item, from += item_bytes) {
    for (int64_t left = counts[item % std::ssize(counts)]; left > 0; --left, to += item_bytes)
      std::memcpy(to, from, item_bytes);
  }
  return {result};
}

}  // namespace

void add_movement_kernels(KernelLibrary& library) {
  library.add_host("repeat_interleave_with_tensor_index", repeat_by_counts);
  library.add("set_value", bind_set_value);
  for (const std::string& name : copying_op_names()) library.add(name, bind_copying_op);
}

}  // namespace pirogue::cpu
