// Ops that make a tensor from attributes, or from another tensor's shape.

#include <cmath>
#include <utility>

#include "ir/gradients/gradients.h"
#include "ir/host_tensor.h"
#include "ir/ops/numbers.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

constexpr double kLongest = 0x1p48;
constexpr int64_t kLargestInF64 = int64_t{1} << 53;  // beyond it, f64 lacks some integers

int64_t range_length(const Signature& op) {
  const auto* start = op.attrs.at("start").get_if<int64_t>();
  const auto* end = op.attrs.at("end").get_if<int64_t>();
  const auto* step = op.attrs.at("step").get_if<int64_t>();
  if (op.attrs.number("step") == 0) fail("its step must not be 0");
  const double steps = (op.attrs.number("end") - op.attrs.number("start")) / op.attrs.number("step");
  if (!(steps < kLongest)) fail("the range {} is too long", to_string(op.attrs));
  if (start != nullptr && end != nullptr && step != nullptr) {
    // Doubles do not hold every large integer.
    if (*step > 0 ? *end <= *start : *end >= *start) return 0;
    const uint64_t span = static_cast<uint64_t>(std::max(*start, *end)) - std::min(*start, *end);
    return static_cast<int64_t>((span - 1) / (*step > 0 ? *step : 0 - static_cast<uint64_t>(*step)) + 1);
  }
  // In the result's precision, so that a step such as 0.1 gives one count however it was stored.
  const auto rounded = [&](const char* name) { return static_cast<float>(op.attrs.number(name)); };
  const bool single = accumulator_of(op.attrs.dtype("dtype")) == DType::F32;
  const double count = single ? (rounded("end") - rounded("start")) / rounded("step") : steps;
  if (!(count < kLongest)) fail("the range {} is too long", to_string(op.attrs));
  return count > 0 ? static_cast<int64_t>(std::ceil(count)) : 0;
}

void require_range_to_fit(const Signature& op, int64_t length, DType dtype) {
  require_fit(op, "start", dtype);
  // Between two integers of 64 bits all fit, and a double could round the last of them out of range.
  if (dtype == DType::I64 && op.attrs.at("end").get_if<int64_t>() != nullptr) return;
  require_fit(op.attrs.number("start") + static_cast<double>(length - 1) * op.attrs.number("step"), dtype);
}

Types infer_arange(const Signature& op) {
  const DType dtype = op.attrs.dtype("dtype");
  if (!is_float(dtype) && !is_integer(dtype)) fail("it cannot count in {}", to_string(dtype));
  if (!op.runtime_attrs.empty()) return {{dtype, {kDynamic}}};
  const int64_t count = op.attrs.integer("count");
  if (count >= 0) return {{dtype, {count}}};
  const int64_t length = range_length(op);
  if (length > 0) require_range_to_fit(op, length, dtype);
  return {{dtype, {length}}};
}

Rule arange_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  rule.localize = [](LocalOp& local) {
    local.attrs.set("skip", local.attrs.integer("skip") + local.results[0][0].begin);
    local.attrs.set("count", local.results[0][0].size());
  };
  return rule;
}

template <DType kDType>
Types infer_shape(const Signature& op) {
  require_dense(op);
  require_fit(op.operand(0).shape, kDType);
  return {{kDType, {op.operand(0).rank()}}};
}

template <DType kDType>
Values expand_shape(Emitter& emitter, const Signature& op, const Values& /*operands*/) {
  const Type& x = op.operand(0);
  return {emitter.constant(converted(Tensor::of({x.rank()}, x.shape), kDType))};
}

Types infer_numel(const Signature& op) {
  require_dense(op);
  return {{DType::I64, {}}};
}

Values expand_numel(Emitter& emitter, const Signature& op, const Values& /*operands*/) {
  return {emitter.scalar(op.operand(0).size(), DType::I64)};
}

Values expand_as_full(Emitter& emitter, const Signature& op, const Values& /*operands*/) {
  const Type type = op.def->infer(op)[0];
  return {emitter.emit("full", {},
                       {{"shape", type.shape}, {"value", op.attrs.at("value")}, {"dtype", type.dtype}})};
}

Types infer_full_like(const Signature& op) {
  require_dense(op);
  const Type& x = op.operand(0);
  const DType dtype = op.attrs.string("dtype").empty() ? x.dtype : op.attrs.dtype("dtype");
  require_fit(op, "value", dtype);
  return {{dtype, x.shape}};
}

