#include "kernels/kernel.h"

#include "ir/host_tensor.h"
#include "ir/support/alignment.h"
#include "kernels/blocks.h"

namespace pirogue {
namespace {

// A tensor that a widened kernel reads or writes in the workspace.
struct Staged {
  DType narrow = DType::F32;
  DType wide = DType::F32;
  int64_t count = 0;
  size_t offset = 0;
};

size_t reserve(size_t& total, size_t bytes) {
  const size_t offset = whole_cache_lines(static_cast<int64_t>(total));
  total = offset + bytes;
  return offset;
}

}  // namespace

Kernel with_conversions(Kernel inner, const Signature& op, const Signature& wide_op) {
  size_t bytes = inner.workspace_bytes;
  const auto stage = [&](const Type& type, DType wide) {
    return Staged{type.dtype, wide, type.size(),
                  wide == type.dtype ? 0 : reserve(bytes, type.size() * byte_size(wide))};
  };
  std::vector<Staged> operands;
  std::vector<Staged> results;
  // A kernel may look for any operand that the op declares.
  for (int i = 0; i < std::max<int>(op.operand_count(), op.def->operands.size()); ++i)
    operands.push_back(op.has(i) ? stage(op.operand(i), wide_op.operand(i).dtype) : Staged{});
  for (size_t i = 0; i < op.results.size(); ++i)
    results.push_back(stage(op.results[i], wide_op.results[i].dtype));
  const size_t table = reserve(bytes, (operands.size() + results.size()) * sizeof(void*));

  auto run = [inner = std::move(inner.run), operands, results, table,
              given = op.operands.size()](const KernelArgs& args) {
    auto* workspace = static_cast<std::byte*>(args.workspace);
    auto** inputs = reinterpret_cast<const void**>(workspace + table);
    auto** outputs = reinterpret_cast<void**>(workspace + table) + operands.size();
    for (size_t i = 0; i < operands.size(); ++i) {
      const Staged& staged = operands[i];
      inputs[i] = i < given ? args.operands[i] : nullptr;
      if (staged.wide == staged.narrow) continue;
      convert_elements(args.operands[i], staged.narrow, workspace + staged.offset, staged.wide, staged.count);
      inputs[i] = workspace + staged.offset;
    }
    for (size_t i = 0; i < results.size(); ++i) {
      outputs[i] = results[i].wide == results[i].narrow ? args.results[i] : workspace + results[i].offset;
    }
    inner({inputs, outputs, workspace, args.pool});
    for (size_t i = 0; i < results.size(); ++i) {
      const Staged& staged = results[i];
      if (staged.wide == staged.narrow) continue;
      convert_elements(outputs[i], staged.wide, args.results[i], staged.narrow, staged.count);
    }
  };
  return {std::move(run), bytes, true};
}

template class BinderTable<Kernel, int>;

std::optional<Kernel> KernelLibrary::bind(const Signature& op, int threads) const {
  std::optional<Kernel> whole = BinderTable::bind(op, threads);
  if (!whole || !whole->is_widened) return whole;
  std::optional<Kernel> in_blocks = bind_in_blocks(*this, op, threads);
  return in_blocks ? in_blocks : whole;
}

void KernelLibrary::add_host(const std::string& op, HostKernel kernel) {
  host_kernels_[op] = std::move(kernel);
}

const HostKernel* KernelLibrary::find_host(const std::string& op) const {
  const auto found = host_kernels_.find(op);
  return found == host_kernels_.end() ? nullptr : &found->second;
}

}  // namespace pirogue
