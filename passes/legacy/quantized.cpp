// The ops that Paddle's quantisers leave in an exported model. Their scales are ranges, not steps, and their
// whole numbers are floats.

#include "ir/ops/formula.h"
#include "passes/legacy/legacy_op.h"

namespace pirogue {
namespace {

Term given(LegacyOp& op, std::string_view slot) { return {op.emitter(), op.input(slot)}; }

double largest_code(int64_t bits) {
  if (bits < 2 || bits > 16) fail("a quantised number must have 2 to 16 bits, not {}", bits);
  return (1 << (bits - 1)) - 1;
}

// With a dim of 1 for each of x's after `axis`. A negative one means that there is one scale.
Term along(Term scales, int64_t axis, Term x) {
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

// They serve only to learn a range, and inference leaves them as they are.
void keep_statistics(LegacyOp& op) {
  op.attr("moving_rate");
  for (const std::string name : {"Accum", "State"}) {
    if (const ValueId before = op.optional_input("In" + name); before != kNoValue)
      op.give("Out" + name, before);
  }
}

enum class RangeFrom : uint8_t { Largest, LargestOfChannel, Stored };

template <RangeFrom kRange, bool kRestores>
void translate_fake_quantize(LegacyOp& op) {
  const Term x = given(op, "X");
  Term range;
  if (kRange == RangeFrom::Stored) {
    if (!op.flag("is_test", false)) fail("a range that is still being learnt is unsupported");
    keep_statistics(op);
    op.optional_input("Iter");
    op.attr("window_size");
    range = given(op, "InScale");
  } else {
    const Ints all = dims_from(0, x.rank());
    range = x.op("abs").op(
        "max", {{"axis", kRange == RangeFrom::Largest
                             ? all
                             : without_dim(all, wrap_axis(op.integer("quant_axis", 0), x.rank()))}});
  }
  op.give("OutScale", (range.rank() == 1 ? range : range.reshaped({1})).id());
  range = along(range, kRange == RangeFrom::LargestOfChannel ? op.integer("quant_axis", 0) : -1, x);
  const double largest = largest_code(op.integer("bit_length", 8));
  const Term codes = codes_of(x, range, largest, op.integer("round_type", 1));
  op.give("Out", (kRestores ? codes * (range / largest) : codes).id());
}

void translate_dequantize(LegacyOp& op) {
  const Term range = given(op, "Scale").reshaped({});
  op.give("Out", (given(op, "X").cast(range.dtype()) * (range / op.number("max_range", 127))).id());
}

// With two scales it follows a product: the first is of the weight's channels, and the second of the
// product's input.
void translate_dequantize_channels(LegacyOp& op) {
  const Terms scales = terms_of(op.emitter(), op.inputs("Scales"));
  const Ints bits = op.ints("quant_bits", {8});
  if (scales.empty() || scales.size() > std::min<size_t>(bits.size(), 2))
    fail("it takes one scale or two, and the bits of each");
  const Term x = given(op, "X").cast(scales[0].dtype());
  const int64_t axis = op.integer("quant_axis", 0), rows = op.integer("x_num_col_dims", 1);
  Term step = along(scales[0], scales.size() == 1 ? axis : rows > 1 ? rows : 1, x) / largest_code(bits[0]);
  if (scales.size() == 2) step = step * (scales[1].reshaped({}) / largest_code(bits[1]));
  op.give("Out", (x * step).id());
}

template <bool kQuantizes>
void translate_linear(LegacyOp& op) {
  keep_statistics(op);
  // Paddle's kernels read neither.
  op.optional_input("ZeroPoint");
  op.attr("qmin");
  op.give("OutScale", op.input("Scale"));
  if (kQuantizes && !op.flag("is_test", true)) fail("a range that is still being learnt is unsupported");
  const Term x = given(op, "X"), range = along(given(op, "Scale"), op.integer("quant_axis", 0), x);
  const double largest = op.number("qmax", largest_code(op.integer("bit_length", 8)));
  const int64_t round_type = op.integer("round_type", 0);
  if (op.flag("only_observer", false)) return op.give("Y", x.op("assign").id());
  op.give("Y",
          (kQuantizes ? codes_of(x, range, largest, round_type) : x.cast(range.dtype()) * (range / largest))
              .id());
}

// It only watches its operand, to learn a range.
void translate_observer(LegacyOp& op) {
  keep_statistics(op);
  op.give("Out", given(op, "X").op("assign").id());
}

}  // namespace

void add_quantized_translations(Translations& translations) {
  translations["fake_quantize_abs_max"] = translate_fake_quantize<RangeFrom::Largest, false>;
  translations["fake_quantize_dequantize_abs_max"] = translate_fake_quantize<RangeFrom::Largest, true>;
  translations["fake_channel_wise_quantize_dequantize_abs_max"] =
      translate_fake_quantize<RangeFrom::LargestOfChannel, true>;
  translations["fake_quantize_range_abs_max"] = translate_fake_quantize<RangeFrom::Stored, false>;
  translations["fake_quantize_moving_average_abs_max"] = translate_fake_quantize<RangeFrom::Stored, false>;
  translations["fake_quantize_dequantize_moving_average_abs_max"] =
      translate_fake_quantize<RangeFrom::Stored, true>;
  translations["fake_dequantize_max_abs"] = translate_dequantize;
  translations["fake_channel_wise_dequantize_max_abs"] = translate_dequantize_channels;
  translations["quantize_linear"] = translate_linear<true>;
  translations["dequantize_linear"] = translate_linear<false>;
  translations["moving_average_abs_max_scale"] = translate_observer;
}

}  // namespace pirogue
