#include "kernels/blocks.h"

#include <algorithm>

#include "ir/sharding/rule.h"
#include "ir/support/alignment.h"

namespace pirogue {
namespace {

// For each thread: enough to be worth waking it, and few enough to stay in its cache once they are widened.
constexpr int64_t kBlockElements = 1 << 16;

// How one operand or result is cut.
struct Cut {
  int dim = -1;  // with none, each block has all of the tensor
  int64_t row_bytes = 0;
};

int outermost_dim(const Shape& shape) {
  return static_cast<int>(std::ranges::find_if(shape, [](int64_t size) { return size != 1; }) -
                          shape.begin());
}

std::optional<Cut> cut_along(int factor, const Type& type, const TensorFactors& dims) {
  if (!type.lod.empty()) return std::nullopt;
  Cut cut;
  for (int dim = 0; dim < type.rank(); ++dim) {
    if (std::ranges::count(dims[dim], factor) == 0) continue;
    if (dims[dim].size() != 1 || dim != outermost_dim(type.shape)) return std::nullopt;
    cut = {dim, type.byte_size() / type.shape[dim]};
  }
  return cut;
}

// `cuts` are those of the operands, then of the results.
Signature with_rows(Signature op, const std::vector<Cut>& cuts, int64_t rows) {
  for (size_t i = 0; i < cuts.size(); ++i) {
    if (cuts[i].dim < 0) continue;
    Type& type = i < op.operands.size() ? *op.operands[i] : op.results[i - op.operands.size()];
    type.shape[cuts[i].dim] = rows;
  }
  return op;
}

struct BlockLoop {
  std::vector<Cut> cuts;
  size_t operands = 0;
  size_t declared_operands = 0;  // a kernel may look for any of them
  int64_t length = 0;
  int64_t rows = 0;  // of a block
  Kernel block;
  Kernel last_block;
  size_t table = 0;  // where the workspace has a block's addresses

  void operator()(const KernelArgs& args) const {
    auto** inputs = reinterpret_cast<const void**>(static_cast<std::byte*>(args.workspace) + table);
    auto** outputs =
        reinterpret_cast<void**>(static_cast<std::byte*>(args.workspace) + table) + declared_operands;
    std::fill_n(inputs, declared_operands, nullptr);
    for (int64_t row = 0; row < length; row += rows) {
      for (size_t i = 0; i < operands; ++i)
        inputs[i] = static_cast<const std::byte*>(args.operands[i]) + row * cuts[i].row_bytes;
      for (size_t i = operands; i < cuts.size(); ++i)
        outputs[i - operands] = static_cast<std::byte*>(args.results[i - operands]) + row * cuts[i].row_bytes;
      (row + rows < length ? block : last_block).run({inputs, outputs, args.workspace, args.pool});
    }
  }
};

}  // namespace

std::optional<Kernel> bind_in_blocks(const KernelLibrary& kernels, const Signature& op, int threads) {
  std::vector<std::optional<Type>> tensors = op.operands;
  tensors.insert(tensors.end(), op.results.begin(), op.results.end());
  const int64_t block_elements = kBlockElements * threads;
  const auto is_large = [&](const std::optional<Type>& type) {
    return type && type->size() > block_elements;
  };
  const int outermost = outermost_dim(op.result().shape);
  if (std::ranges::none_of(tensors, is_large) || outermost == op.result().rank() || op.result().size() == 0)
    return std::nullopt;

  const Rule rule = rule_of(op);
  const DimFactors& factors = rule.results[0][outermost];
  if (rule.localize || factors.size() != 1 || rule.factors[factors[0]].kind != FactorKind::Parallel)
    return std::nullopt;
  BlockLoop loop{.operands = op.operands.size(),
                 .declared_operands = std::max(op.operands.size(), op.def->operands.size()),
                 .length = op.result().shape[outermost]};
  int64_t largest_row = 1;
  int64_t largest_uncut = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorFactors& dims = i < loop.operands ? rule.operands[i] : rule.results[i - loop.operands];
    const std::optional<Cut> cut = tensors[i] ? cut_along(factors[0], *tensors[i], dims) : Cut{};
    if (!cut || (i >= loop.operands && cut->dim < 0)) return std::nullopt;
    loop.cuts.push_back(*cut);
    if (cut->dim >= 0) largest_row = std::max(largest_row, tensors[i]->size() / loop.length);
    if (cut->dim < 0 && tensors[i]) largest_uncut = std::max(largest_uncut, tensors[i]->size());
  }
  // What is not cut, such as a product's weights, is widened again for each block. So no block is smaller.
  loop.rows = std::max<int64_t>(std::max(block_elements, largest_uncut) / largest_row, 1);
  if (loop.rows >= loop.length) return std::nullopt;

  // A block of one long row is cut again, along the next dim.
  std::optional<Kernel> block = kernels.bind(with_rows(op, loop.cuts, loop.rows), threads);
  std::optional<Kernel> last_block =
      kernels.bind(with_rows(op, loop.cuts, (loop.length - 1) % loop.rows + 1), threads);
  if (!block || !last_block) return std::nullopt;
  loop.table =
      whole_cache_lines(static_cast<int64_t>(std::max(block->workspace_bytes, last_block->workspace_bytes)));
  loop.block = std::move(*block);
  loop.last_block = std::move(*last_block);
  const size_t bytes = loop.table + (loop.declared_operands + op.results.size()) * sizeof(void*);
  return Kernel{std::move(loop), bytes};
}

}  // namespace pirogue
