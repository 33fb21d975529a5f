// Softmax and the norm layers.

#include "ir/ops/normalize.h"

#include <numeric>

#include "ir/gradients/gradients.h"
#include "ir/ops/channels_last.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

Attrs over(Ints dims) { return {{"axis", std::move(dims)}, {"keepdim", true}}; }

Types infer_softmax(const Signature& op) {
  require_domain(op, 0, Domain::Float);
  axis_of(op);
  return {op.operand(0)};
}

Rule softmax_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  if (op.operand(0).rank() == 0) return rule;
  const int axis = axis_of(op);
  if (op.operand(0).size() > 0) rule.factors[axis].kind = FactorKind::Normalized;
  rule.statistics = 2;
  rule.expand_split = [axis, dtype = op.result().dtype, logarithm = op.def->name == "log_softmax"](
                          Emitter& emitter, const Values& operands, const auto& /*shards*/) {
    const ValueId x = cast_to(emitter, operands[0], accumulator_of(dtype));
    const ValueId shifted = emitter.emit("subtract", {x, emitter.emit("max", {x}, over({axis}))});
    const ValueId terms = emitter.emit("exp", {shifted});
    const ValueId total = emitter.emit("sum", {terms}, over({axis}));
    const ValueId result = logarithm ? emitter.emit("subtract", {shifted, emitter.emit("log", {total})})
                                     : emitter.emit("divide", {terms, total});
    return Values{cast_to(emitter, result, dtype)};
  };
  return rule;
}

struct Standardized {
  ValueId value;
  ValueId mean;  // these two keep the dims that they are taken over
  ValueId variance;
};

ValueId divide_by_deviation(Emitter& emitter, ValueId x, ValueId variance, double epsilon) {
  const ValueId inverse = emitter.emit("rsqrt", {emitter.emit("scale", {variance}, {{"bias", epsilon}})});
  return emitter.emit("multiply", {x, inverse});
}

// The variance is that of the centred values: the mean of squares less the squared mean would cancel. They
// are centred twice, since the first mean is off by its rounding, which may be more than a nearly flat x
// varies.
Standardized standardize(Emitter& emitter, ValueId operand, const Ints& dims, double epsilon) {
  const ValueId x = cast_to(emitter, operand, accumulator_of(emitter.type(operand).dtype));
  const ValueId mean = emitter.emit("mean", {x}, over(dims));
  const ValueId rough = emitter.emit("subtract", {x, mean});
  const ValueId centred = emitter.emit("subtract", {rough, emitter.emit("mean", {rough}, over(dims))});
  const ValueId variance = emitter.emit("mean", {emitter.emit("square", {centred})}, over(dims));
  return {divide_by_deviation(emitter, centred, variance, epsilon), mean, variance};
}

// x * scale + bias, those being operands[first] and the next if they are there, reshaped to `shape`.
ValueId scale_and_shift(Emitter& emitter, ValueId x, const Values& operands, size_t first,
                        const Shape& shape) {
  for (size_t i = first; i < std::min(first + 2, operands.size()); ++i) {
    if (operands[i] == kNoValue) continue;
    const ValueId term = reshape_to(emitter, cast_to(emitter, operands[i], emitter.type(x).dtype), shape);
    x = emitter.emit(i == first ? "multiply" : "add", {x, term});
  }
  return x;
}

// Checks that every operand holds floats, and that those after x have `count` elements.
void require_terms(const Signature& op, int64_t count) {
  require_domain(op, 0, Domain::Float);
  for (int i = 1; i < op.operand_count(); ++i) {
    if (!op.has(i)) continue;
    require_domain(op, i, Domain::Float);
    const std::string& name = op.def->operands[i];
    require_count(op, i, count, name.substr(0, name.find('?')));
  }
}

int first_normalized_dim(const Signature& op) {
  return wrap_axis(op.attrs.integer("begin_norm_axis"), op.operand(0).rank());
}

