#include "ir/ops/quantizers.h"

#include "ir/ops/formula.h"

namespace pirogue {
namespace {

int64_t quantized_axis(const Signature& op) {
  return op.attrs.has("quant_axis") ? bounded_integer(op, "quant_axis", -kMaxRank) : -1;
}

Types infer_linear_quantizer(const Signature& op) {
  require_domain(op, 0, op.def->name == "quantize_linear" ? Domain::Float : Domain::Real);
  require_domain(op, 1, Domain::Float);
  if (!op.attrs.flag("is_test") && op.def->name == "quantize_linear")
    fail("a range that is still being learnt is unsupported");
  const Type& x = op.operand(0);
  require_count(op, 1, quantized_axis(op) < 0 ? 1 : x.shape[axis_of(op, "quant_axis")], "scale");
  // Paddle marks e4m3 and e5m2 by their largest values.
  if (const int64_t largest = bounded_integer(op, "qmax", 1); largest == 448 || largest == 57344)
    fail("floats of 8 bits are unsupported");
  return {{is_float(x.dtype) ? x.dtype : op.operand(1).dtype, x.shape}};
}

template <bool kQuantizes>
Term linear_quantizer_of(const Terms& x, const Signature& op) {
  const Term values = x[0].cast(op.result().dtype).widened(),
             range = scales_along(x[1].cast(values.dtype()), quantized_axis(op), values);
  const double largest = op.attrs.number("qmax");
  if (op.attrs.flag("only_observer")) return x[0].op("assign").cast(op.result().dtype);
  return (kQuantizes ? codes_of(values, range, largest, op.attrs.integer("round_type"))
                     : values * (range / largest))
      .cast(op.result().dtype);
}

Types infer_fake_quantizer(const Signature& op) {
  require_like_floats(op, 2);
  largest_code(op.attrs.integer("bit_length"));
  if (op.has(1) && !op.attrs.flag("is_test")) fail("a range that is still being learnt is unsupported");
  if (op.has(1)) require_count(op, 1, 1, "in_scale");
  const Type& x = op.operand(0);
  return {x, {x.dtype, {quantized_axis(op) < 0 ? 1 : x.shape[axis_of(op, "quant_axis")]}}};
}

Terms fake_quantizer_of(const Terms& x, const Signature& op) {
  const Term ranges = op.has(1) ? x[1].op("assign").reshaped({1}) : ranges_of(x[0], quantized_axis(op));
  const Term range = scales_along(ranges, quantized_axis(op), x[0]);
  const double largest = largest_code(op.attrs.integer("bit_length"));
  return {codes_of(x[0], range, largest, op.attrs.integer("round_type")) * (range / largest), ranges};
}

}  // namespace

double largest_code(int64_t bits) {
  if (bits < 2 || bits > 16) fail("a quantised number must have 2 to 16 bits, not {}", bits);
  return (1 << (bits - 1)) - 1;
}

Term scales_along(Term scales, int64_t axis, Term x) {
  if (axis < 0) return scales.reshaped({});
  Shape shape(x.rank() - wrap_axis(axis, x.rank()), 1);
  shape[0] = -1;
  return scales.op("reshape", {{"shape", shape}});
}

Term codes_of(Term x, Term range, double largest, int64_t round_type) {
  const Term inverse = where(less(range.scalar(1e-30), range), range, range + 1e-6).op("reciprocal");
  if (round_type == 0)
    return (x * (inverse * largest)).op("round").op("clip", {{"min", -largest - 1}, {"max", largest}});
  return (x.with("maximum", {-range}).with("minimum", {range}) * (inverse * largest))
      .op("round", {{"halves_away", true}});
}

Term ranges_of(Term x, int64_t axis) {
  const Ints all = dims_from(0, x.rank());
  if (axis < 0) return x.op("abs").op("max").op("reshape", {{"shape", 1}});
  return x.rank() == 1 ? x.op("abs")
                       : x.op("abs").op("max", {{"axis", without_dim(all, wrap_axis(axis, x.rank()))}});
}

void declare_quantizers_ops(OpDefs& ops) {
  const AttrDef axis = {"quant_axis", AttrKind::Int, 0}, bits = {"bit_length", AttrKind::Int, 8},
                halves_away = {"round_type", AttrKind::Int, 1};
  for (const bool quantizes : {false, true}) {
    ops.push_back({
        .name = quantizes ? "quantize_linear" : "dequantize_linear",
        .summary = quantizes ? "x * qmax / scale as whole floats, with one scale or one for each slice along "
                               "`quant_axis`. With `round_type` 0 halves go to the even neighbour, and with "
                               "1 away from zero. As in Paddle, the zero point is not read."
                             : "x * scale / qmax.",
        .operands = {"x", "scale", "zero_point?", "in_accum?", "in_state?"},
        .attrs = {axis,
                  bits,
                  {"qmin", AttrKind::Int, -128},
                  {"qmax", AttrKind::Int, 127},
                  {"round_type", AttrKind::Int, 0},
                  {"is_test", AttrKind::Bool, true},
                  {"only_observer", AttrKind::Bool, false}},
        .infer = infer_linear_quantizer,
        .expand = quantizes ? by_formula<linear_quantizer_of<true>> : by_formula<linear_quantizer_of<false>>,
        .examples = {"f32[$a, $b] in -2..2, f32[$a] in 1..2"},
    });
  }
  const auto add = [&](const char* name, const char* summary, Strings operands, std::vector<AttrDef> attrs,
                       const char* example) {
    ops.push_back({.name = name,
                   .summary = summary,
                   .operands = std::move(operands),
                   .attrs = std::move(attrs),
                   .infer = infer_fake_quantizer,
                   .expand = by_wide_formula<fake_quantizer_of>,
                   .examples = {example}});
  };
  add("fake_quantize_dequantize_abs_max",
      "x rounded to `bit_length` bits of its largest magnitude, and that range.", {"x"}, {bits, halves_away},
      "f32[$a, $b] in -2..2");
  add("fake_channel_wise_quantize_dequantize_abs_max", "The same for each slice along `quant_axis`.", {"x"},
      {bits, halves_away, axis}, "f32[$a, $b] in -2..2 {quant_axis = 1}");
  add("fake_quantize_dequantize_moving_average_abs_max",
      "The same for a range that is given. It needs `is_test`.", {"x", "in_scale", "in_accum?", "in_state?"},
      {{"moving_rate", AttrKind::Float, 0.9}, bits, {"is_test", AttrKind::Bool, false}, halves_away},
      "f32[$a, $b] in -2..2, f32[1] in 1..2 {is_test = true}");
}

}  // namespace pirogue
