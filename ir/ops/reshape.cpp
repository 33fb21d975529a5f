// The ops that keep their operand's bytes and change at most its shape.

#include "ir/gradients/gradients.h"
#include "ir/ops/declare.h"
#include "ir/ops/reshape_rule.h"

namespace pirogue {
namespace {

Types with_shape(const Signature& op, Shape shape) {
  if (op.operand(0).kind != ValueKind::Dense) fail("x must be dense, but is {}", to_string(op.operand(0)));
  return {{op.operand(0).dtype, std::move(shape)}};
}

Types infer_reshape(const Signature& op) {
  const Type& x = op.operand(0);
  const Ints& wanted = op.attrs.ints("shape");
  if (op.is_runtime("shape")) return with_shape(op, Shape(wanted.size(), kDynamic));
  const int64_t count = x.size();
  Shape shape = wanted;
  int inferred = -1;
  for (int dim = 0; dim < static_cast<int>(wanted.size()); ++dim) {
    if (wanted[dim] < -1) fail("the shape {} has a negative dim", list_string(wanted));
    if (wanted[dim] == -1) {
      if (inferred >= 0) fail("the shape {} has more than one -1", list_string(wanted));
      inferred = dim;
      shape[dim] = 1;
    } else if (wanted[dim] == 0 && count != 0) {
      if (dim >= x.rank())
        fail("the 0 at place {} of {} copies no dim of {}", dim, list_string(wanted), to_string(x));
      shape[dim] = x.shape[dim];
    }
  }
  const int64_t known = element_count(shape);
  if (count == kDynamic || known == kDynamic) {
    if (inferred >= 0) shape[inferred] = kDynamic;
    return with_shape(op, shape);
  }
  if (inferred >= 0 ? known == 0 || count % known != 0 : known != count) {
    fail("cannot reshape {} ({} elements) to {}", to_string(x), count, list_string(wanted));
  }
  if (inferred >= 0) shape[inferred] = count / known;
  return with_shape(op, shape);
}

Types infer_flatten(const Signature& op) {
  const Shape& x = op.operand(0).shape;
  if (!op.runtime_attrs.empty()) fail("its axes must be constant");
  const int rank = std::max(op.operand(0).rank(), 1);
  const int start = wrap_axis(op.attrs.integer("start_axis"), rank);
  const int stop = wrap_axis(op.attrs.integer("stop_axis"), rank);
  if (start > stop) fail("start_axis {} comes after stop_axis {}", start, stop);
  if (x.empty()) return with_shape(op, {1});
  Shape shape(x.begin(), x.begin() + start);
  shape.push_back(element_count(std::span(x).subspan(start, stop - start + 1)));
  shape.insert(shape.end(), x.begin() + stop + 1, x.end());
  return with_shape(op, shape);
}

// Of a squeeze. A scalar has a dim 0 for this purpose.
std::vector<bool> named_dims(const Signature& op) {
  std::vector<bool> named(std::max(op.operand(0).rank(), 1));
  for (const int64_t axis : op.attrs.ints("axis"))
    named[wrap_axis(axis, static_cast<int>(named.size()))] = true;
  return named;
}

Types infer_squeeze(const Signature& op) {
  const Type& x = op.operand(0);
  const Ints& axes = op.attrs.ints("axis");
  if (op.is_runtime("axis")) return with_shape(op, Shape(std::max<int>(x.rank() - axes.size(), 0), kDynamic));
  const std::vector<bool> named = named_dims(op);
  Shape shape;
  for (int dim = 0; dim < x.rank(); ++dim) {
    // A named dim of unknown size is taken to be 1 until `specialize` knows better.
    const bool dropped = axes.empty() ? x.shape[dim] == 1 : named[dim] && compatible(x.shape[dim], 1);
    if (!dropped) shape.push_back(x.shape[dim]);
  }
  return with_shape(op, shape);
}

Types infer_unsqueeze(const Signature& op) {
  Shape shape = op.operand(0).shape;
  const Ints& axes = op.attrs.ints("axis");
  if (axes.size() > kMaxRank) fail("a tensor may have {} dims, not {}", kMaxRank, shape.size() + axes.size());
  if (op.is_runtime("axis")) return with_shape(op, Shape(shape.size() + axes.size(), kDynamic));
  for (const int64_t axis : axes)
    shape.insert(shape.begin() + wrap_axis(axis, static_cast<int>(shape.size()) + 1), 1);
  return with_shape(op, shape);
}

std::vector<bool> none_of_dims(const Type& type) { return std::vector<bool>(type.rank()); }

Rule assign_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  rule.linear = {{0}};
  rule.only_moves_data = true;
  return rule;
}

Rule any_reshape_rule(const Signature& op) {
  return reshape_rule(op, none_of_dims(op.operand(0)), none_of_dims(op.result()));
}

Rule flatten_rule(const Signature& op) {
  std::vector<bool> dropped = none_of_dims(op.operand(0));
  if (dropped.empty()) return any_reshape_rule(op);
  const int start = wrap_axis(op.attrs.integer("start_axis"), op.operand(0).rank());
  const int stop = wrap_axis(op.attrs.integer("stop_axis"), op.operand(0).rank());
  std::fill(dropped.begin() + start + 1, dropped.begin() + stop + 1, true);
  return reshape_rule(op, dropped, none_of_dims(op.result()));
}

Rule squeeze_rule(const Signature& op) { return reshape_rule(op, named_dims(op), none_of_dims(op.result())); }

Rule unsqueeze_rule(const Signature& op) {
  std::vector<bool> added = none_of_dims(op.operand(0));
  for (const int64_t axis : op.attrs.ints("axis")) {
    added.insert(added.begin() + wrap_axis(axis, static_cast<int>(added.size()) + 1), true);
  }
  return reshape_rule(op, none_of_dims(op.operand(0)), added);
}

OpDef view_op(std::string name, std::string summary, std::vector<AttrDef> attrs,
              Types (*infer)(const Signature&), Rule (*rule)(const Signature&), Strings examples) {
  OpDef def{
      .name = std::move(name), .summary = std::move(summary), .operands = {"x"}, .attrs = std::move(attrs)};
  if (def.attrs.size() == 1) def.attr_operands = {def.attrs[0].name};
  def.traits = kView;
  def.infer = infer;
  def.rule = rule;
  def.gradient = gradients::of_view;
  def.examples = std::move(examples);
  return def;
}

}  // namespace