Shape normalized_shape(const Signature& op) {
  return {op.operand(0).shape.begin() + first_normalized_dim(op), op.operand(0).shape.end()};
}

Types infer_layer_norm(const Signature& op) {
  const Type& x = op.operand(0);
  require_terms(op, element_count(normalized_shape(op)));
  const Type statistic{accumulator_of(x.dtype),
                       {x.shape.begin(), x.shape.begin() + first_normalized_dim(op)}};
  return {x, statistic, statistic};
}

Rule layer_norm_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  const Type& x = op.operand(0);
  const int first = first_normalized_dim(op);
  const Shape inner = normalized_shape(op);
  const FactorKind inner_kind = x.size() > 0 ? FactorKind::Normalized : FactorKind::Whole;
  for (int dim = 0; dim < x.rank(); ++dim) {
    rule.add_factor(x.shape[dim], dim < first ? FactorKind::Parallel : inner_kind);
    rule.operands[0][dim] = rule.results[0][dim] = {dim};
    if (dim < first) rule.results[1][dim] = rule.results[2][dim] = {dim};
    for (int i = 1; i < op.operand_count() && dim >= first; ++i) {
      if (op.has(i) && op.operand(i).shape == inner) rule.operands[i][dim - first] = {dim};
    }
  }
  rule.statistics = 3;
  rule.expand_split = [x, first, inner, outer = op.result(1).shape, epsilon = op.attrs.number("epsilon")](
                          Emitter& emitter, const Values& operands, const auto& /*shards*/) {
    const Standardized parts = standardize(emitter, operands[0], dims_from(first, x.rank()), epsilon);
    return Values{cast_to(emitter, scale_and_shift(emitter, parts.value, operands, 1, inner), x.dtype),
                  reshape_to(emitter, parts.mean, outer), reshape_to(emitter, parts.variance, outer)};
  };
  return rule;
}

Types infer_rms_norm(const Signature& op) {
  require_terms(op, element_count(normalized_shape(op)));
  return {op.operand(0)};
}

Values expand_rms_norm(Emitter& emitter, const Signature& op, const Values& operands) {
  const Type& type = op.operand(0);
  const ValueId x = cast_to(emitter, operands[0], accumulator_of(type.dtype));
  const ValueId power = emitter.emit("mean", {emitter.emit("square", {x})},
                                     over(dims_from(first_normalized_dim(op), type.rank())));
  const ValueId unit = divide_by_deviation(emitter, x, power, op.attrs.number("epsilon"));
  return {cast_to(emitter, scale_and_shift(emitter, unit, operands, 1, normalized_shape(op)), type.dtype)};
}

Types infer_moments(const Signature& op) {
  require_domain(op, 0, Domain::Float);
  const Type& x = op.operand(0);
  if (x.rank() < 2) fail("x must have a batch dim and channels, but is {}", to_string(x));
  return Types(2, {accumulator_of(x.dtype), {x.shape[channel_dim_of(op)]}});
}

// The variance is taken about a first mean, which is off by its rounding, and both are then corrected. Any
// number would do in its place, so no gradient passes through it.
Values expand_moments(Emitter& emitter, const Signature& op, const Values& operands) {
  const Term x = Term(emitter, operands[0]).widened();
  Ints dims = dims_from(0, x.rank());
  dims.erase(dims.begin() + channel_dim_of(op));
  const Term rough = x.reduced("mean", dims).op("stop_gradient");
  const Term centred = x - rough;
  const Term error = centred.reduced("mean", dims);
  const Term variance = (centred.op("square").reduced("mean", dims) - error.op("square")).op("relu");
  return ids_of({(rough + error).reshaped(op.result().shape), variance.reshaped(op.result().shape)});
}

// The shape under which a value for each channel broadcasts against x.
Shape per_channel_shape(const Type& x, int channel) {
  Shape shape(x.rank() - channel, 1);
  shape[0] = x.shape[channel];
  return shape;
}