Types infer_full_batch_size_like(const Signature& op) {
  require_dense(op);
  require_fit(op, "value", op.attrs.dtype("dtype"));
  const Type& input = op.operand(0);
  Ints dims = op.attrs.ints("shape");
  const int from = wrap_axis(op.attrs.integer("input_dim_idx"), input.rank());
  const int to = wrap_axis(op.attrs.integer("output_dim_idx"), static_cast<int>(dims.size()));
  dims[to] = 0;
  Shape shape = shape_from(dims);
  const bool has_sequences = from == 0 && !input.lod.empty();
  shape[to] = has_sequences ? static_cast<int64_t>(input.lod.back().size()) - 1 : input.shape[from];
  return {{op.attrs.dtype("dtype"), shape}};
}

Types infer_full_with_tensor(const Signature& op) {
  require_dense(op);
  require_count(op, 0, 1, "value");
  return {{op.attrs.dtype("dtype"), shape_from(op.attrs.ints("shape"))}};
}

Rule full_with_tensor_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  rule.operands[0] = TensorFactors(op.operand(0).rank());
  rule.localize = [](LocalOp& local) { local.attrs.set("shape", shape_of(local.results[0])); };
  return rule;
}

Types infer_assign_value(const Signature& op) {
  if (!op.runtime_attrs.empty()) fail("its shape and values must be constant");
  const Shape shape = shape_from(op.attrs.ints("shape"));
  require_filled(op.attrs.at("values"), shape, op.attrs.dtype("dtype"));
  return {{op.attrs.dtype("dtype"), shape}};
}

Values expand_assign_value(Emitter& emitter, const Signature& op, const Values& /*operands*/) {
  return {emitter.constant(
      listed_tensor(op.attrs.at("values"), op.attrs.ints("shape"), op.attrs.dtype("dtype")))};
}

Types infer_linspace(const Signature& op) {
  if (!op.is_runtime("number") && op.attrs.integer("number") < 0) fail("its number must not be negative");
  const DType dtype = op.attrs.dtype("dtype");
  for (const char* name : {"start", "stop"}) {
    require_fit(op, name, dtype);
    const auto* end = op.attrs.at(name).get_if<int64_t>();
    if (dtype == DType::I64 && end != nullptr && (*end > kLargestInF64 || *end < -kLargestInF64))
      fail("it computes in f64, so {} must lie between -2^53 and 2^53, and {} does not", name, *end);
  }
  return {{dtype, shape_from({op.attrs.integer("number")})}};
}

// Each half counts from its own end, so that both ends are exact.
Values expand_linspace(Emitter& emitter, const Signature& op, const Values& /*operands*/) {
  const DType dtype = op.attrs.dtype("dtype");
  const auto end_point = [&](const char* name) { return to_doubles(scalar_of(op.attrs.at(name), dtype))[0]; };
  const int64_t number = op.attrs.integer("number");
  const double step =
      number > 1 ? (end_point("stop") - end_point("start")) / static_cast<double>(number - 1) : 0;
  const auto places = [&](int64_t first) {
    return emitter.emit("arange", {}, {{"start", first}, {"end", first + number}, {"dtype", DType::F64}});
  };
  const ValueId from_start = places(0);
  const ValueId rising = emitter.emit("scale", {from_start}, {{"scale", step}, {"bias", end_point("start")}});
  const ValueId falling =
      emitter.emit("scale", {places(1 - number)}, {{"scale", step}, {"bias", end_point("stop")}});
  const ValueId is_early =
      emitter.emit("less_than", {from_start, emitter.scalar(std::max<int64_t>(number / 2, 1), DType::F64)});
  return {cast_to(emitter, emitter.emit("where", {is_early, rising, falling}), dtype)};
}

Types infer_eye(const Signature& op) {
  const int64_t rows = op.attrs.integer("num_rows");
  const int64_t columns = op.attrs.integer("num_columns");
  return {{op.attrs.dtype("dtype"), shape_from({rows, columns == -1 ? rows : columns})}};
}

Values expand_eye(Emitter& emitter, const Signature& op, const Values& /*operands*/) {
  const Type type = infer_eye(op)[0];
  const ValueId rows =
      reshape_to(emitter, emitter.emit("arange", {}, {{"end", type.shape[0]}}), {type.shape[0], 1});
  const ValueId columns = emitter.emit("arange", {}, {{"end", type.shape[1]}});
  return {cast_to(emitter, emitter.emit("equal", {rows, columns}), type.dtype)};
}

