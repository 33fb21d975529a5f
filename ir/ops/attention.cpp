// What a decoder needs beyond Paddle's ops: attention over a cache, and the write that fills the cache.

#include <algorithm>

#include "ir/gradients/gradients.h"
#include "ir/ops/attention_forms.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

// One for all, or one for each of the `texts` along dim 0.
void require_position(const Signature& op, int operand, int64_t texts) {
  require_domain(op, operand, Domain::Index);
  const Type& position = op.operand(operand);
  if (position.rank() == 1 && compatible(position.shape[0], texts)) return;
  require_count(op, operand, 1, "position, unless it is a list with one for each text,");
}

bool has_own_positions(const Signature& op) {
  const int last = static_cast<int>(op.def->operands.size()) - 1;
  return op.has(last) && op.operand(last).size() != 1;
}

Types infer_attention(const Signature& op) {
  for (const int operand : {0, 1, 2}) {
    require_domain(op, operand, Domain::Float);
    require_rank(op, operand, 4);
    require_same_dtype(op, op.def->has(kInternal) && operand > 0 ? 1 : 0, operand);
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
  const int position = static_cast<int>(op.def->operands.size()) - 1;
  if (op.has(position)) require_position(op, position, batch);
  const bool keys_cover_queries = op.has(position) || op.attrs.flag("causal");
  if (q[1] > 0 && k[1] != kDynamic && k[1] < (keys_cover_queries ? q[1] : 1)) {
    fail("{} keys are too few for {} queries", k[1], q[1]);
  }
  return {{op.operand(0).dtype, {batch, q[1], q[2], width}}};
}

Types infer_attention_grad(const Signature& op) {
  const Type result = infer_attention(op)[0];
  for (const int operand : {3, 4}) {
    if (!compatible(op.operand(operand), result))
      fail("{} is not of the result's type, {}", to_string(op.operand(operand)), to_string(result));
  }
  const Type keys{result.dtype, op.operand(1).shape};
  return {result, keys, keys};
}

// The factors of the key heads and of the heads.
std::pair<DimFactors, DimFactors> add_head_factors(Rule& rule, int64_t heads, int64_t key_heads) {
  DimFactors of_keys, of_queries;
  if (heads > 0) {
    if (key_heads > 1 || heads == 1) of_queries = of_keys = {rule.add_factor(key_heads)};
    if (heads > key_heads) of_queries.push_back(rule.add_factor(heads / key_heads));
  }
  return {of_keys, of_queries};
}

constexpr int kQueryFactor = 1, kKeyFactor = 2;

// In a ring, the keys are split as the queries are.
Rule attention_factors(const Signature& op, bool in_ring) {
  Rule rule = Rule::whole(op);
  const Shape &q = op.operand(0).shape, &k = op.operand(1).shape;
  const FactorKind kind = op.result().size() == 0 ? FactorKind::Whole : FactorKind::Normalized;
  const DimFactors batch = {rule.add_factor(q[0])}, queries = {rule.add_factor(q[1], kind)};
  const DimFactors keys = in_ring ? queries : DimFactors{rule.add_factor(k[1], kind)};
  const auto [key_heads, heads] = add_head_factors(rule, q[2], k[2]);
  rule.operands[0] = rule.results[0] = {batch, queries, heads, {}};
  rule.operands[1] = rule.operands[2] = {batch, keys, key_heads, {}};
  if (has_own_positions(op)) rule.operands.back() = {batch};
  if (op.results.size() == 1) return rule;
  rule.operands[3] = rule.operands[4] = rule.operands[0];
  rule.results[1] = rule.results[2] = rule.operands[1];
  // The heads of one group add up in the gradients of their keys, which a rank alone could not give.
  if (heads.size() > key_heads.size()) rule.factors[heads.back()].kind = kind;
  return rule;
}

Rule attention_rule(const Signature& op) {
  const bool is_forward = op.results.size() == 1;
  const auto query_bytes = static_cast<double>(op.operand(0).byte_size());
  const auto key_bytes = static_cast<double>(op.operand(1).byte_size());
  Rule rule = attention_factors(op, false);
  if (is_forward) rule.linear = {{2}};
  // What is summed over a split factor is all-reduced.
  rule.split_cost = [=, has_groups = rule.factors.size() > kKeyFactor + 1 &&
                                     rule.factors.back().kind ==
                                         FactorKind::Normalized](const std::vector<int>& shards) {
    const double sharers = is_forward ? 1 : shards[kQueryFactor] * (has_groups ? shards.back() : 1);
    return SplitCost{2 * query_bytes * (shards[kKeyFactor] - 1) + 4 * key_bytes * (sharers - 1),
                     shards[kKeyFactor] > 1 ? 3
                     : sharers > 1          ? 2
                                            : 0};
  };
  rule.expand_split = [op, is_forward](Emitter& emitter, const Values& operands, const auto& shards) {
    return is_forward ? attend_by_blocks(emitter, op, operands, shards[kKeyFactor])
                      : attention_gradients(emitter, op, operands);
  };
  if (op.result().size() == 0 || op.operand(0).shape[1] == 1) return rule;

  Rule ring = attention_factors(op, true);
  const bool shares_keys = op.operand(0).shape[2] > op.operand(1).shape[2];
  if (shares_keys) ring.factors.back().kind = FactorKind::Whole;
  ring.split_cost = [=](const std::vector<int>& shards) {
    // A little less than gathering the keys, over which it is preferred, since no rank then holds them all.
    const int blocks = shards[kQueryFactor], tensors = is_forward ? 2 : 5;
    return SplitCost{(is_forward ? 0.99 : 0.79) * tensors * key_bytes * (blocks - 1), tensors * (blocks - 1),
                     static_cast<double>(blocks)};
  };
  ring.expand_split = [op, is_forward](Emitter& emitter, const Values& operands, const auto& shards) {
    return (is_forward ? attend_in_ring : attention_gradients_in_ring)(emitter, op, operands,
                                                                       std::ssize(shards[kQueryFactor]));
  };
  rule.alternative = std::make_shared<Rule>(std::move(ring));
  return rule;
}

Values expand_attention(Emitter& emitter, const Signature& op, const Values& operands) {
  return has_own_positions(op) ? attend_by_blocks(emitter, op, operands, {{0, op.operand(1).shape[1]}})
                               : Values{};
}

Types infer_attention_part(const Signature& op) {
  require_dense(op);
  require_domain(op, 0, Domain::Float);
  require_dtype(op, 3, {DType::I64});
  for (const auto& [operand, rank] : {std::pair(0, 5), {1, 4}, {2, 4}, {3, 3}})
    require_rank(op, operand, rank);
  for (const int operand : {1, 2}) require_same_dtype(op, 0, operand);
  const Shape &q = op.operand(0).shape, &k = op.operand(1).shape, &seen = op.operand(3).shape;
  const Ints& ends = op.attrs.ints("ends");
  const auto blocks = std::ssize(ends);
  if (ends.empty() || ends[0] < 0 || !std::ranges::is_sorted(ends) || !compatible(ends.back(), k[1]))
    fail("the ends {} do not cut up {} keys", list_string(ends), k[1]);
  const auto broadcasts = [](int64_t size, int64_t to) { return size == 1 || compatible(size, to); };
  if (!compatible(k, op.operand(2).shape) || !compatible(q[0], k[0]) || !compatible(q[4], k[3]) ||
      !broadcasts(q[1], blocks) || !broadcasts(seen[0], q[0]) || !broadcasts(seen[1], blocks) ||
      !compatible(seen[2], q[2]) || (q[3] > 0 && k[2] != kDynamic && (k[2] == 0 || q[3] % k[2] != 0)))
    fail("{}, {}, {} and {} do not fit {} blocks", to_string(op.operand(0)), to_string(op.operand(1)),
         to_string(op.operand(2)), to_string(op.operand(3)), blocks);
  const DType dtype = accumulator_of(op.operand(0).dtype);
  return {{dtype, {q[0], blocks, q[2], q[3], q[4]}}, {dtype, {q[0], blocks, q[2], q[3], 1}}};
}

Rule attention_part_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  const Shape& shape = op.result().shape;
  Ints bounds = op.attrs.ints("ends");
  bounds.insert(bounds.begin(), 0);
  const DimFactors batch = {rule.add_factor(shape[0])},
                   blocks = {rule.add_factor(shape[1], FactorKind::Windowed)},
                   queries = {rule.add_factor(shape[2])};
  rule.factors[blocks[0]].window = [bounds](int operand, Range range) {
    if (operand == 1 || operand == 2) range = {bounds[range.begin], bounds[range.end]};
    return Window{Run{range.begin, range.size()}};
  };
  const auto [key_heads, heads] = add_head_factors(rule, shape[3], op.operand(1).shape[2]);
  const auto unless_broadcast = [&](int operand, int dim, const DimFactors& factors) {
    return op.operand(operand).shape[dim] == shape[dim] ? factors : DimFactors{};
  };
  rule.results[0] = rule.results[1] = {batch, blocks, queries, heads, {}};
  rule.operands[0] = {batch, unless_broadcast(0, 1, blocks), queries, heads, {}};
  rule.operands[1] = rule.operands[2] = {batch, blocks, key_heads, {}};
  rule.operands[3] = {unless_broadcast(3, 0, batch), unless_broadcast(3, 1, blocks), queries};
  rule.localize = [bounds](LocalOp& local) {
    const Range own = local.results[0][1];
    Ints ends;
    for (int64_t block = own.begin; block < own.end; ++block)
      ends.push_back(bounds[block + 1] - bounds[own.begin]);
    local.attrs.set("ends", ends);
  };
  return rule;
}