Types infer_batch_norm(const Signature& op) {
  require_terms(op, op.operand(0).shape[channel_dim_of(op)]);
  for (int i = 1; i < op.operand_count(); ++i) {
    if (op.has(i)) require_rank(op, i, 1);
  }
  return {op.operand(0)};
}

Rule batch_norm_rule(const Signature& op) {
  Rule rule = Rule::elementwise(op);
  for (int i = 1; i < op.operand_count(); ++i) {
    if (op.has(i)) rule.operands[i] = {{channel_dim_of(op)}};
  }
  return rule;
}

Values expand_batch_norm(Emitter& emitter, const Signature& op, const Values& operands) {
  if (uses_stored_statistics(op)) return {};
  const Type& x = op.operand(0);
  const int channel = channel_dim_of(op);
  if (x.rank() < 2) fail("x must have a batch dim and channels, but is {}", to_string(x));
  Ints dims = dims_from(0, x.rank());
  dims.erase(dims.begin() + channel);
  const ValueId unit = standardize(emitter, operands[0], dims, op.attrs.number("epsilon")).value;
  return {
      cast_to(emitter, scale_and_shift(emitter, unit, operands, 3, per_channel_shape(x, channel)), x.dtype)};
}

Types infer_instance_norm(const Signature& op) {
  const Type& x = op.operand(0);
  if (x.rank() < 2) fail("x must have a batch dim and channels, but is {}", to_string(x));
  require_terms(op, x.shape[1]);
  return {x};
}

Values expand_instance_norm(Emitter& emitter, const Signature& op, const Values& operands) {
  const Type& x = op.operand(0);
  if (x.rank() == 4 && x.size() > 0)
    return {
        emitter.emit("group_norm", operands, {{"groups", x.shape[1]}, {"epsilon", op.attrs.at("epsilon")}})};
  const Shape spatial = x.rank() > 2 ? x.shape : Shape{x.shape[0], x.shape[1], 1};
  const ValueId unit = standardize(emitter, reshape_to(emitter, operands[0], spatial),
                                   dims_from(2, static_cast<int>(spatial.size())), op.attrs.number("epsilon"))
                           .value;
  const ValueId result =
      scale_and_shift(emitter, reshape_to(emitter, unit, x.shape), operands, 1, per_channel_shape(x, 1));
  return {cast_to(emitter, result, x.dtype)};
}

Types infer_group_norm(const Signature& op) {
  const Type& x = op.operand(0);
  if (x.rank() < 2) fail("x must have a batch dim and channels, but is {}", to_string(x));
  const int64_t channels = x.shape[channel_dim_of(op)];
  const int64_t groups = op.attrs.integer("groups");
  if (groups < 1 || (channels != kDynamic && channels % groups != 0)) {
    fail("the channels of {} do not make {} equal groups", to_string(x), groups);
  }
  require_terms(op, channels);
  return {x};
}

// For each channel of each sample, the mean of its group. Only the channels' means are regrouped, so that x
// may stay split in a way that cuts through groups.
ValueId group_means(Emitter& emitter, ValueId x, int channel, int64_t groups) {
  const Shape shape = emitter.type(x).shape;
  Ints spatial = dims_from(1, static_cast<int>(shape.size()));
  std::erase(spatial, channel);
  const ValueId by_channel = spatial.empty() ? x : emitter.emit("mean", {x}, over(spatial));
  const Shape grouped = {shape[0], groups, shape[channel] / groups};
  const ValueId by_group = emitter.emit("mean", {reshape_to(emitter, by_channel, grouped)}, over({2}));
  return reshape_to(emitter, emitter.emit("expand", {by_group}, {{"shape", grouped}}),
                    emitter.type(by_channel).shape);
}

