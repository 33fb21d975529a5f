// Legacy ops that make, cut or rearrange tensors, where their meaning differs from PIR's.

#include <charconv>

#include "ir/importing.h"
#include "ir/ops/numbers.h"
#include "ir/paddle_releases.h"
#include "passes/legacy/legacy_op.h"

namespace pirogue {
namespace {

template <class Number>
std::optional<Attribute> parse_as(const std::string& text) {
  Number number{};
  const std::from_chars_result parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) return std::nullopt;
  return number;
}

// `value` is only an f32, so Paddle also writes the number as text.
Attribute fill_value(LegacyOp& op) {
  const Attribute* rounded = op.attr("value");
  const std::string text = op.string("str_value", "");
  if (text.empty()) return rounded != nullptr ? *rounded : 0;
  if (std::optional<Attribute> integer = parse_as<int64_t>(text)) return *integer;
  if (std::optional<Attribute> number = parse_as<double>(text)) return *number;
  fail("the value {} is not a number", to_string(Attribute(text)));
}

void translate_fill_constant(LegacyOp& op) {
  Call call(op, "full", {});
  call.set("shape", Ints{}).take("shape", "ShapeTensor|ShapeTensorList|shape");
  op.give("Out", call.set("value", fill_value(op)).take("value", "ValueTensor").emit());
}

void translate_fill_batch_size_like(LegacyOp& op) {
  op.give("Out", Call(op, "full_batch_size_like", {op.input("Input")}).set("value", fill_value(op)).emit());
}

// The numbers of `assign_value` or `set_value`: in a list named for their type, or since 2.5 in `values`.
ValueId listed_values(LegacyOp& op, DType dtype) {
  const Shape shape = op.ints("shape");
  for (const std::string_view name :
       split_words("values fp32_values fp64_values fp16_values int32_values int64_values bool_values")) {
    const Attribute* list = op.attr(name);
    const Ints* ints = list != nullptr ? list->get_if<Ints>() : nullptr;
    const Floats* floats = list != nullptr ? list->get_if<Floats>() : nullptr;
    if (ints != nullptr && !ints->empty()) return op.emitter().constant(listed_tensor(*list, shape, dtype));
    if (floats != nullptr && !floats->empty()) {
      if (!is_complex(dtype)) return op.emitter().constant(listed_tensor(*list, shape, dtype));
      return op.emit("assign_value", {}, {{"shape", shape}, {"dtype", dtype}, {"values", *floats}});
    }
  }
  return op.emitter().constant(listed_tensor(Ints{}, shape, dtype));
}

void translate_range(LegacyOp& op) {
  Call call(op, "arange", {});
  call.take("start", "Start").take("end", "End").take("step", "Step");
  op.give("Out", call.set("dtype", op.type(op.input("Start")).dtype).emit());
}

// The oldest `flatten` always gives a matrix, cut before `axis`.
void translate_flatten(LegacyOp& op) {
  ValueId x = op.input("X");
  const int64_t axis = op.integer("axis", 1);
  if (axis < 0 || axis > op.rank(x)) fail("the axis {} is not between 0 and {}", axis, op.rank(x));
  x = op.emit("unsqueeze", {x}, {{"axis", Ints{0, -1}}});  // so that neither side is empty
  x = op.emit("flatten", {x}, {{"start_axis", axis + 1}});
  op.give("Out", op.emit("flatten", {x}, {{"stop_axis", axis}}));
}

void translate_split(LegacyOp& op) {
  const bool equal_parts = op.integer("num", 0) > 0;
  Call call(op, equal_parts ? "split_with_num" : "split", {op.input("X")});
  if (!equal_parts) call.take("sections", "SectionsTensorList|sections");
  op.give("Out", call.take("axis", "AxisTensor|axis").emit_all());
}

void translate_unbind(LegacyOp& op) {
  op.give("Out", Call(op, "unstack", {op.input("X")}).set("num", op.output_count("Out")).emit_all());
}

void translate_slice(LegacyOp& op) {
  const ValueId x = op.input("Input");
  Call call(op, "slice", {x});
  call.take("starts", "StartsTensor|StartsTensorList|starts").take("ends", "EndsTensor|EndsTensorList|ends");
  const bool picks_item = op.type(x).kind == ValueKind::List && !op.ints("decrease_axis").empty();
  op.give("Out", picks_item ? emit_list_item(op.emitter(), x, call.list_operand("starts")) : call.emit());
}

// Going backward, the slices of Paddle 2 differ from Python's: an end of -1 means "through index 0", and a
// bound that is too negative stops at 0, not before it. `set_value` has only the first of these.
void keep_old_bounds(LegacyOp& op, Call& call, ValueId x, std::string_view steps_attr, bool stops_at_zero) {
  if (op.release() >= paddle_release(3, 0)) return;
  const Ints* steps = call.known_list(steps_attr);
  if (steps != nullptr && std::all_of(steps->begin(), steps->end(), [](int64_t step) { return step > 0; }))
    return;
  const auto number = [&](int64_t value) { return op.emitter().scalar(value, DType::I64); };
  const auto below_zero = [&](ValueId list) { return op.emit("less_than", {list, number(0)}); };
  const ValueId axes = op.emit("full_int_array", {}, {{"value", op.ints("axes")}});
  const ValueId sizes = op.emit("gather", {op.emit("shape64", {x}), axes});
  const ValueId first = op.emit("subtract", {number(0), sizes});  // index 0, counted from the end
  const ValueId backward = below_zero(call.list_operand(steps_attr));
  const auto raised = [&](ValueId bounds) {
    return op.emit("where", {backward, op.emit("maximum", {bounds, first}), bounds});
  };
  const ValueId ends = call.list_operand("ends");
  const ValueId through_zero = op.emit("logical_and", {backward, op.emit("equal", {ends, number(-1)})});
  const ValueId before_first = op.emit("subtract", {first, number(1)});
  call.set_operand("ends",
                   op.emit("where", {through_zero, before_first, stops_at_zero ? raised(ends) : ends}));
  call.set_operand("starts", raised(call.list_operand("starts")));
}

void translate_strided_slice(LegacyOp& op) {
  const ValueId x = op.input("Input");
  Call call(op, "strided_slice", {x});
  call.take("starts", "StartsTensorList|StartsTensor|starts").take("ends", "EndsTensorList|EndsTensor|ends");
  call.take("strides", "StridesTensorList|StridesTensor|strides");
  keep_old_bounds(op, call, x, "strides", true);
  op.give("Out", call.emit());
}

void translate_set_value(LegacyOp& op) {
  const ValueId x = op.input("Input");
  ValueId values = op.optional_input("ValueTensor");
  if (values == kNoValue) values = listed_values(op, op.type(x).dtype);
  op.attr("shape");  // of the listed values, if there are any
  Call call(op, "set_value_with_tensor", {x, values});
  call.take("starts", "StartsTensorList|starts").take("ends", "EndsTensorList|ends");
  call.take("steps", "StepsTensorList|steps");
  if (op.attr("steps") == nullptr) call.set("steps", Ints(op.ints("axes").size(), 1));
  keep_old_bounds(op, call, x, "steps", false);
  op.give("Out", call.emit());
}

// `lookup_table` and `one_hot` take ids of shape [..., 1], and their result replaces that last dim.
ValueId bare_ids(LegacyOp& op, std::string_view slot) {
  return op.emit("squeeze", {op.input(slot)}, {{"axis", -1}});
}

void give_one_hot(LegacyOp& op, ValueId ids) {
  const ValueId hot = Call(op, "one_hot", {ids}).take("num_classes", "depth_tensor|depth").emit();
  const DType dtype = op.attr("dtype") != nullptr ? op.dtype("dtype") : DType::F32;
  op.give("Out", dtype == DType::F32 ? hot : op.emit("cast", {hot}, {{"dtype", dtype}}));
}

void translate_repeat_interleave(LegacyOp& op) {
  const ValueId x = op.input("X");
  const ValueId counts = op.optional_input("RepeatsTensor");
  const int64_t count = op.integer("Repeats", 0);
  const int64_t axis = op.integer("dim", 0);
  op.give("Out", counts == kNoValue
                     ? op.emit("repeat_interleave", {x}, {{"repeats", count}, {"axis", axis}})
                     : op.emit("repeat_interleave_with_tensor_index", {x, counts}, {{"axis", axis}}));
}

// pad2d's paddings are top, bottom, left, right; pad3d's start with the last dim.
void translate_pad2d(LegacyOp& op) {
  const bool channels_last = op.string("data_format", "NCHW") == "NHWC";
  const int depth = channels_last ? 1 : 2;
  Call call(op, "pad3d", {op.emit("unsqueeze", {op.input("X")}, {{"axis", depth}})});
  const ValueId given = call.take("paddings", "Paddings|paddings").list_operand("paddings");
  const ValueId swapped = op.emit("roll", {given}, {{"shifts", 2}});
  const ValueId none = op.emit("full_int_array", {}, {{"value", Ints{0, 0}}});
  call.set_operand("paddings", op.emit("concat", {swapped, none}));
  call.set("data_format", channels_last ? "NDHWC" : "NCDHW");
  if (op.string("mode", "constant") == "edge") call.set("mode", "replicate");
  op.give("Out", op.emit("squeeze", {call.emit()}, {{"axis", depth}}));
}

}  // namespace

