#include "passes/legacy/legacy_op.h"

#include "ir/host_tensor.h"
#include "ir/importing.h"
#include "ir/op_def.h"
#include "ir/paddle_releases.h"

namespace pirogue {
namespace {

Strings slots_of(const Op& op, std::string_view attr, size_t count) {
  Strings slots = op.attrs.has(attr) ? op.attrs.strings(attr) : Strings{};
  if (slots.size() != count) fail("'{}' must name {} slots, not {}", attr, count, slots.size());
  return slots;
}

}  // namespace

std::vector<std::string_view> split_words(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), words.back().size() + 1));
  }
  return words;
}

LegacyOp::LegacyOp(Op& op, Emitter& emitter, std::vector<bool> used)
    : op_(op),
      emitter_(emitter),
      input_slots_(slots_of(op, "input_slots", op.operands.size())),
      output_slots_(slots_of(op, "output_slots", op.results.size())),
      taken_(op.operands.size()),
      used_(std::move(used)),
      results_(op.results.size(), kNoValue),
      heeded_{"input_slots", "output_slots"},
      release_(integer("paddle_release", paddle_release(2, 6))) {}

Values LegacyOp::inputs(std::string_view slot) {
  Values values;
  for (size_t i = 0; i < input_slots_.size(); ++i) {
    if (input_slots_[i] != slot) continue;
    // Only the variables of a sub-block may have no value yet.
    if (op_.operands[i] == kNoValue && (op_.regions.empty() || i == 0))
      fail("its input {} has no value", slot);
    values.push_back(op_.operands[i]);
    taken_[i] = true;
  }
  return values;
}

ValueId LegacyOp::optional_input(std::string_view slot) {
  const Values values = inputs(slot);
  if (values.size() > 1) fail("its input {} must be one variable, not {}", slot, values.size());
  return values.empty() ? kNoValue : values[0];
}

ValueId LegacyOp::input(std::string_view slot) {
  const ValueId value = optional_input(slot);
  if (value == kNoValue) fail("its input {} is missing", slot);
  return value;
}

const Attribute* LegacyOp::attr(std::string_view name) {
  const Attribute* value = op_.attrs.find(name);
  if (value != nullptr) heeded_.emplace(name);
  return value;
}

bool LegacyOp::flag(std::string_view name, bool fallback) { return number(name, fallback ? 1 : 0) != 0; }

int64_t LegacyOp::integer(std::string_view name, int64_t fallback) {
  return attr(name) != nullptr ? op_.attrs.integer(name) : fallback;
}

double LegacyOp::number(std::string_view name, double fallback) {
  return attr(name) != nullptr ? op_.attrs.number(name) : fallback;
}

std::string LegacyOp::string(std::string_view name, std::string_view fallback) {
  return attr(name) != nullptr ? op_.attrs.string(name) : std::string(fallback);
}

Ints LegacyOp::ints(std::string_view name, Ints fallback) {
  const Attribute* value = attr(name);
  if (value == nullptr) return fallback;
  return *coerce({std::string(name), AttrKind::Ints}, *value).get_if<Ints>();
}

DType LegacyOp::dtype(std::string_view name) {
  heeded_.emplace(name);
  return op_.attrs.dtype(name);
}

int LegacyOp::output_count(std::string_view slot) const {
  return static_cast<int>(std::count(output_slots_.begin(), output_slots_.end(), slot));
}

void LegacyOp::give(std::string_view slot, const Values& values) {
  size_t next = 0;
  for (size_t i = 0; i < output_slots_.size() && next < values.size(); ++i) {
    if (output_slots_[i] == slot) results_[i] = values[next++];
  }
}

void LegacyOp::give_each(std::string_view slots, const Values& values) {
  auto next = values.begin();
  for (std::string_view slot : split_words(slots)) {
    const bool is_list = slot.ends_with('*');
    if (is_list) slot.remove_suffix(1);
    const auto count = std::min<ptrdiff_t>(is_list ? output_count(slot) : 1, values.end() - next);
    give(slot, Values(next, next + count));
    next += count;
  }
}

