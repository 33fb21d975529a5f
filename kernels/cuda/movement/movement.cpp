// The kernels that only copy or fill. They go by element size.

#include "ir/host_tensor.h"
#include "ir/ops/fused_casts.h"
#include "ir/ops/routing.h"
#include "kernels/common/box_moves.h"
#include "kernels/cuda/binding.h"
#include "kernels/cuda/movement/index_check.h"

namespace pirogue::cuda {
namespace {

Kernel bind_copying_op(const Signature& op, Context& /*context*/) {
  const BoxMoves boxes = box_moves_of(op);
  std::vector<std::pair<int, BoxCopy>> copies;
  for (const BoxMove& move : boxes.moves)
    copies.emplace_back(move.operand, BoxCopy(move.shape, move.from, move.to, byte_size(op.result().dtype)));
  return {[copies, background = boxes.background, updates = op.def->has(kUpdatesFirstOperand),
           result = op.result()](const KernelArgs& args) {
    if (background) {
      fill_elements(args.results[0], background->data(), background->byte_size(), result.size(), args.stream);
    } else if (updates) {
      copy_bytes(args.operands[0], args.results[0], result.byte_size(), args.stream);
    }
    std::vector<CopyJob> jobs;
    for (const auto& [operand, copy] : copies)
      jobs.push_back({&copy, args.operands[operand], args.results[0]});
    enqueue_copies(jobs, args.stream);
  }};
}

std::optional<Kernel> bind_write_slice(const Signature& op, Context& /*context*/) {
  if (!has_one_position(op)) return std::nullopt;
  const Type& x = op.operand(0);
  const Shape& update = op.operand(1).shape;
  const AxisView view(x.shape, op.attrs.integer("axis"));
  const BoxCopy copy(update, {0, strides_of(update)}, {0, strides_of(x.shape)}, byte_size(x.dtype));
  const Shift unplaced{
      {{nullptr, has_wide_indices(op, 2)}, AxisView(update, op.attrs.integer("axis")).length, view.length},
      view.inner * static_cast<int64_t>(byte_size(x.dtype))};
  const auto enqueue = [copy, unplaced, bytes = x.byte_size()](const KernelArgs& args) {
    Shift shift = unplaced;
    shift.position.index.data = args.operands[2];
    shift.position.fault = args.fault;
    copy_bytes(args.operands[0], args.results[0], bytes, args.stream);
    copy.enqueue(args.operands[1], args.results[0], shift, args.stream);
  };
  return Kernel{.enqueue = enqueue, .faults = {Position::kFault}};
}

Kernel bind_index_check(const Signature& op, Context& /*context*/) {
  const IndexCheck check(op);
  const CheckedIndices checked{op.result().size(), check.size,    check.rows,
                               check.lowest,       check.highest, op.result().dtype == DType::I64};
  const auto enqueue = [checked, is_wide = has_wide_indices(op, 0)](const KernelArgs& args) {
    launch_index_check(checked, {args.operands[0], is_wide}, args.results[0], args.fault, args.stream);
  };
  return {
      .enqueue = enqueue,
      .faults = {check.rows < 0 ? "the index {1} is out of range for a dim of size {2}" : Position::kFault}};
}

Kernel bind_full_int_array(const Signature& op, Context& context) {
  const Tensor list = int_array_of(op);
  return {[table = context.upload(list.data(), list.byte_size()), bytes = op.result().byte_size()](
              const KernelArgs& args) { copy_bytes(table.get(), args.results[0], bytes, args.stream); }};
}

Kernel bind_cast(const Signature& op, Context& /*context*/) {
  return {[from = op.operand(0).dtype, to = op.result().dtype,
           count = op.result().size()](const KernelArgs& args) {
    convert_elements(args.operands[0], from, args.results[0], to, count, args.stream);
  }};
}

Kernel bind_fused_casts(const Signature& op, Context& /*context*/) {
  const DType from = op.operand(0).dtype, to = op.result().dtype;
  std::vector<BoxCopy> copies;
  for (int i = 0; i < op.operand_count(); ++i) {
    const Shape strides = strides_of(op.operand(i).shape), &shape = op.result(i).shape;
    BoxSide source;
    for (const int dim : cast_order(op, i)) source.strides.push_back(strides[dim]);
    copies.emplace_back(shape, source, BoxSide{0, strides_of(shape)}, byte_size(from));
  }
  return {[copies, from, to](const KernelArgs& args) {
    std::vector<CopyJob> jobs;
    for (size_t i = 0; i < copies.size(); ++i)
      jobs.push_back({&copies[i], args.operands[i], args.results[i]});
    enqueue_casts(jobs, from, to, args.stream);
  }};
}

Kernel bind_same_bytes(const Signature& op, Context& /*context*/) {
  return {[bytes = op.result().byte_size()](const KernelArgs& args) {
    copy_bytes(args.operands[0], args.results[0], bytes, args.stream);
  }};
}

}  // namespace

void add_movement_kernels(KernelLibrary& library) {
  for (const std::string& name : copying_op_names()) library.add(name, bind_copying_op);
  library.add("write_slice", bind_write_slice);
  library.add("checked_index", bind_index_check);
  library.add("checked_position", bind_index_check);
  library.add("full_int_array", bind_full_int_array);
  library.add("cast", bind_cast);
  library.add("fused_casts", bind_fused_casts);
  library.add("as_real", bind_same_bytes);
  library.add("as_complex", bind_same_bytes);
}

}  // namespace pirogue::cuda