void add_shape_translations(Translations& translations) {
  translations["assign_value"] = [](LegacyOp& op) { op.give("Out", listed_values(op, op.dtype("dtype"))); };
  translations["fill_constant"] = translations["empty"] = translate_fill_constant;
  translations["fill_constant_batch_size_like"] = translate_fill_batch_size_like;
  translations["fill_zeros_like"] = [](LegacyOp& op) {
    op.give("Out", op.emit("full_like", {op.input("X")}, {{"value", 0}}));
  };
  translations["flatten"] = translations["flatten2"] = translate_flatten;
  translations["lookup_table"] = [](LegacyOp& op) {
    op.give("Out", Call(op, "embedding", {bare_ids(op, "Ids"), op.input("W")}).emit());
  };
  translations["one_hot"] = [](LegacyOp& op) { give_one_hot(op, bare_ids(op, "X")); };
  translations["one_hot_v2"] = [](LegacyOp& op) { give_one_hot(op, op.input("X")); };
  translations["pad2d"] = translate_pad2d;
  translations["range"] = translate_range;
  translations["repeat_interleave"] = translate_repeat_interleave;
  translations["set_value"] = translate_set_value;
  translations["slice"] = translate_slice;
  translations["split"] = translate_split;
  translations["strided_slice"] = translate_strided_slice;
  translations["tril_triu"] = [](LegacyOp& op) {
    op.give("Out", Call(op, op.flag("lower", false) ? "tril" : "triu", {op.input("X")}).emit());
  };
  translations["unbind"] = translate_unbind;
}

}  // namespace pirogue