Types infer_random(const Signature& op) {
  const DType dtype = op.attrs.dtype("dtype");
  if (!is_float(dtype)) fail("it cannot draw values of type {}", to_string(dtype));
  const Shape shape = shape_from(op.attrs.ints("shape"));
  const size_t strides = op.attrs.ints("global_strides").size();
  if (strides != 0 && strides != shape.size()) fail("its global_strides do not fit {}", shape_string(shape));
  return {{dtype, shape}};
}

Rule random_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  const Ints& given = op.attrs.ints("global_strides");
  rule.localize = [strides = given.empty() ? strides_of(op.result().shape) : given](LocalOp& local) {
    auto skip = static_cast<uint64_t>(local.attrs.integer("skip"));
    for (size_t dim = 0; dim < strides.size(); ++dim)
      skip += static_cast<uint64_t>(local.results[0][dim].begin) * static_cast<uint64_t>(strides[dim]);
    local.attrs.set("shape", shape_of(local.results[0]));
    local.attrs.set("skip", static_cast<int64_t>(skip));
    local.attrs.set("global_strides", strides);
  };
  return rule;
}

OpDef random_op(const char* name, const std::string& summary, AttrDef first, AttrDef second) {
  return {
      .name = name,
      .summary =
          summary +
          " With seed 0 they are [fresh](cpp-api.md#random-numbers) in each run and in each turn of a loop; "
          "`stream`, which each op is given when it is made, keeps two such ops independent. With another "
          "seed they are the same every time, as in Paddle, though not Paddle's numbers. They are the same "
          "under every sharding: a rank finds its global indices from `skip` and `global_strides`.",
      .attrs = {{"shape", AttrKind::Ints},
                std::move(first),
                std::move(second),
                {"seed", AttrKind::Int, 0},
                {"dtype", AttrKind::DType, DType::F32},
                {"skip", AttrKind::Int, 0},
                {"global_strides", AttrKind::Ints, Ints{}},
                {"stream", AttrKind::Int, 0}},
      .attr_operands = {"shape"},
      .infer = infer_random,
      .rule = random_rule,
      .keyed_form = std::string("keyed_") + name,
      .examples = {"{shape = [$a, $b, $c], seed = 7}"}};
}

Types infer_keyed_random(const Signature& op) {
  require_dense(op);
  require_dtype(op, 0, {DType::I64});
  require_rank(op, 0, 0);
  return infer_random(op);
}

OpDef keyed_form_of(OpDef op) {
  op.summary =
      "`" + op.name +
      "`, drawn from `key` and `stream`. `specialize` makes it, with a key that changes with each run and "
      "each turn of a loop. Not a Paddle op.";
  op.name = std::exchange(op.keyed_form, {});
  op.operands = {"key"};
  std::erase_if(op.attrs, [](const AttrDef& attr) { return attr.name == "seed"; });
  op.infer = infer_keyed_random;
  op.examples = {"i64[] {shape = [$a, $b, $c], stream = 7}"};
  return op;
}

void declare_shape_ops(OpDefs& ops) {
  ops.push_back({.name = "shape",
                 .summary = "The global shape of x, as i32, which must hold its sizes.",
                 .operands = {"x"},
                 .infer = infer_shape<DType::I32>,
                 .expand = expand_shape<DType::I32>,
                 .examples = {"f32[$a, $b]"}});
  ops.push_back({.name = "shape64",
                 .summary = "The global shape of x, as i64.",
                 .operands = {"x"},
                 .infer = infer_shape<DType::I64>,
                 .expand = expand_shape<DType::I64>,
                 .examples = {"f32[$a, $b]"}});
  ops.push_back({.name = "numel",
                 .summary = "How many elements x has.",
                 .operands = {"x"},
                 .infer = infer_numel,
                 .expand = expand_numel,
                 .examples = {"f32[$a, $b]"}});
}

