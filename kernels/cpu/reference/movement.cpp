// The kernels that only copy elements. They go by element size.

#include "ir/host_tensor.h"
#include "ir/ops/declare.h"
#include "kernels/box_moves.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

Kernel copy_kernel(const Signature& op, const BoxMoves& plan) {
  std::vector<std::pair<int, BoxCopy>> copies;
  for (const BoxMove& move : plan.moves)
    copies.emplace_back(move.operand, BoxCopy(move.shape, move.from, move.to, byte_size(op.result().dtype)));
  return {[copies, background = plan.background, updates = op.def->has(kUpdatesFirstOperand),
           result = op.result()](const KernelArgs& args) {
    if (background) {
      fill_elements(args.results[0], background->data(), background->byte_size(), result.size());
    } else if (updates) {
      copy_first_operand(args, result.byte_size());
    }
    for (const auto& [operand, copy] : copies) copy.run(args.operands[operand], args.results[0], args.pool);
  }};
}

Kernel bind_copying_op(const Signature& op, int /*threads*/) { return copy_kernel(op, box_moves_of(op)); }

std::vector<Tensor> repeat_by_counts(const Signature& op, const std::vector<Tensor>& operands) {
  const Tensor& x = operands[0];
  const int axis = wrap_axis(op.attrs.integer("axis"), op.operand(0).rank());
  const Ints counts = to_ints(operands[1]);
  Selection selection = select_all(x.shape());
  selection[axis].clear();
  for (int64_t i = 0; i < x.shape()[axis]; ++i) {
    const int64_t count = counts[counts.size() == 1 ? 0 : i];
    if (count < 0 || count > std::numeric_limits<int32_t>::max())
      fail("item {} cannot be repeated {} times", i, count);
    selection[axis].push_back({i, count, 0});
  }
  Shape shape = x.shape();
  shape[axis] = size_of(selection[axis]);
  merge_dims(shape[axis], op.result().shape[axis], "the sum of the repeats and output_size");
  Tensor result = uninitialized_tensor(x.dtype(), shape);
  const void* from = x.data();
  void* to = result.data();
  ThreadPool pool(1);
  copy_kernel(op, {selection_moves(x.shape(), selection)}).run({&from, &to, nullptr, pool});
  return {result};
}

}  // namespace

void add_movement_kernels(KernelLibrary& library) {
  library.add_host("repeat_interleave_with_tensor_index", repeat_by_counts);
  for (const std::string& name : copying_op_names()) library.add(name, bind_copying_op);
}

}  // namespace pirogue::cpu
