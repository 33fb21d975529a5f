// The legacy forms of the ops in ir/ops/quantizers.h.

#include "ir/ops/formula.h"
#include "ir/ops/quantizers.h"
#include "passes/legacy/legacy_op.h"

namespace pirogue {
namespace {

Term given(LegacyOp& op, std::string_view slot) { return {op.emitter(), op.input(slot)}; }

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
    range = ranges_of(x, kRange == RangeFrom::Largest ? -1 : op.integer("quant_axis", 0));
  }
  op.give("OutScale", (range.rank() == 1 ? range : range.reshaped({1})).id());
  if (kRange == RangeFrom::Stored) range = range.op("stop_gradient");  // it is measured, and not trained
  range = scales_along(range, kRange == RangeFrom::LargestOfChannel ? op.integer("quant_axis", 0) : -1, x);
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
  Term step = scales_along(scales[0],
                           scales.size() == 1 ? axis
                           : rows > 1         ? rows
                                              : 1,
                           x) /
              largest_code(bits[0]);
  if (scales.size() == 2) step = step * (scales[1].reshaped({}) / largest_code(bits[1]));
  op.give("Out", (x * step).id());
}

void translate_linear(LegacyOp& op, std::string_view name) {
  keep_statistics(op);
  op.give("OutScale", op.input("Scale"));
  Call call(op, name,
            {op.input("X"), given(op, "Scale").op("stop_gradient").id(), op.optional_input("ZeroPoint")});
  op.give("Y", call.set("qmax", op.number("qmax", largest_code(op.integer("bit_length", 8)))).emit());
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
  translations["fake_channel_wise_quantize_abs_max"] =
      translate_fake_quantize<RangeFrom::LargestOfChannel, false>;
  translations["fake_quantize_range_abs_max"] = translate_fake_quantize<RangeFrom::Stored, false>;
  translations["fake_quantize_moving_average_abs_max"] = translate_fake_quantize<RangeFrom::Stored, false>;
  translations["fake_quantize_dequantize_moving_average_abs_max"] =
      translate_fake_quantize<RangeFrom::Stored, true>;
  translations["fake_dequantize_max_abs"] = translate_dequantize;
  translations["fake_channel_wise_dequantize_max_abs"] = translate_dequantize_channels;
  for (const char* name : {"quantize_linear", "dequantize_linear"})
    translations[name] = [name](LegacyOp& op) { translate_linear(op, name); };
  translations["moving_average_abs_max_scale"] = translate_observer;
}

}  // namespace pirogue