void declare_reshape_ops(OpDefs& ops) {
  ops.push_back(view_op("assign", "The same value.", {},
                        [](const Signature& op) { return Types{op.operand(0)}; }, assign_rule,
                        {"f32[$a, $b]"}));
  ops.back().channels_last = ChannelsLast::WithFirst;
  ops.push_back(view_op("reshape",
                        "The same elements under `shape`, in which 0 copies x's dim and one -1 is inferred.",
                        {{"shape", AttrKind::Ints}}, infer_reshape, any_reshape_rule,
                        {"f32[$a, $b, $c] {shape = [0, -1]}", "f32[$a, $b, $c] {shape = [$c, $a, $b]}",
                         "i64[12, $a] {shape = [2, 6, 1, $a]}", "f32[4, 6, $a] {shape = [6, -1]}"}));
  ops.push_back(view_op("flatten", "Merges the dims from `start_axis` through `stop_axis`.",
                        {{"start_axis", AttrKind::Int, 0}, {"stop_axis", AttrKind::Int, -1}}, infer_flatten,
                        flatten_rule,
                        {"f32[$a, $b, $c] {start_axis = 1}", "f32[$a, $b, $c] {stop_axis = 1}", "f32[]"}));
  ops.push_back(view_op("squeeze", "Drops those of the dims in `axis` that have size 1, or all such dims.",
                        {{"axis", AttrKind::Ints, Ints{}}}, infer_squeeze, squeeze_rule,
                        {"f32[$a, 1, $b, 1] {axis = [1]}", "f32[1, $a, 1, $b]"}));
  ops.back().traits |= kGuessesRank;
  ops.push_back(view_op("unsqueeze", "Inserts a dim of size 1 at each axis in turn.",
                        {{"axis", AttrKind::Ints}}, infer_unsqueeze, unsqueeze_rule,
                        {"f32[$a, $b] {axis = [0, -1]}", "f32[$a, 1, $b] {axis = [1]}"}));
}

}  // namespace pirogue