Values expand_group_norm(Emitter& emitter, const Signature& op, const Values& operands) {
  const Type& type = op.operand(0);
  if (type.size() == 0) return {operands[0]};
  const int channel = channel_dim_of(op);
  const int64_t groups = op.attrs.integer("groups");
  const ValueId x = cast_to(emitter, operands[0], accumulator_of(type.dtype));
  const auto less_mean = [&](ValueId value) {
    return emitter.emit("subtract", {value, group_means(emitter, value, channel, groups)});
  };
  const ValueId centred = less_mean(less_mean(x));  // twice, as in `standardize`
  const ValueId variance = group_means(emitter, emitter.emit("square", {centred}), channel, groups);
  const ValueId unit = divide_by_deviation(emitter, centred, variance, op.attrs.number("epsilon"));
  return {cast_to(emitter, scale_and_shift(emitter, unit, operands, 1, per_channel_shape(type, channel)),
                  type.dtype)};
}

// Split along any dim but the batch, it is its expansion, whose means are small.
Rule group_norm_rule(const Signature& op) {
  Rule rule = Rule::whole(op);
  for (int dim = 0; dim < op.result().rank(); ++dim)
    rule.operands[0][dim] = rule.results[0][dim] = {
        rule.add_factor(op.result().shape[dim], dim == 0 ? FactorKind::Parallel : FactorKind::Normalized)};
  rule.expand_split = [op](Emitter& emitter, const Values& operands, const auto& /*shards*/) {
    return expand_group_norm(emitter, op, operands);
  };
  rule.split_cost = [op](const std::vector<int>& shards) {
    const double ranks = std::accumulate(shards.begin() + 1, shards.end(), 1.0, std::multiplies());
    const auto means = static_cast<double>(op.result().shape[0] * op.result().shape[channel_dim_of(op)]);
    return SplitCost{3 * 2 * sizeof(float) * means * (ranks - 1), 3};
  };
  return rule;
}

OpDef softmax_op(const char* name, const char* summary, Terms (*gradient)(const Backward&)) {
  return {
      .name = name,
      .summary = summary,
      .operands = {"x"},
      .attrs = {{"axis", AttrKind::Int, -1}},
      .traits = kKeepsLod,
      .infer = infer_softmax,
      .rule = softmax_rule,
      .gradient = gradient,
      .channels_last = ChannelsLast::WithFirst,
      .to_channels_last = move_axis,
      .examples = {"f32[$a, $b]", "f32[$a, $b, $c] {axis = 1}"},
  };
}

}  // namespace

bool is_channels_last_group_norm(const Signature& op) {
  if (op.def->name != "group_norm") return false;
  const Type& x = op.operand(0);
  const auto is_f32 = [&](int term) { return !op.has(term) || op.operand(term).dtype == DType::F32; };
  return accumulator_of(x.dtype) == DType::F32 && x.size() > 0 && channel_dim_of(op) == x.rank() - 1 &&
         is_f32(1) && is_f32(2);
}