void declare_fill_ops(OpDefs& ops) {
  const AttrDef dtype = {"dtype", AttrKind::DType, DType::F32};
  ops.push_back({
      .name = "full_like",
      .summary = "`value` everywhere, in x's shape and, with no `dtype`, x's element type.",
      .operands = {"x"},
      .attrs = {{"value", AttrKind::Scalar}, {"dtype", AttrKind::DType, ""}},
      .attr_operands = {"value"},
      .traits = kKeepsLod | kRuleTakesRuntimeAttrs | kStopsGradient,
      .infer = infer_full_like,
      .rule = Rule::elementwise,
      .expand = expand_as_full,
      .examples = {"f32[$a, $b] {value = 1.5}"},
  });
  ops.push_back({
      .name = "full_batch_size_like",
      .summary =
          "`value` everywhere, in `shape` with one dim taken from the input. Of an input with sequence "
          "offsets, dim 0 counts the sequences.",
      .operands = {"input"},
      .attrs = {{"shape", AttrKind::Ints},
                dtype,
                {"value", AttrKind::Scalar, 0.0},
                {"input_dim_idx", AttrKind::Int, 0},
                {"output_dim_idx", AttrKind::Int, 0}},
      .traits = kStopsGradient,
      .infer = infer_full_batch_size_like,
      .expand = expand_as_full,
      .examples = {"f32[$a, $b] {shape = [2, -1, $c], value = 1.5, output_dim_idx = 1}"},
  });
  ops.push_back({
      .name = "full_with_tensor",
      .summary = "The one element of `value`, converted as by `cast`, everywhere in `shape`.",
      .operands = {"value"},
      .attrs = {{"shape", AttrKind::Ints}, dtype},
      .attr_operands = {"shape"},
      .infer = infer_full_with_tensor,
      .rule = full_with_tensor_rule,
      .gradient = PIROGUE_GRADIENT(g.op("sum").reshaped(x.shape())),
      .examples = {"f32[1] {shape = [$a, $b]}"},
  });
  ops.push_back({
      .name = "assign_value",
      .summary = "`values`, in `shape`.",
      .attrs = {{"shape", AttrKind::Ints}, dtype, {"values", AttrKind::Numbers}},
      .infer = infer_assign_value,
      .expand = expand_assign_value,
      .examples = {"{shape = [2, 2], values = [1.0, 2.0, 3.0, 4.0]}"},
  });
}

}  // namespace

void declare_generate_ops(OpDefs& ops) {
  declare_shape_ops(ops);
  declare_fill_ops(ops);
  ops.push_back({
      .name = "arange",
      .summary =
          "start, start + step and so on, stopping short of `end`. A rank makes `count` of them, after "
          "the first `skip`.",
      .attrs = {{"start", AttrKind::Scalar, 0},
                {"end", AttrKind::Scalar},
                {"step", AttrKind::Scalar, 1},
                {"dtype", AttrKind::DType, DType::I64},
                {"skip", AttrKind::Int, 0},
                {"count", AttrKind::Int, -1}},
      .attr_operands = {"start", "end", "step"},
      .infer = infer_arange,
      .rule = arange_rule,
      .examples = {"{end = $a}", R"({start = $a, end = -1.0, step = -0.75, dtype = "f32"})"},
  });
  ops.push_back({
      .name = "linspace",
      .summary = "`number` evenly spaced values from `start` through `stop`.",
      .attrs = {{"start", AttrKind::Scalar},
                {"stop", AttrKind::Scalar},
                {"number", AttrKind::Int},
                {"dtype", AttrKind::DType, DType::F32}},
      .attr_operands = {"start", "stop", "number"},
      .infer = infer_linspace,
      .expand = expand_linspace,
      .examples = {"{start = -1.0, stop = 2.0, number = $a}"},
  });
  ops.push_back({
      .name = "eye",
      .summary = "A matrix with ones on its diagonal; square if `num_columns` is -1.",
      .attrs = {{"num_rows", AttrKind::Int},
                {"num_columns", AttrKind::Int, -1},
                {"dtype", AttrKind::DType, DType::F32}},
      .attr_operands = {"num_rows", "num_columns"},
      .infer = infer_eye,
      .expand = expand_eye,
      .examples = {"{num_rows = $a, num_columns = $b}"},
  });
  ops.push_back(random_op("uniform", "Values drawn evenly between `min` and `max`.",
                          {"min", AttrKind::Float, -1.0}, {"max", AttrKind::Float, 1.0}));
  ops.back().attr_operands = {"shape", "min", "max"};
  ops.push_back(keyed_form_of(ops.back()));
  ops.push_back(random_op("gaussian", "Values drawn from a normal distribution.",
                          {"mean", AttrKind::Float, 0.0}, {"std", AttrKind::Float, 1.0}));
  ops.push_back(keyed_form_of(ops.back()));
}

}  // namespace pirogue