Values LegacyOp::finish() {
  for (const auto& [name, value] : op_.attrs) {
    if (!heeded_.contains(name))
      require_harmless(std::string_view(op_.name).substr(op_.name.find('.') + 1), name, value);
  }
  for (size_t i = 0; i < taken_.size(); ++i) {
    if (!taken_[i]) fail("Pirogue lacks the form of it that takes the input {}", input_slots_[i]);
  }
  for (size_t i = 0; i < results_.size(); ++i) {
    if (results_[i] == kNoValue) {
      if (used_[i]) fail("its output {} is read, but is not computed at inference", output_slots_[i]);
      continue;
    }
    const Type& declared = type(op_.results[i]);
    Type& made = emitter_.module().value(results_[i]).type;
    adopt_list_length(made, declared);
    // Before Paddle 2.5 there were no tensors without dims: a slice or a sum gave [1], and later ops count on
    // it.
    if (used_[i] && made.kind == ValueKind::Dense && made.rank() == 0 && declared.shape == Shape{1}) {
      results_[i] = emit("reshape", {results_[i]}, {{"shape", Ints{1}}});
    }
  }
  return results_;
}

Call::Call(LegacyOp& legacy, std::string_view name, Values operands) : legacy_(legacy) {
  op_.name = name;
  op_.operands = std::move(operands);
  op_.def = find_op(name);
  if (op_.def == nullptr) fail("it needs the op '{}', which Pirogue lacks", name);
  for (const AttrDef& attr : op_.def->attrs) {
    take(attr.name, attr.name == "data_format" ? "data_format|data_layout" : attr.name);
  }
  if (op_.attrs.has("data_format") && op_.attrs.at("data_format") == "AnyLayout")
    op_.attrs.erase("data_format");
}

Call& Call::set(std::string_view attr, Attribute value) {
  std::erase_if(op_.attr_operands, [&](const AttrOperand& operand) { return operand.name == attr; });
  op_.attrs.set(attr, std::move(value));
  return *this;
}

Call& Call::set_operand(std::string_view attr, ValueId value) {
  const AttrDef* def = op_.def->find_attr(attr);
  const std::optional<Tensor> constant = legacy_.emitter().constant_value(value);
  if (constant && def != nullptr) return set(attr, attribute_from(*def, *constant));
  set(attr, 0).op_.attrs.erase(attr);
  op_.attr_operands.push_back({std::string(attr), value});
  return *this;
}

Call& Call::take(std::string_view attr, std::string_view sources) {
  bool found = false;
  for (const std::string_view source : split_words(sources, '|')) {
    // Both are asked for in any case, so that they count as heeded.
    const Values tensors = legacy_.inputs(source);
    const Attribute* given = legacy_.attr(source);
    if (found || (tensors.empty() && given == nullptr)) continue;
    found = true;
    if (tensors.empty()) {
      set(attr, *given);
    } else {
      set_operand(attr, tensors.size() == 1 ? tensors[0] : emit_integer_list(legacy_.emitter(), tensors));
    }
  }
  return *this;
}

const Ints* Call::known_list(std::string_view attr) const {
  return op_.attrs.has(attr) ? &op_.attrs.ints(attr) : nullptr;
}

ValueId Call::list_operand(std::string_view attr) {
  for (const AttrOperand& operand : op_.attr_operands) {
    if (operand.name != attr) continue;
    return legacy_.emit("reshape", {legacy_.emit("cast", {operand.value}, {{"dtype", DType::I64}})},
                        {{"shape", -1}});
  }
  return legacy_.emit("full_int_array", {}, {{"value", op_.attrs.ints(attr)}});
}

Values Call::emit_all() { return add_as_in_release(legacy_.release(), op_, legacy_.emitter()); }

}  // namespace pirogue