Types infer_write_slice(const Signature& op) {
  require_dense(op);
  require_same_dtype(op, 0, 1);
  const Type& x = op.operand(0);
  const int axis = wrap_axis(op.attrs.integer("axis"), x.rank());
  require_position(op, 2, axis > 0 ? x.shape[0] : 1);
  const int64_t length =
      op.attrs.integer("global_size") < 0 ? x.shape[axis] : op.attrs.integer("global_size");
  require_rank(op, 1, x.rank());
  for (int dim = 0; dim < x.rank(); ++dim) {
    const int64_t size = op.operand(1).shape[dim];
    if (dim == axis ? length != kDynamic && size > length : !compatible(size, x.shape[dim])) {
      fail("the update {} does not fit in {} along axis {}", to_string(op.operand(1)), to_string(x), axis);
    }
  }
  return {x};
}

Rule write_slice_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  const int axis = axis_of(op);
  rule.operands[1][axis] = {};
  rule.operands[2] = has_own_positions(op) ? TensorFactors{{0}} : TensorFactors(op.operand(2).rank());
  mark_as_copying(rule, {0, 1});
  localize_part(rule, op, 0, axis);
  return rule;
}

// The kernels take one position, in a whole dim.
Values expand_write_slice(Emitter& emitter, const Signature& op, const Values& operands) {
  if (!has_own_positions(op) && op.attrs.integer("global_size") < 0) return {};
  const Terms given = terms_of(emitter, operands);
  const int axis = axis_of(op);
  const Shape& update = given[1].shape();
  if (element_count(update) == 0) return {operands[0]};
  const int64_t size =
      op.attrs.integer("global_size") < 0 ? given[0].shape()[axis] : op.attrs.integer("global_size");
  Shape by_text(update.size(), 1);
  by_text[0] = op.operand(2).size();
  const Term first =
      given[2].op("checked_position", {{"size", size}, {"rows", update[axis]}}).reshaped(by_text);
  const Term places = (first + first.counting(update[axis], axis, first.rank())).expanded(update);
  return {given[0].with("put_along_axis", {places, given[1]}, op.attrs).id()};
}

