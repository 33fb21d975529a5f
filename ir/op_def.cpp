#include "ir/op_def.h"

#include <algorithm>
#include <cmath>

#include "ir/host_tensor.h"
#include "ir/inference.h"

namespace pirogue {
namespace {

// In the order of AttrKind.
constexpr std::string_view kKindNames[] = {"true or false",      "an integer",        "a number",
                                           "a scalar",           "a string",          "an element type",
                                           "a list of integers", "a list of numbers", "a list of strings",
                                           "a dense tensor",     "a sharding",        "a list of numbers"};

template <class T>
std::optional<Attribute> if_holds(const Attribute& value) {
  return value.get_if<T>() != nullptr ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> exact_integer(const Attribute& value) {
  if (const auto* integer = value.get_if<int64_t>()) return *integer;
  const auto* number = value.get_if<double>();
  if (number == nullptr || *number != std::trunc(*number) || std::fabs(*number) >= 0x1p63)
    return std::nullopt;
  return static_cast<int64_t>(*number);
}

std::optional<Attribute> as_floats(const Attribute& value) {
  if (const auto* ints = value.get_if<Ints>()) return Floats(ints->begin(), ints->end());
  if (const auto* number = value.get_if<double>()) return Floats{*number};
  if (const auto* integer = value.get_if<int64_t>()) return Floats{static_cast<double>(*integer)};
  return if_holds<Floats>(value);
}

std::optional<Attribute> as_kind(const AttrDef& attr, const Attribute& value) {
  const auto* integer = value.get_if<int64_t>();
  const auto* ints = value.get_if<Ints>();
  const auto* text = value.get_if<std::string>();
  switch (attr.kind) {
    case AttrKind::Bool:
      return integer != nullptr && (*integer == 0 || *integer == 1) ? *integer == 1 : if_holds<bool>(value);
    case AttrKind::Int:
      if (ints != nullptr && ints->size() == 1) return ints->front();
      if (const std::optional<int64_t> exact = exact_integer(value)) return *exact;
      return std::nullopt;
    case AttrKind::Float:
      return integer != nullptr ? static_cast<double>(*integer) : if_holds<double>(value);
    case AttrKind::Scalar:
      if (integer != nullptr || value.get_if<bool>() != nullptr || value.get_if<double>() != nullptr)
        return value;
      if (auto parts = as_floats(value); parts && parts->get_if<Floats>()->size() == 2) return parts;
      return std::nullopt;
    case AttrKind::String:
      return if_holds<std::string>(value);
    case AttrKind::DType:
      if (text == nullptr) return std::nullopt;
      if (const std::optional<DType> dtype = find_dtype(*text)) return *dtype;
      return text->empty() && attr.fallback == value ? attr.fallback : std::nullopt;
    case AttrKind::Ints:
      if (const auto* floats = value.get_if<Floats>(); floats != nullptr && floats->empty()) return Ints{};
      return integer != nullptr ? Ints{*integer} : if_holds<Ints>(value);
    case AttrKind::Floats:
      return as_floats(value);
    case AttrKind::Strings:
      return ints != nullptr && ints->empty() ? Strings{} : if_holds<Strings>(value);
    case AttrKind::Tensor:
      return if_holds<Tensor>(value);
    case AttrKind::Sharding:
      return if_holds<Sharding>(value);
    case AttrKind::Numbers:
      if (integer != nullptr) return Ints{*integer};
      return ints != nullptr ? value : as_floats(value);
  }
  return std::nullopt;
}

Attribute placeholder(const AttrDef& attr, const Type& type) {
  constexpr int64_t kLongestList = 1 << 16;
  const int64_t length = type.size();
  const bool is_list =
      attr.kind == AttrKind::Ints || attr.kind == AttrKind::Floats || attr.kind == AttrKind::Numbers;
  const bool is_number =
      attr.kind == AttrKind::Int || attr.kind == AttrKind::Float || attr.kind == AttrKind::Scalar;
  if (!is_list && !is_number) fail("the attribute '{}' must be constant", attr.name);
  if (type.kind != ValueKind::Dense || (is_list ? length > kLongestList : !compatible(length, 1))) {
    fail("the attribute '{}' cannot come from a tensor of type {}", attr.name, to_string(type));
  }
  // A list of unknown length counts as one item.
  const size_t items = length == kDynamic ? 1 : length;
  if (attr.kind == AttrKind::Ints) return Ints(items, kUnknown);
  if (is_list) return Floats(items, 1.0);
  return attr.kind == AttrKind::Int ? Attribute(kUnknown) : Attribute(1.0);
}

// Paddle's exports hold integers in float tensors at times, but never with a fraction.
Ints whole_numbers(const AttrDef& attr, const Tensor& tensor) {
  for (const double number : is_float(tensor.dtype()) ? to_doubles(tensor) : Floats{}) {
    if (!exact_integer(number)) fail("the attribute '{}' must hold integers, not {}", attr.name, number);
  }
  return to_ints(tensor);
}

void check_operand_count(const Signature& op) {
  const Strings& declared = op.def->operands;
  const bool variadic = !declared.empty() && declared.back().ends_with('*');
  if (!variadic && op.operands.size() > declared.size()) {
    fail("it takes at most {} operands, not {}", declared.size(), op.operands.size());
  }
  for (size_t i = 0; i < std::max(declared.size(), op.operands.size()); ++i) {
    std::string_view name = declared[std::min(i, declared.size() - 1)];
    // An interpreter's own op, such as `yield`, may have an empty list.
    const bool may_lack =
        name.ends_with('?') || (name.ends_with('*') && op.def->is_structural() && i >= op.operands.size());
    if (may_lack || op.has(static_cast<int>(i))) continue;
    if (name.ends_with('*')) name.remove_suffix(1);
    fail("the operand '{}' is missing", name);
  }
}

// No size, index or count is larger than a tensor. With that known, their sums and differences fit 64 bits.
void check_magnitudes(const Signature& op) {
  constexpr int64_t kLargest = int64_t{1} << 48;
  // These are no sizes, or are clamped to a dim: Paddle writes "to the end" as the largest integer.
  static constexpr std::string_view kUnbounded[] = {"diagonal",      "ends",   "ignore_value", "offset",
                                                    "random_ranges", "seed",   "shifts",       "starts",
                                                    "steps",         "stream", "strides",      "value"};
  const auto check = [&](const std::string& name, int64_t number) {
    if ((number >= -kLargest && number <= kLargest) || op.is_runtime(name)) return;
    if (std::find(std::begin(kUnbounded), std::end(kUnbounded), name) != std::end(kUnbounded)) return;
    const AttrDef* attr = op.def->find_attr(name);
    if (attr == nullptr || (attr->kind != AttrKind::Int && attr->kind != AttrKind::Ints)) return;
    fail("the attribute '{}' must lie between -2^48 and 2^48, and {} does not", name, number);
  };
  for (const auto& [name, value] : op.attrs) {
    if (const auto* number = value.get_if<int64_t>()) check(name, *number);
    if (const auto* list = value.get_if<Ints>()) {
      for (const int64_t number : *list) check(name, number);
    }
  }
}

void carry_lod(const Signature& op, Type& result) {
  if (!result.lod.empty() || result.rank() == 0 || result.kind != ValueKind::Dense) return;
  const bool elementwise = op.def->has(kElementwise);
  if (!elementwise && !op.def->has(kKeepsLod) && !op.def->has(kView)) return;
  for (int i = 0; i < (elementwise ? op.operand_count() : 1); ++i) {
    if (op.has(i) && !op.operand(i).lod.empty() && op.operand(i).shape[0] == result.shape[0]) {
      result.lod = op.operand(i).lod;
      return;
    }
  }
}

}  // namespace

bool Signature::is_runtime(std::string_view attr) const {
  return !runtime_attrs.empty() &&
         std::find(runtime_attrs.begin(), runtime_attrs.end(), attr) != runtime_attrs.end();
}

void describe_operands(const Module& module, const Op& op, Signature& signature) {
  signature.def = op.def;
  signature.operands.resize(op.operands.size());
  for (size_t i = 0; i < op.operands.size(); ++i) {
    if (op.operands[i] == kNoValue) {
      signature.operands[i].reset();
    } else {
      signature.operands[i] = module.type(op.operands[i]);
    }
  }
  signature.runtime_attrs.clear();
  if (op.def == nullptr) return;
  for (const AttrOperand& operand : op.attr_operands) {
    const AttrDef* attr = op.def->find_attr(operand.name);
    if (attr == nullptr) fail("it has no attribute '{}'", operand.name);
    if (op.def->is_structural() || op.def->has(kCommunication))
      fail("the attribute '{}' must be constant", operand.name);
    if (signature.is_runtime(operand.name)) fail("the attribute '{}' is given twice", operand.name);
    signature.attrs.set(operand.name, placeholder(*attr, module.type(operand.value)));
    signature.runtime_attrs.push_back(operand.name);
  }
}

Signature signature_of(const Module& module, const Op& op) {
  Signature signature{op.def, op.attrs};
  describe_operands(module, op, signature);
  signature.results.reserve(op.results.size());
  for (const ValueId id : op.results) signature.results.push_back(module.type(id));
  return signature;
}

const AttrDef* OpDef::find_attr(std::string_view name) const {
  for (const AttrDef& attr : attrs) {
    if (attr.name == name) return &attr;
  }
  return nullptr;
}

void check_type(const Type& type) {
  if (type.rank() > kMaxRank) fail("a tensor may have {} dims, not {}", kMaxRank, type.rank());
  if (type.kind == ValueKind::SelectedRows && type.rank() == 0) fail("selected rows need at least one dim");
  element_count(type.shape);
}

bool is_coerced(const AttrDef& attr, const Attribute& value) {
  // clang-format off
  switch (attr.kind) {
    case AttrKind::Bool: return value.get_if<bool>() != nullptr;
    case AttrKind::Int: return value.get_if<int64_t>() != nullptr;
    case AttrKind::Float: return value.get_if<double>() != nullptr;
    case AttrKind::String: return value.get_if<std::string>() != nullptr;
    case AttrKind::Ints: return value.get_if<Ints>() != nullptr;
    case AttrKind::Floats: return value.get_if<Floats>() != nullptr;
    default: return as_kind(attr, value) == value;
  }
  // clang-format on
}

Attribute coerce(const AttrDef& attr, const Attribute& value) {
  if (std::optional<Attribute> coerced = as_kind(attr, value)) return std::move(*coerced);
  fail("the attribute '{}' must be {}, not {}", attr.name, kKindNames[static_cast<size_t>(attr.kind)],
       to_string(value));
}

Attribute attribute_from(const AttrDef& attr, const Tensor& tensor) {
  if (attr.kind == AttrKind::Ints) return whole_numbers(attr, tensor);
  if (attr.kind == AttrKind::Numbers && is_integer(tensor.dtype())) return to_ints(tensor);
  if (attr.kind == AttrKind::Floats || attr.kind == AttrKind::Numbers) return to_doubles(tensor);
  if (tensor.size() != 1) {
    fail("the attribute '{}' cannot come from a tensor of type {}", attr.name, to_string(type_of(tensor)));
  }
  if (is_complex(tensor.dtype())) {
    const std::complex<double> value = converted(tensor, DType::C128).values<std::complex<double>>()[0];
    return coerce(attr, Floats{value.real(), value.imag()});
  }
  return coerce(attr,
                is_float(tensor.dtype()) ? Attribute(to_doubles(tensor)[0]) : Attribute(to_ints(tensor)[0]));
}

std::vector<Type> infer_results(const Signature& op) {
  check_operand_count(op);
  check_magnitudes(op);
  if (op.def->infer == nullptr) return {};
  std::vector<Type> results = op.def->infer(op);
  for (Type& result : results) {
    check_type(result);
    // Inference often starts from a copy of an operand's type, whose offsets may no longer fit.
    if (!result.lod.empty() && (result.rank() == 0 || result.lod.back().back() != result.shape[0]))
      result.lod = {};
  }
  if (!results.empty()) carry_lod(op, results[0]);
  return results;
}

}  // namespace pirogue
