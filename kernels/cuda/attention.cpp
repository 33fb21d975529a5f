#include "kernels/cuda/attention.h"

#include <cmath>

#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

// With fewer, most of a tile is empty and there are too few blocks.
constexpr int kFewestTiledQueries = 16;
constexpr int64_t kMostSplits = 32;
constexpr int64_t kFewestKeysInASplit = 64;

int narrow_dim(int64_t size) {
  if (size > 1 << 30) fail("a dim of {} is too large for attention on a GPU", size);
  return static_cast<int>(size);
}

Attention unplaced_attention(const Signature& op) {
  const Shape& q = op.operand(0).shape;
  const Shape& k = op.operand(1).shape;
  return {.batch = narrow_dim(q[0]),
          .queries = narrow_dim(q[1]),
          .heads = narrow_dim(q[2]),
          .size = narrow_dim(q[3]),
          .keys = narrow_dim(k[1]),
          .key_heads = narrow_dim(k[2]),
          .scale = attention_scale(op),
          .causal = op.attrs.flag("causal"),
          .position = {{nullptr, has_wide_indices(op, 3)}, q[1], k[1]}};
}

Attention placed(Attention op, const KernelArgs& args) {
  op.q = args.operands[0];
  op.k = args.operands[1];
  op.v = args.operands[2];
  op.result = args.results[0];
  op.position.index.data = args.operands[3];
  op.position.fault = args.fault;
  return op;
}

template <class T>
Kernel attention_kernel(const Attention& op, int multiprocessors) {
  if constexpr (!std::is_same_v<T, double>) {
    if (op.queries >= kFewestTiledQueries && op.size <= kLargestTiledSize)
      return {[op](const KernelArgs& args) { launch_attention_by_tiles<T>(placed(op, args), args.stream); }};
  }
  const int64_t rows = std::max<int64_t>(int64_t{op.batch} * op.heads * op.queries, 1);
  const int64_t wanted = rows > Context::kCounters ? 1 : divide_up(4 * multiprocessors, rows);
  const auto splits =
      static_cast<int>(std::clamp<int64_t>(op.keys / kFewestKeysInASplit, 1, std::min(wanted, kMostSplits)));
  const auto enqueue = [op, splits](const KernelArgs& args) {
    launch_attention_by_rows<T>(placed(op, args), {splits, args.workspace, args.context.counters()},
                                args.stream);
  };
  return {enqueue, splits == 1 ? 0 : rows * splits * (op.size + 2) * sizeof(Wide<T>)};
}

std::optional<Kernel> bind_attention(const Signature& op, Context& context) {
  return for_element_type<float, double, F16, BF16>(op.result().dtype, [&]<class T>(T) {
    Kernel kernel = attention_kernel<T>(unplaced_attention(op), context.multiprocessors());
    if (op.has(3)) kernel.faults = {Position::kFault};
    return kernel;
  });
}

}  // namespace

void add_attention_kernels(KernelLibrary& library) { library.add("attention", bind_attention); }

}  // namespace pirogue::cuda