double attention_flops(const Signature& op, const LocalShapes& local) {
  const auto queries = static_cast<double>(local.operands[0][1]);
  const auto keys = static_cast<double>(local.operands[1][1]);
  const double seen = op.attrs.flag("causal") ? keys - (std::min(queries, keys) - 1) / 2 : keys;
  return (op.results.size() == 1 ? 4 : 10) * elements_of(local.results[0]) * std::max(seen, 0.0);
}

}  // namespace

void declare_attention_ops(OpDefs& ops) {
  ops.push_back({
      .name = "attention",
      .summary =
          "softmax(scale * q k') v for each head, on q [batch, queries, heads, size] and k and v [batch, "
          "keys, key heads, size]. Neighbouring heads share a key head. A `scale` of 0 means 1 / sqrt(size). "
          "With a `position` p, or a list of one for each text, only the first p + queries keys count. The "
          "queries stand for the last keys "
          "that count, and if `causal` each sees none after its own. Not a Paddle op.",
      .operands = {"q", "k", "v", "position?"},
      .attrs = {{"scale", AttrKind::Float, 0.0}, {"causal", AttrKind::Bool, false}},
      .traits = kSumsProducts | kReadsCache | kExpandsLate | kExpandsAfterGradient,
      .infer = infer_attention,
      .rule = attention_rule,
      .expand = expand_attention,
      .gradient = gradients::of_attention,
      .flops = attention_flops,
      .examples =
          {"f32[$b, $q, $h, $d], f32[$b, $k, $h, $d], f32[$b, $k, $h, $d]",
           "f32[$b, $t, 12, $d], f32[$b, $t, 4, $d], f32[$b, $t, 4, $d] {causal = true, scale = 0.5}",
           "f32[$b, $q, $h, $d], f32[$b, $k, 1, $d], f32[$b, $k, 1, $d]",
           "f32[$b, 3, $h, $d], f32[$b, 8, $h, $d], f32[$b, 8, $h, $d], i64[] in 0..6 {causal = true}",
           "f32[$b, 2, 4, $d], f32[$b, 19, 2, $d], f32[$b, 19, 2, $d], i32[$b] in 0..18 {causal = true}",
           "f32[1, 13, 1, 2], f32[1, 13, 1, 2], f32[1, 13, 1, 2] {causal = true}"},
  });
  ops.push_back({
      .name = "fused_attention",
      .summary = "`attention` in f32, to keys and values of 16 bits.",
      .operands = ops.back().operands,
      .attrs = ops.back().attrs,
      .traits = kInternal | kSumsProducts,
      .infer = infer_attention,
      .flops = attention_flops,
  });
  ops.push_back({
      .name = "attention_grad",
      .summary =
          "The gradients of the q, k and v of an `attention` that gave y, from that of y. Not a Paddle op.",
      .operands = {"q", "k", "v", "y", "y_grad", "position?"},
      .attrs = ops.back().attrs,
      .traits = kSumsProducts | kExpandsLate,
      .infer = infer_attention_grad,
      .rule = attention_rule,
      .expand = attention_gradients,
      .flops = attention_flops,
      .examples = {"f32[$b, $t, 4, $d], f32[$b, $t, 2, $d], f32[$b, $t, 2, $d], f32[$b, $t, 4, $d], f32[$b, "
                   "$t, 4, $d] {causal = true}",
                   "f32[1, 7, 1, 2], f32[1, 13, 1, 2], f32[1, 13, 1, 2], f32[1, 7, 1, 2], f32[1, 7, 1, 2], "
                   "i64[] in 0..7"},
  });
  ops.push_back({
      .name = "attention_part",
      .summary = "Attention to each block of keys alone; the blocks stop at `ends`. q is [batch, blocks or "
                 "1, queries, heads, size]. A query sees "
                 "the first `seen` keys of a block, which is [batch or 1, blocks or 1, queries], and gets "
                 "zeros if it sees none. The second result "
                 "is the logarithm of each softmax's total, by which the blocks can be merged. Both have 32 "
                 "bits at least. Not a Paddle op.",
      .operands = {"q", "k", "v", "seen"},
      .attrs = {{"ends", AttrKind::Ints}, {"scale", AttrKind::Float, 0.0}},
      .traits = kSumsProducts | kExpandsLate,
      .infer = infer_attention_part,
      .rule = attention_part_rule,
      .expand = expand_attention_part,
      .flops =
          [](const Signature&, const LocalShapes& local) {
            return 4 * elements_of(local.results[0]) * static_cast<double>(local.operands[1][1]) /
                   static_cast<double>(std::max<int64_t>(local.results[0][1], 1));
          },
      .examples = {"f32[$b, 3, $q, 4, $d], f32[$b, 9, 2, $d], f32[$b, 9, 2, $d], i64[1, 3, $q] in 1..6 {ends "
                   "= [4, 7, 9]}",
                   "f32[$b, 1, $q, $h, $d], f32[$b, 8, $h, $d], f32[$b, 8, $h, $d], i64[$b, 1, $q] in 1..6 "
                   "{ends = [4, 8], scale = 0.5}"},
  });
  ops.push_back({
      .name = "write_slice",
      .summary = "x with `update` written over it from `position` on along `axis`. A list gives a position "
                 "for each item of dim 0. Not a Paddle op.",
      .operands = {"x", "update", "position"},
      .attrs = with_part_attrs({{"axis", AttrKind::Int}}),
      .traits = kUpdatesFirstOperand | kExpandsLate | kExpandsAfterGradient,
      .infer = infer_write_slice,
      .rule = write_slice_rule,
      .expand = expand_write_slice,
      .gradient = gradients::of_write_slice,
      .in_half = InHalf::WithFirst,
      .examples = {"f32[$a, 8, $b], f32[$a, 3, $b], i64[] in 0..6 {axis = 1}",
                   "f32[$a, $b, 8], f32[$a, $b, 2], i32[$a] in 0..7 {axis = 2}"},
  });
}

}  // namespace pirogue
