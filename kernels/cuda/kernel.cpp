#include "kernels/cuda/kernel.h"

#include <fmt/core.h>

#include "kernels/cuda/movement/box.h"

namespace pirogue::cuda {
namespace {

// A tensor that a widened kernel reads or writes in the workspace.
struct Staged {
  int index;
  DType narrow;
  DType wide;
  int64_t count;
  size_t offset;
};

}  // namespace

Kernel with_conversions(Kernel kernel, const Signature& op, const Signature& wide) {
  const auto stage = [&](std::vector<Staged>& staged, int index, const Type& narrow, const Type& type) {
    if (narrow.dtype == type.dtype) return;
    staged.push_back(
        {index, narrow.dtype, type.dtype, type.size(), reserve(kernel.workspace_bytes, type.byte_size())});
  };
  std::vector<Staged> operands;
  std::vector<Staged> results;
  for (int i = 0; i < op.operand_count(); ++i) {
    if (op.has(i)) stage(operands, i, op.operand(i), wide.operand(i));
  }
  for (int i = 0; i < static_cast<int>(op.results.size()); ++i)
    stage(results, i, op.result(i), wide.result(i));

  kernel.enqueue = [inner = std::move(kernel.enqueue), operands, results, given = op.operands.size(),
                    declared = op.def->operands.size(),
                    result_count = op.results.size()](const KernelArgs& args) {
    auto* workspace = static_cast<std::byte*>(args.workspace);
    std::vector<const void*> inputs(args.operands, args.operands + given);
    inputs.resize(std::max(given, declared));
    std::vector<void*> outputs(args.results, args.results + result_count);
    for (const Staged& x : operands) {
      convert_elements(inputs[x.index], x.narrow, workspace + x.offset, x.wide, x.count, args.stream);
      inputs[x.index] = workspace + x.offset;
    }
    for (const Staged& x : results) outputs[x.index] = workspace + x.offset;
    inner({inputs.data(), outputs.data(), workspace, args.stream, args.fault, args.context});
    for (const Staged& x : results)
      convert_elements(outputs[x.index], x.wide, args.results[x.index], x.narrow, x.count, args.stream);
  };
  return kernel;
}

std::string Kernel::describe(const Fault& fault) const {
  return fmt::vformat(faults.at(fault.cause),
                      fmt::make_format_args(fault.values[0], fault.values[1], fault.values[2]));
}

size_t reserve(size_t& total, size_t bytes) {
  const size_t offset = (total + kWorkspaceAlignment - 1) / kWorkspaceAlignment * kWorkspaceAlignment;
  total = offset + bytes;
  return offset;
}

}  // namespace pirogue::cuda

template class pirogue::BinderTable<pirogue::cuda::Kernel, pirogue::cuda::Context&>;
