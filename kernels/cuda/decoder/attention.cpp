#include "kernels/cuda/decoder/attention.h"

#include <cmath>

#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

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
  AttentionBlocks blocks = blocks_by_rows<T>(op);
  auto launch = launch_attention_by_rows<T>;
  if constexpr (!std::is_same_v<T, double>) {
    const int rows = narrow_dim(int64_t{op.queries} * op.heads / std::max(op.key_heads, 1));
    if (rows > 1 && op.size <= kLargestTiledSize) {
      blocks = blocks_by_tiles<T>(op);
      launch = launch_attention_by_tiles<T>;
    }
  }
  const int64_t wanted =
      std::min<int64_t>(4 * multiprocessors, Context::kCounters) / std::max<int64_t>(blocks.count, 1);
  const auto splits =
      static_cast<int>(std::max<int64_t>(std::min({op.keys / kFewestKeysInASplit, wanted, kMostSplits}), 1));
  const auto enqueue = [op, splits, launch](const KernelArgs& args) {
    launch(placed(op, args), {splits, args.workspace, args.context.counters()}, args.stream);
  };
  return {enqueue, static_cast<size_t>(splits == 1 ? 0 : blocks.count * splits * blocks.part_bytes)};
}

std::optional<Kernel> bind_attention(const Signature& op, Context& context) {
  if (!has_one_position(op)) return std::nullopt;
  return for_element_type<float, double, F16, BF16>(op.result().dtype, [&]<class T>(T) {
    Kernel kernel = attention_kernel<T>(unplaced_attention(op), context.multiprocessors());
    if (op.has(3)) kernel.faults = {Position::kFault};
    return kernel;
  });
}

}  // namespace

void add_attention_kernels(KernelLibrary& library) { library.add("attention", bind_attention); }

}  // namespace pirogue::cuda
