#include "kernels/common/op_reading.h"

#include <algorithm>
#include <cmath>

#include "ir/host_tensor.h"
#include "ir/ops/support.h"

namespace pirogue {

bool has_one_dtype(const Signature& op, int count) {
  for (int i = 0; i < count; ++i) {
    if (op.has(i) && op.operand(i).dtype != op.result().dtype) return false;
  }
  return true;
}

bool adds_whole_tensors(const Signature& op) {
  for (int i = 0; i < op.operand_count(); ++i) {
    if (!op.operand(i).is_static() || op.operand(i).shape != op.result().shape) return false;
  }
  return true;
}

bool reduces_without_cast(const Signature& op) {
  // A sum into bool is an `any`, which widening would hide.
  return has_one_dtype(op, 1) && !(op.attrs.has("dtype") && op.attrs.string("dtype") == "bool");
}

int64_t total_divisor(const Signature& op, int64_t terms) {
  if (op.def->name != "mean") return 1;
  return op.attrs.integer("count") > 0 ? op.attrs.integer("count") : terms;
}

AxisView normalized_rows(const Signature& op) {
  const Type& x = op.operand(0);
  return {x.shape, wrap_axis(op.attrs.integer("begin_norm_axis"), x.rank()), x.rank()};
}

AxisView searched_lines(const Signature& op) {
  const Type& x = op.operand(0);
  return op.attrs.flag("flatten") ? AxisView(x.shape, 0, x.rank())
                                  : AxisView(x.shape, op.attrs.integer("axis"));
}

bool sorts_descending(const Signature& op) {
  return op.attrs.flag(op.def->name == "topk" ? "largest" : "descending");
}

int64_t triangle_edge(const Signature& op) {
  const AxisView view(op.operand(0).shape, -2);
  return std::clamp(op.attrs.integer("diagonal"), -view.length, view.inner) +
         (op.def->name == "tril" ? 1 : 0);
}

double attention_scale(const Signature& op) {
  const double given = op.attrs.number("scale");
  return given != 0 ? given : 1 / std::sqrt(static_cast<double>(op.operand(0).shape.back()));
}

bool has_one_position(const Signature& op) {
  const int last = static_cast<int>(op.def->operands.size()) - 1;
  return (!op.has(last) || op.operand(last).size() == 1) &&
         (!op.attrs.has("global_size") || op.attrs.integer("global_size") < 0);
}

IndexedPart indexed_part(const Signature& op, int64_t held) {
  const int64_t offset = op.attrs.integer("part_offset");
  const int64_t global_size = op.attrs.integer("global_size") < 0 ? held : op.attrs.integer("global_size");
  if (offset < 0 || offset > global_size - held)
    fail("a part of {} from {} on does not fit in a dim of size {}", held, offset, global_size);
  return {offset, global_size};
}

KeptIndices kept_indices(const Signature& op) {
  const int64_t total = op.attrs.integer("index_num");
  const int64_t count = (total - 1) / op.attrs.integer("nshards") + 1;
  const int64_t shard = op.attrs.integer("shard_id");
  return {shard > total / count ? total : shard * count, count};
}

Tensor int_array_of(const Signature& op) {
  return converted(Tensor::of(op.result().shape, op.attrs.ints("value")), op.result().dtype);
}

}  // namespace pirogue
