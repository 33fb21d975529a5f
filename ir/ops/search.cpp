// Ops that find the largest or smallest elements along a dim, or put all of them in order.

#include <cmath>
#include <limits>

#include "ir/gradients/gradients.h"
#include "ir/host_tensor.h"
#include "ir/ops/channels_last.h"
#include "ir/ops/support.h"
#include "ir/term.h"

namespace pirogue {
namespace {

// By dim of x, whether argmax or argmin searches along it.
std::vector<bool> searched_dims(const Signature& op) {
  std::vector<bool> searched(std::max(op.operand(0).rank(), 1), op.attrs.flag("flatten"));
  if (!op.attrs.flag("flatten")) searched[axis_of(op)] = true;
  searched.resize(op.operand(0).rank());
  return searched;
}

Types infer_arg_extreme(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  const Type& x = op.operand(0);
  const DType dtype = op.attrs.dtype("dtype");
  if (dtype != DType::I64 && dtype != DType::I32) fail("dtype must be i64 or i32, not {}", to_string(dtype));
  const bool keep = op.attrs.flag("keepdims");
  if (op.is_runtime("axis") && !op.attrs.flag("flatten")) {
    return {{dtype, Shape(std::max(x.rank(), 1) - (keep ? 0 : 1), kDynamic)}};
  }
  const std::vector<bool> searched = searched_dims(op);
  Shape shape;
  Shape line;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (searched[dim]) line.push_back(x.shape[dim]);
    if (!searched[dim] || keep) shape.push_back(searched[dim] ? 1 : x.shape[dim]);
  }
  if (x.rank() == 0 && keep && !op.attrs.flag("flatten")) shape = {1};
  if (element_count(line) == 0) fail("{} has no elements to search", to_string(x));
  if (dtype == DType::I32 && element_count(line) > std::numeric_limits<int32_t>::max()) {
    fail("the indices of {} do not fit in i32", to_string(x));
  }
  return {{dtype, shape}};
}

// The ranks agree on the extreme, and then on the lowest global index that has it.
Values search_across_ranks(Emitter& emitter, const Signature& op, ValueId x) {
  const bool largest = op.def->name == "argmax";
  const Type& type = op.operand(0);
  const std::vector<bool> searched = searched_dims(op);
  Ints axes;
  Shape line(type.rank(), 1);
  for (int dim = 0; dim < type.rank(); ++dim) {
    if (!searched[dim]) continue;
    axes.push_back(dim);
    line[dim] = type.shape[dim];
  }
  if (is_float(type.dtype)) {
    const double worst = (largest ? -1 : 1) * std::numeric_limits<double>::infinity();
    x = emitter.emit(largest ? "fmax" : "fmin", {x, emitter.scalar(worst, type.dtype)});
  }
  const ValueId best = emitter.emit(largest ? "max" : "min", {x}, {{"axis", axes}, {"keepdim", true}});
  const ValueId is_best = emitter.emit(largest ? "greater_equal" : "less_equal", {x, best});
  const int64_t count = element_count(line);
  const DType dtype = op.result().dtype;
  const ValueId indices =
      reshape_to(emitter, emitter.emit("arange", {}, {{"end", count}, {"dtype", dtype}}), line);
  const ValueId candidates = emitter.emit("where", {is_best, indices, emitter.scalar(count, dtype)});
  return {emitter.emit("min", {candidates}, {{"axis", axes}, {"keepdim", op.attrs.flag("keepdims")}})};
}

Rule arg_extreme_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  const std::vector<bool> searched = searched_dims(op);
  for (size_t dim = 0, out = 0; dim < searched.size(); ++dim) {
    const FactorKind kind = searched[dim] ? FactorKind::Normalized : FactorKind::Parallel;
    rule.operands[0][dim] = {rule.add_factor(op.operand(0).shape[dim], kind)};
    if (!searched[dim]) rule.results[0][out] = rule.operands[0][dim];
    if (!searched[dim] || op.attrs.flag("keepdims")) ++out;
  }
  rule.statistics = 2;
  rule.expand_split = [op](Emitter& emitter, const Values& operands, const auto& /*shards*/) {
    return search_across_ranks(emitter, op, operands[0]);
  };
  return rule;
}

Types infer_argsort(const Signature& op) {
  require_domain(op, 0, Domain::Real);
  axis_of(op);
  const Type& x = op.operand(0);
  return {{x.dtype, x.shape}, {DType::I64, x.shape}};
}

Types infer_topk(const Signature& op) {
  Types results = infer_argsort(op);
  const Type& x = op.operand(0);
  const int64_t k = op.attrs.integer("k");
  const int64_t length = x.rank() == 0 ? 1 : x.shape[axis_of(op)];
  if (k != kUnknown && (k < (x.rank() == 0 ? 1 : 0) || (length != kDynamic && k > length))) {
    fail("it cannot take {} elements along axis {} of {}", k, op.attrs.integer("axis"), to_string(x));
  }
  if (x.rank() == 0) return results;
  for (Type& result : results) result.shape[axis_of(op)] = k == kUnknown ? kDynamic : k;
  return results;
}

Rule sort_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  if (op.operand(0).rank() == 0) return rule;
  rule.factors[axis_of(op)].kind = FactorKind::Whole;
  return rule;
}

