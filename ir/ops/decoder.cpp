// The ops that `fuse` makes of a transformer's layers, so that a token takes few kernels.

#include "ir/ops/decoder.h"

#include <algorithm>

#include "ir/ops/fused.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

// Those of `operands` that are there have the type of operand 0, or with `as_f32` that one.
void require_static_terms(const Signature& op, std::initializer_list<int> operands, bool as_f32 = false) {
  for (const int operand : operands) {
    if (!op.has(operand)) continue;
    require_dtype(op, operand, {DType::F32, DType::F16, DType::BF16});
    as_f32 ? require_dtype(op, operand, {DType::F32}) : require_same_dtype(op, 0, operand);
    const Type& type = op.operand(operand);
    if (!type.is_static() || type.rank() == 0 || type.size() == 0)
      fail("operand {} must have dims, and a known size above 0, but is {}", operand, to_string(type));
  }
}

Types infer_fused_rms_norm(const Signature& op) {
  require_static_terms(op, {0});
  require_static_terms(op, {1}, true);
  if (op.has(1)) require_count(op, 1, op.operand(0).shape.back(), "scale");
  return {op.operand(0)};
}

void require_angles(const Signature& op, int x, int cosines) {
  require_static_terms(op, {cosines, cosines + 1}, true);
  if (!op.has(cosines) || !op.has(cosines + 1) || op.operand(cosines).shape != op.operand(cosines + 1).shape)
    fail("it takes cosines and sines of one shape");
  const Shape& shape = op.operand(x).shape;
  if (shape.back() % 2 != 0 || !rows_sharing_angles(shape, op.operand(cosines).shape))
    fail("the angles {} do not suit {}", to_string(op.operand(cosines)), to_string(op.operand(x)));
}

Types infer_fused_rotary(const Signature& op) {
  require_static_terms(op, {0});
  require_angles(op, 0, 1);
  return {op.operand(0)};
}

Types infer_fused_cache_write(const Signature& op) {
  require_static_terms(op, {kCachedKeys, kCachedValues, kNewKeys, kNewValues, kQueries});
  require_domain(op, kWritePosition, Domain::Index);
  require_count(op, kWritePosition, 1, "position");
  for (const int operand : {kCachedKeys, kNewKeys}) {
    require_rank(op, operand, 4);
    if (op.operand(operand).shape != op.operand(operand + 1).shape)
      fail("keys and values must have one shape");
  }
  const Shape& cache = op.operand(kCachedKeys).shape;
  const Shape& recent = op.operand(kNewKeys).shape;
  if (recent[1] > cache[1] || recent != Shape{cache[0], recent[1], cache[2], cache[3]})
    fail("{} does not fit in {}", to_string(op.operand(kNewKeys)), to_string(op.operand(kCachedKeys)));
  Types results = {op.operand(kCachedKeys), op.operand(kCachedValues)};
  if (!op.has(kQueries) && !op.has(kCosines)) return results;
  if (!op.has(kQueries)) fail("it takes queries and angles together");
  for (const int turned : {kNewKeys, kQueries}) require_angles(op, turned, kCosines);
  results.push_back(op.operand(kQueries));
  return results;
}

Types infer_fused_products(const Signature& op) {
  require_static_terms(op, {kJoinedInput});
  require_rank(op, kJoinedInput, 2);
  const Type& x = op.operand(kJoinedInput);
  const std::string& norm = op.attrs.string("norm");
  if (norm != "none" && norm != "rms" && norm != "layer") fail("there is no norm '{}'", norm);
  for (const int term : {kNormScale, kNormBias}) {
    require_static_terms(op, {term}, true);
    if (op.has(term)) require_count(op, term, x.shape[1], "term of the norm");
  }
  Types results;
  for (int i = 0; i < kMostJoinedProducts && op.has(joined_weights(i)); ++i) {
    require_static_terms(op, {joined_bias(i)});
    if (i >= std::ssize(op.attrs.ints("columns"))) fail("each product needs its number of columns");
    const int64_t columns = op.attrs.ints("columns")[i];
    if (op.operand(joined_weights(i)) != matrix_type(op, x.shape[1], columns))
      fail("{} cannot be multiplied by {}", to_string(x), to_string(op.operand(joined_weights(i))));
    if (op.has(joined_bias(i))) require_count(op, joined_bias(i), columns, "bias");
    results.push_back({x.dtype, {x.shape[0], columns}});
  }
  if (!op.attrs.flag("gated")) return results;
  if (results.size() != 2 || results[0] != results[1]) fail("a gate takes two products of one shape");
  return {results[0]};
}

