// Legacy arithmetic whose meaning differs from PIR's.

#include <numeric>

#include "ir/op_def.h"
#include "passes/legacy/legacy_op.h"

namespace pirogue {
namespace {

// Puts the first dim of `small` at dim `axis` of a tensor of `rank` dims.
ValueId align(LegacyOp& op, ValueId small, int64_t axis, int rank) {
  if (axis > rank) fail("the axis {} is beyond the {} dims of its larger operand", axis, rank);
  const int small_rank = op.rank(small);
  const int64_t missing = axis < 0 ? 0 : rank - axis - small_rank;
  if (missing == 0 || small_rank == 0) return small;
  Ints axes(std::abs(missing));
  std::iota(axes.begin(), axes.end(), small_rank + std::min<int64_t>(missing, 0));
  // Old releases let trailing dims of size 1 stick out.
  return op.emit(missing > 0 ? "unsqueeze" : "squeeze", {small}, {{"axis", axes}});
}

void translate_binary(std::string_view name, LegacyOp& op) {
  ValueId x = op.input("X");
  ValueId y = op.input("Y");
  const int64_t axis = op.integer("axis", -1);
  if (op.rank(x) >= op.rank(y)) {
    y = align(op, y, axis, op.rank(x));
  } else {
    x = align(op, x, axis, op.rank(y));
  }
  op.give("Out", Call(op, name, {x, y}).emit());
}

void translate_reduction(std::string_view name, LegacyOp& op) {
  ValueId x = op.input("X");
  if (op.attr("out_dtype") != nullptr) x = op.emit("cast", {x}, {{"dtype", op.dtype("out_dtype")}});
  Call call(op, name, {x});
  call.set("axis", Ints{0}).take("axis", "dim|axis").take("keepdim", "keep_dim|keepdim");
  if (op.flag("reduce_all", false)) call.set("axis", Ints{});
  op.give("Out", call.emit());
}

ValueId scaled(LegacyOp& op, ValueId x, double factor, double bias = 0) {
  return factor == 1 && bias == 0 ? x : op.emit("scale", {x}, {{"scale", factor}, {"bias", bias}});
}

void translate_matmul(LegacyOp& op) {
  Call call(op, "matmul", {op.input("X"), op.input("Y")});
  call.take("transpose_x", "transpose_X").take("transpose_y", "transpose_Y");
  op.give("Out", scaled(op, call.emit(), op.number("alpha", 1)));
}

// x's dims from `split` on, times y's dims before `y_split`. The other dims stay as they are.
ValueId contract(LegacyOp& op, ValueId x, int64_t split, ValueId y, int64_t y_split) {
  if (split < 1 || split >= op.rank(x) || y_split < 1 || y_split >= op.rank(y)) {
    fail("it cannot make matrices of {} at dim {} and {} at dim {}", to_string(op.type(x)), split,
         to_string(op.type(y)), y_split);
  }
  const auto merge = [&](ValueId value, int64_t first, int64_t last) {
    return first == last ? value : op.emit("flatten", {value}, {{"start_axis", first}, {"stop_axis", last}});
  };
  const ValueId matrix = merge(merge(y, y_split, op.rank(y) - 1), 0, y_split - 1);
  const ValueId product = op.emit("matmul", {merge(x, split, op.rank(x) - 1), matrix});
  if (y_split == op.rank(y) - 1) return product;
  const auto dims = [&](ValueId value, int64_t first, int64_t end) {
    return op.emit("slice", {op.emit("shape64", {value})}, {{"axes", 0}, {"starts", first}, {"ends", end}});
  };
  return op.emit("reshape", {product, op.emit("concat", {dims(x, 0, split), dims(y, y_split, op.rank(y))})});
}

void translate_mul(LegacyOp& op) {
  op.give("Out", contract(op, op.input("X"), op.integer("x_num_col_dims", 1), op.input("Y"),
                          op.integer("y_num_col_dims", 1)));
}

void translate_fc(LegacyOp& op) {
  ValueId out = contract(op, op.input("Input"), op.integer("in_num_col_dims", 1), op.input("W"), 1);
  if (const ValueId bias = op.optional_input("Bias"); bias != kNoValue) out = op.emit("add", {out, bias});
  const std::string activation = op.string("activation_type", "");
  if (activation.empty()) return op.give("Out", out);
  const OpDef* def = find_op(activation);
  if (def == nullptr || !def->has(kElementwise)) fail("there is no activation '{}'", activation);
  op.give("Out", op.emit(activation, {out}));
}

// The next three lost their attributes in PIR.
void translate_relu6(LegacyOp& op) {
  const ValueId x = op.input("X");
  const double threshold = op.number("threshold", 6);
  op.give("Out",
          threshold == 6 ? op.emit("relu6", {x}) : op.emit("clip", {x}, {{"min", 0}, {"max", threshold}}));
}

void translate_hard_swish(LegacyOp& op) {
  const ValueId x = op.input("X");
  const double offset = op.number("offset", 3);
  const double scale = op.number("scale", 6);
  const double threshold = op.number("threshold", 6);
  if (offset == 3 && scale == 6 && threshold == 6) return op.give("Out", op.emit("hardswish", {x}));
  const ValueId gate = op.emit("clip", {scaled(op, x, 1, offset)}, {{"min", 0}, {"max", threshold}});
  op.give("Out", scaled(op, op.emit("multiply", {x, gate}), 1 / scale));
}

void translate_swish(LegacyOp& op) {
  const ValueId x = op.input("X");
  const double beta = op.number("beta", 1);
  op.give("Out", beta == 1 ? op.emit("swish", {x})
                           : op.emit("multiply", {x, op.emit("sigmoid", {scaled(op, x, beta)})}));
}

// x over its Euclidean length along `axis`.
void translate_norm(LegacyOp& op) {
  const ValueId x = op.input("X");
  const ValueId squares =
      op.emit("sum", {op.emit("square", {x})}, {{"axis", op.integer("axis", 1)}, {"keepdim", true}});
  const ValueId length = op.emit("sqrt", {scaled(op, squares, 1, op.number("epsilon", 1e-10))});
  op.give_each("Out Norm", {op.emit("divide", {x, length}), length});
}

// `names` holds "legacy=ours", or a name that has not changed.
void add_family(Translations& translations, std::string_view names,
                void (*translate)(std::string_view, LegacyOp&)) {
  for (const std::string_view entry : split_words(names)) {
    const std::vector<std::string_view> sides = split_words(entry, '=');
    translations[std::string(sides[0])] = [translate, name = sides.back()](LegacyOp& op) {
      translate(name, op);
    };
  }
}

}  // namespace

void add_math_translations(Translations& translations) {
  add_family(
      translations,
      "elementwise_add=add elementwise_sub=subtract elementwise_mul=multiply elementwise_div=divide "
      "elementwise_max=maximum elementwise_min=minimum elementwise_fmax=fmax elementwise_fmin=fmin "
      "elementwise_mod=remainder elementwise_floordiv=floor_divide elementwise_pow equal not_equal less_than "
      "less_equal greater_than greater_equal logical_and logical_or logical_xor bitwise_and bitwise_or "
      "bitwise_xor",
      translate_binary);
  add_family(
      translations,
      "reduce_sum=sum reduce_mean=mean reduce_prod=prod reduce_max=max reduce_min=min reduce_amax=amax "
      "reduce_amin=amin reduce_all=all reduce_any=any logsumexp",
      translate_reduction);
  translations["fc"] = translate_fc;
  translations["hard_swish"] = translate_hard_swish;
  translations["matmul"] = translate_matmul;
  translations["mul"] = translate_mul;
  translations["norm"] = translate_norm;
  translations["relu6"] = translate_relu6;
  translations["swish"] = translate_swish;
}

}  // namespace pirogue