// Each rank offers the best of its own, and the offers are sorted. They stay in the order of their indices,
// so ties fall as on one device.
Values top_across_ranks(const Signature& op, Term x, int64_t shards) {
  const int axis = axis_of(op);
  const bool largest = op.attrs.flag("largest");
  const int64_t length = x.shape()[axis], each = (length + shards - 1) / shards;
  const int64_t k = op.attrs.integer("k"), offered = std::min(k, each);
  const auto with_length = [&](std::initializer_list<int64_t> sizes) {
    Shape shape = op.operand(0).shape;
    shape.insert(shape.erase(shape.begin() + axis), sizes);
    return shape;
  };
  if (each * shards > length) {
    const Tensor worst =
        !largest && is_float(x.dtype())
            ? scalar_of(NAN, x.dtype())
            : identity_of(reduction_for(largest ? Reduction::Max : Reduction::Min, x.dtype()), x.dtype());
    const Term filler(x.emitter(), x.emitter().constant(worst));
    x = x.with("concat", {filler.expanded(with_length({each * shards - length}))}, {{"axis", axis}});
  }
  Emitter& emitter = x.emitter();
  const Terms own =
      terms_of(emitter, emitter.emit_all("topk", {x.reshaped(with_length({shards, each})).id()},
                                         {{"k", offered}, {"axis", axis + 1}, {"largest", largest}}));
  const Term indices =
      own[1] + own[1].counting(shards, axis, own[1].rank()) * own[1].scalar(static_cast<double>(each));
  const Shape offers = with_length({shards * offered});
  const Terms sorted = terms_of(emitter, emitter.emit_all("argsort", {own[0].reshaped(offers).id()},
                                                          {{"axis", axis}, {"descending", largest}}));
  return ids_of(
      {sorted[0].sliced(axis, 0, k),
       indices.reshaped(offers).with("take_along_axis", {sorted[1].sliced(axis, 0, k)}, {{"axis", axis}})});
}

Rule topk_rule(const Signature& op) {
  Rule rule = sort_rule(op);
  const Type& x = op.operand(0);
  if (x.rank() == 0 || x.rank() == kMaxRank || op.result().size() == 0) return rule;
  const int axis = axis_of(op);
  rule.factors[axis] = {x.shape[axis], FactorKind::Normalized};
  rule.operands[0][axis] = {axis};
  rule.results[0][axis] = rule.results[1][axis] = {};
  rule.split_cost = [x, axis, k = op.attrs.integer("k")](const std::vector<int>& shards) {
    const int64_t offers = std::min(k * shards[axis], x.shape[axis]) * (x.size() / x.shape[axis]);
    return SplitCost{
        static_cast<double>(offers * (byte_size(x.dtype) + sizeof(int64_t))) * (shards[axis] - 1), 2};
  };
  rule.expand_split = [op, axis](Emitter& emitter, const Values& operands, const auto& shards) {
    return top_across_ranks(op, {emitter, operands[0]}, std::ssize(shards[axis]));
  };
  return rule;
}

OpDef arg_extreme_op(const char* name, const std::string& extreme) {
  return {
      .name = name,
      .summary = "The index of the first " + extreme +
                 " element along `axis`, or with `flatten` of the whole tensor. NaN loses to every number.",
      .operands = {"x"},
      .attrs = {{"axis", AttrKind::Int, -1},
                {"keepdims", AttrKind::Bool, false},
                {"flatten", AttrKind::Bool, false},
                {"dtype", AttrKind::DType, DType::I64}},
      .attr_operands = {"axis"},
      .infer = infer_arg_extreme,
      .rule = arg_extreme_rule,
      .channels_last = ChannelsLast::WithFirst,
      .to_channels_last = move_axis,
      .examples = {"f32[$a, $b]", R"(i32[$a, $b, $c] in 0..3 {axis = 1, keepdims = true, dtype = "i32"})",
                   "i64[$a, $b] {flatten = true}"},
  };
}

}  // namespace

void declare_search_ops(OpDefs& ops) {
  ops.push_back(arg_extreme_op("argmax", "largest"));
  ops.push_back(arg_extreme_op("argmin", "smallest"));
  ops.push_back({
      .name = "argsort",
      .summary = "x sorted along `axis`, and the index that each element had. NaN is above every number, and "
                 "equal elements always keep their order.",
      .operands = {"x"},
      .attrs = {{"axis", AttrKind::Int, -1},
                {"descending", AttrKind::Bool, false},
                {"stable", AttrKind::Bool, false}},
      .infer = infer_argsort,
      .rule = sort_rule,
      .gradient = gradients::of_sort,
      .examples = {"f32[$a, $b]", "i32[$a, $b, $c] {axis = 1, descending = true}"},
  });
  ops.push_back({
      .name = "topk",
      .summary = "The `k` largest or smallest elements along `axis` and their indices, in `argsort`'s order.",
      .operands = {"x"},
      .attrs = {{"k", AttrKind::Int, 1},
                {"axis", AttrKind::Int, -1},
                {"largest", AttrKind::Bool, true},
                {"sorted", AttrKind::Bool, true}},
      .attr_operands = {"k"},
      .infer = infer_topk,
      .rule = topk_rule,
      .gradient = gradients::of_sort,
      .examples = {"f32[$a, $b]", "i64[$a, 7, $b] {k = 3, axis = 1, largest = false}",
                   "i32[61] in 0..9 {k = 4}", "f32[50] {k = 2, largest = false}"},
  });
}

}  // namespace pirogue