double joined_flops(const Signature& op, const LocalShapes& local) {
  double columns = 0;
  for (const int64_t count : op.attrs.ints("columns")) columns += static_cast<double>(count);
  return 2 * elements_of(local.operands[kJoinedInput]) * columns;
}

}  // namespace

std::optional<int64_t> rows_sharing_angles(const Shape& x, const Shape& table) {
  if (table.empty() || table.size() > x.size() || table.back() != x.back()) return std::nullopt;
  int64_t sharing = 1;
  bool has_varied = false, has_repeated = false;
  for (size_t back = 2; back <= table.size(); ++back) {
    const int64_t size = x[x.size() - back], own = table[table.size() - back];
    if (size == 1 && own == 1) continue;
    if (own == 1 && !has_varied) {
      sharing *= size;
    } else if (own == 1) {
      has_repeated = true;
    } else if (own == size && !has_repeated) {
      has_varied = true;
    } else {
      return std::nullopt;
    }
  }
  return sharing;
}

void declare_decoder_ops(OpDefs& ops) {
  const AttrDef negates = {"negates", AttrKind::Bool, false};
  ops.push_back({
      .name = "fused_rms_norm",
      .summary = "rms_norm over the last dim, with a scale in f32.",
      .operands = {"x", "scale?"},
      .attrs = {{"epsilon", AttrKind::Float}},
      .traits = kInternal,
      .infer = infer_fused_rms_norm,
  });
  ops.push_back({
      .name = "fused_rotary",
      .summary =
          "x * cosines + y * sines, where y is x with the halves of its last dim swapped. With `negates`, "
          "y's first half is negated. The tables are f32, and broadcast.",
      .operands = {"x", "cosines", "sines"},
      .attrs = {negates},
      .traits = kInternal,
      .infer = infer_fused_rotary,
  });
  ops.push_back({
      .name = "fused_cache_write",
      .summary =
          "Two write_slice ops along dim 1. Given angles, it first turns the new keys as fused_rotary does, "
          "and gives the turned queries as a third result.",
      .operands = {"keys", "values", "new_keys", "new_values", "position", "queries?", "cosines?", "sines?"},
      .attrs = {negates},
      .traits = kInternal | kUpdatesFirstOperand,
      .infer = infer_fused_cache_write,
      .updated_operands = 2,
  });
  ops.push_back({
      .name = "fused_products",
      .summary =
          "The products of the few rows of x with up to three matrices, which lie as in fused_matmul, each "
          "with its "
          "bias, and the first with an activation as in fused_matmul. If `norm` is \"rms\" or \"layer\", x "
          "is normalised first, with terms in f32. With `gated` it gives the first times the second.",
      .operands = {"x", "norm_scale?", "norm_bias?", "weights0", "bias0?", "weights1?", "bias1?", "weights2?",
                   "bias2?"},
      .attrs = {{"norm", AttrKind::String, "none"},
                {"epsilon", AttrKind::Float, 0.0},
                {"activation", AttrKind::String, "none"},
                {"alpha", AttrKind::Float, 0.0},
                {"beta", AttrKind::Float, 0.0},
                {"gated", AttrKind::Bool, false},
                {"columns", AttrKind::Ints}},
      .traits = kInternal,
      .infer = infer_fused_products,
      .flops = joined_flops,
  });
  std::ranges::copy(matrix_attrs(), std::back_inserter(ops.back().attrs));
}

}  // namespace pirogue
