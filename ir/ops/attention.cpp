// What a decoder needs beyond Paddle's ops: attention over a cache, and the write that fills the cache.

#include "ir/gradients/gradients.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

void require_position(const Signature& op, int operand) {
  require_domain(op, operand, Domain::Index);
  require_count(op, operand, 1, "position");
}

Types infer_attention(const Signature& op) {
  for (const int operand : {0, 1, 2}) {
    require_domain(op, operand, Domain::Float);
    require_rank(op, operand, 4);
    require_same_dtype(op, 0, operand);
  }
  const Shape& q = op.operand(0).shape;
  const Shape& k = op.operand(1).shape;
  if (!compatible(k, op.operand(2).shape)) {
    fail("k is {} but v is {}: their shapes must be equal", to_string(op.operand(1)),
         to_string(op.operand(2)));
  }
  const int64_t batch = merge_dims(q[0], k[0], "the batch sizes of q and k");
  const int64_t width = merge_dims(q[3], k[3], "the head sizes of q and k");
  if (q[2] > 0 && k[2] != kDynamic && (k[2] == 0 || q[2] % k[2] != 0)) {
    fail("q has {} heads, which is not a multiple of k's {}", q[2], k[2]);
  }
  if (op.has(3)) require_position(op, 3);
  const bool keys_cover_queries = op.has(3) || op.attrs.flag("causal");
  if (q[1] > 0 && k[1] != kDynamic && k[1] < (keys_cover_queries ? q[1] : 1)) {
    fail("{} keys are too few for {} queries", k[1], q[1]);
  }
  return {{op.operand(0).dtype, {batch, q[1], q[2], width}}};
}

Rule attention_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  const int64_t heads = op.operand(0).shape[2];
  const int64_t key_heads = op.operand(1).shape[2];
  const DimFactors batch = {rule.add_factor(op.operand(0).shape[0])};
  DimFactors of_keys;
  DimFactors of_queries;
  if (heads > 0) {
    if (key_heads > 1 || heads == 1) of_queries = of_keys = {rule.add_factor(key_heads)};
    if (heads > key_heads) of_queries.push_back(rule.add_factor(heads / key_heads));
  }
  rule.operands[0] = rule.results[0] = {batch, {}, of_queries, {}};
  rule.operands[1] = rule.operands[2] = {batch, {}, of_keys, {}};
  rule.linear = {{2}};
  return rule;
}

Types infer_write_slice(const Signature& op) {
  require_dense(op);
  require_same_dtype(op, 0, 1);
  require_position(op, 2);
  const Type& x = op.operand(0);
  const int axis = wrap_axis(op.attrs.integer("axis"), x.rank());
  require_rank(op, 1, x.rank());
  for (int dim = 0; dim < x.rank(); ++dim) {
    const int64_t size = op.operand(1).shape[dim];
    if (!compatible(size, x.shape[dim]) && (dim != axis || size > x.shape[dim])) {
      fail("the update {} does not fit in {} along axis {}", to_string(op.operand(1)), to_string(x), axis);
    }
  }
  return {x};
}

Rule write_slice_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  const int axis = axis_of(op);
  rule.factors[axis].kind = FactorKind::Whole;
  rule.operands[1][axis] = {};
  rule.operands[2] = TensorFactors(op.operand(2).rank());
  mark_as_copying(rule, {0, 1});
  return rule;
}

double attention_flops(const Signature& op, const LocalShapes& local) {
  const auto queries = static_cast<double>(local.operands[0][1]);
  const auto keys = static_cast<double>(local.operands[1][1]);
  const double seen = op.attrs.flag("causal") ? keys - (queries - 1) / 2 : keys;
  return 4 * elements_of(local.results[0]) * std::max(seen, 0.0);
}

}  // namespace

void declare_attention_ops(OpDefs& ops) {
  ops.push_back({
      .name = "attention",
      .summary =
          "softmax(scale * q k') v for each head, on q [batch, queries, heads, size] and k and v [batch, "
          "keys, key heads, size]. Neighbouring heads share a key head. A `scale` of 0 means 1 / sqrt(size). "
          "With a `position` p only the first p + queries keys count. The queries stand for the last keys "
          "that count, and if `causal` each sees none after its own. Not a Paddle op.",
      .operands = {"q", "k", "v", "position?"},
      .attrs = {{"scale", AttrKind::Float, 0.0}, {"causal", AttrKind::Bool, false}},
      .traits = kSumsProducts | kReadsCache,
      .infer = infer_attention,
      .rule = attention_rule,
      .gradient = gradients::of_attention,
      .flops = attention_flops,
      .examples =
          {"f32[$b, $q, $h, $d], f32[$b, $k, $h, $d], f32[$b, $k, $h, $d]",
           "f32[$b, $t, 12, $d], f32[$b, $t, 4, $d], f32[$b, $t, 4, $d] {causal = true, scale = 0.5}",
           "f32[$b, $q, $h, $d], f32[$b, $k, 1, $d], f32[$b, $k, 1, $d]",
           "f32[$b, 3, $h, $d], f32[$b, 8, $h, $d], f32[$b, 8, $h, $d], i64[] in 0..6 {causal = true}"},
  });
  ops.push_back({
      .name = "write_slice",
      .summary = "x with `update` written over it from `position` on along `axis`. Not a Paddle op.",
      .operands = {"x", "update", "position"},
      .attrs = {{"axis", AttrKind::Int}},
      .traits = kUpdatesFirstOperand,
      .infer = infer_write_slice,
      .rule = write_slice_rule,
      .gradient = gradients::of_write_slice,
      .in_half = InHalf::WithFirst,
      .examples = {"f32[$a, 8, $b], f32[$a, 3, $b], i64[] in 0..6 {axis = 1}"},
  });
}

}  // namespace pirogue