void declare_normalize_ops(OpDefs& ops) {
  const AttrDef epsilon = {"epsilon", AttrKind::Float, 1e-5};
  const AttrDef data_format = {"data_format", AttrKind::String, "NCHW"};
  ops.push_back(softmax_op("softmax", "exp(x), scaled to add up to 1 along `axis`.", gradients::of_softmax));
  ops.push_back(softmax_op("log_softmax", "The logarithm of `softmax`.", gradients::of_log_softmax));
  ops.push_back({
      .name = "layer_norm",
      .summary = "Gives x mean 0 and variance 1 over the dims from `begin_norm_axis` on, then scales and "
                 "shifts it. The other results are the mean and the variance.",
      .operands = {"x", "scale?", "bias?"},
      .attrs = {epsilon, {"begin_norm_axis", AttrKind::Int, 1}},
      .traits = kKeepsLod,
      .infer = infer_layer_norm,
      .rule = layer_norm_rule,
      .gradient = gradients::of_layer_norm,
      .in_half = InHalf::WithOperands,
      .examples = {"f32[$a, $b, $c], f32[$c], f32[$c] {begin_norm_axis = 2, epsilon = 0.01}",
                   "f32[$a, $b, $c] {epsilon = 0.01}", "f32[$a, 3, 4], f32[12]"},
  });
  ops.push_back({
      .name = "rms_norm",
      .summary = "Divides x by its root mean square over the dims from `begin_norm_axis` on, then scales and "
                 "shifts it.",
      .operands = {"x", "scale?", "bias?"},
      .attrs = {epsilon, {"begin_norm_axis", AttrKind::Int, -1}},
      .infer = infer_rms_norm,
      .expand = expand_rms_norm,
      .examples = {"f32[$a, $b, $c], f32[$c] {epsilon = 0.01}"},
  });
  ops.push_back({
      .name = "batch_norm",
      .summary =
          "Standardizes each channel, then scales and shifts it. It uses the given mean and variance if "
          "`use_global_stats`, or if `is_test` and not `trainable_statistics`; otherwise the batch's.",
      .operands = {"x", "mean", "variance", "scale?", "bias?"},
      .attrs = {{"is_test", AttrKind::Bool, true},
                {"momentum", AttrKind::Float, 0.9},
                epsilon,
                data_format,
                {"use_global_stats", AttrKind::Bool, false},
                {"trainable_statistics", AttrKind::Bool, false}},
      .traits = kKeepsLod,
      .infer = infer_batch_norm,
      .rule = batch_norm_rule,
      .expand = expand_batch_norm,
      .gradient = gradients::of_batch_norm,
      .in_half = InHalf::WithFirstAlone,
      .channels_last = ChannelsLast::WithFirst,
      .to_channels_last = move_data_format,
      .fuses_as = FusesAs::BatchNorm,
      .examples = {"f32[$n, $c, $h, $w], f32[$c], f32[$c] in 1..3, f32[$c], f32[$c]",
                   R"(f32[$n, $h, $w, $c], f32[$c], f32[$c] in 1..3 {data_format = "NHWC"})",
                   "f32[$n, $c, $w], f32[$c], f32[$c], f32[$c], f32[$c] {is_test = false, epsilon = 0.01}"},
  });
  ops.push_back({
      .name = "channel_moments",
      .summary =
          "The mean and the biased variance of each channel over the whole batch, in f32 if x has 16 bits. "
          "`batch_norm` can take them, and running statistics follow them. Not a Paddle op.",
      .operands = {"x"},
      .attrs = {data_format},
      .infer = infer_moments,
      .expand = expand_moments,
      .examples = {"f32[$n, $c, $h, $w]", R"(f32[$n, $w, $c] {data_format = "NLC"})"},
  });
  ops.push_back({
      .name = "instance_norm",
      .summary = "Standardizes each channel of each sample, then scales and shifts it.",
      .operands = {"x", "scale?", "bias?"},
      .attrs = {epsilon},
      .infer = infer_instance_norm,
      .expand = expand_instance_norm,
      .examples = {"f32[$n, $c, $h, $w], f32[$c], f32[$c] {epsilon = 0.01}"},
  });
  ops.push_back({
      .name = "group_norm",
      .summary = "Standardizes each group of channels of each sample, then scales and shifts each channel.",
      .operands = {"x", "scale?", "bias?"},
      .attrs = {epsilon, {"groups", AttrKind::Int}, data_format},
      .traits = kExpandsLate,
      .infer = infer_group_norm,
      .rule = group_norm_rule,
      .expand = expand_group_norm,
      .in_half = InHalf::WithFirstAlone,
      .channels_last = ChannelsLast::WithFirst,
      .to_channels_last = move_data_format,
      .overwrites = [](const Signature&) { return std::optional(0); },
      .examples = {"f32[$n, 6, $h, $w], f32[6], f32[6] {groups = 2}",
                   R"(f32[$n, $h, $w, 12] {groups = 4, data_format = "NHWC"})"},
  });
}

}  // namespace pirogue
