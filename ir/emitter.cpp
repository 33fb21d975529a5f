#include "ir/emitter.h"

#include <cstring>

#include "ir/control_flow.h"
#include "ir/host_tensor.h"
#include "ir/inference.h"
#include "ir/support/suggest.h"

namespace pirogue {
namespace {

constexpr int64_t kSmallConstant = 1024;  // elements

bool is_constant_op(const Op& op) {
  return op.operands.empty() && op.attr_operands.empty() && op.def != nullptr && op.def->has(kConstant);
}

const OpDef* declaration_of(Op& op) {
  if (op.def != nullptr && op.def->name == op.name) return op.def;
  if (op.name.starts_with("legacy.")) return nullptr;
  // Paddle marks an in-place op with a final underscore. Here `assign_buffers` decides that.
  const bool in_place = op.name.ends_with('_');
  const OpDef* def = find_op(std::string_view(op.name).substr(0, op.name.size() - (in_place ? 1 : 0)));
  if (def == nullptr) {
    Strings known;
    for (const OpDef& other : all_ops()) known.push_back(other.name);
    fail_at(op.location, "unknown op '{}'{}", op.name, suggest(op.name, known));
  }
  op.name = def->name;
  return def;
}

// Operands beyond the declared ones are attributes, as PIR passes them.
void separate_attr_operands(Op& op) {
  const OpDef& def = *op.def;
  const size_t declared = def.operands.size();
  if (declared == 0 || !def.operands.back().ends_with('*')) {
    if (op.operands.size() > declared + def.attr_operands.size()) {
      fail("it takes at most {} operands, not {}", declared + def.attr_operands.size(), op.operands.size());
    }
    for (size_t i = declared; i < op.operands.size(); ++i) {
      if (op.operands[i] != kNoValue)
        op.attr_operands.push_back({def.attr_operands[i - declared], op.operands[i]});
    }
    op.operands.resize(std::min(op.operands.size(), declared));
  }
  while (!op.operands.empty() && op.operands.back() == kNoValue) op.operands.pop_back();
}

[[noreturn]] void fail_on_unknown_attr(const OpDef& def, const std::string& name) {
  Strings known;
  for (const AttrDef& attr : def.attrs) known.push_back(attr.name);
  const std::string nearest = suggest(name, known);
  fail("it has no attribute '{}'{}", name, nearest.empty() ? "; it has " + list_names(known) : nearest);
}

// PIR says on which device an op that creates a tensor puts it. Here its sharding does.
void drop_place(Op& op) {
  if (op.def->operands.empty() || op.name.starts_with("full")) op.attrs.erase("place");
}

bool has_complete_attrs(const Op& op) {
  const auto is_as_declared = [](const Attrs::Entry& entry, const AttrDef& attr) {
    return entry.first == attr.name && is_coerced(attr, entry.second);
  };
  return op.attr_operands.empty() && std::equal(op.attrs.begin(), op.attrs.end(), op.def->attrs.begin(),
                                                op.def->attrs.end(), is_as_declared);
}

// Puts the attributes in their declared order and kinds, with the defaults.
void complete_attrs(Op& op, const Emitter& emitter) {
  const auto declared = [&](const std::string& name) -> const AttrDef& {
    if (const AttrDef* attr = op.def->find_attr(name)) return *attr;
    fail_on_unknown_attr(*op.def, name);
  };
  for (const Attrs::Entry& entry : op.attrs) declared(entry.first);
  std::erase_if(op.attr_operands, [&](const AttrOperand& operand) {
    const AttrDef& attr = declared(operand.name);
    const std::optional<Tensor> constant = emitter.constant_value(operand.value);
    if (constant) op.attrs.set(attr.name, attribute_from(attr, *constant));
    return constant.has_value();
  });
  Attrs complete;
  for (const AttrDef& attr : op.def->attrs) {
    const auto gives_it = [&](const AttrOperand& operand) { return operand.name == attr.name; };
    if (std::any_of(op.attr_operands.begin(), op.attr_operands.end(), gives_it)) continue;
    if (const Attribute* given = op.attrs.find(attr.name)) {
      complete.set(attr.name, coerce(attr, *given));
    } else if (attr.fallback) {
      complete.set(attr.name, coerce(attr, *attr.fallback));
    } else {
      fail("the attribute '{}' is missing", attr.name);
    }
  }
  op.attrs = std::move(complete);
}

// The op lends its attributes to the signature, unless that needs entries of its own.
std::vector<Type> inferred_results(const Module& module, Op& op) {
  Signature signature;
  const bool lends = op.attr_operands.empty();
  if (lends) {
    signature.attrs = std::move(op.attrs);
  } else {
    signature.attrs = op.attrs;
  }
  describe_operands(module, op, signature);
  std::vector<Type> results = infer_results(signature);
  if (lends) op.attrs = std::move(signature.attrs);
  return results;
}

int64_t stream_of(const Op& op) {
  return op.def != nullptr && op.attrs.has("stream") ? op.attrs.integer("stream") : 0;
}

void refine(std::vector<Type>& inferred, const std::vector<Type>& declared) {
  if (declared.size() > inferred.size()) fail("it has {} results, not {}", inferred.size(), declared.size());
  for (size_t i = 0; i < declared.size(); ++i) {
    if (!compatible(inferred[i], declared[i])) {
      fail("its result is {}, not {}", to_string(inferred[i]), to_string(declared[i]));
    }
    if (inferred[i].kind == ValueKind::List) continue;
    for (int dim = 0; dim < inferred[i].rank(); ++dim) {
      if (inferred[i].shape[dim] == kDynamic) inferred[i].shape[dim] = declared[i].shape[dim];
    }
  }
}

}  // namespace

Emitter::Emitter(Module& module, Block& block, Location location)
    : module_(module), block_(block), location_(std::move(location)) {}

Emitter::Emitter(const Emitter& outer, Block& region)
    : module_(outer.module_), block_(region), location_(outer.location_), outer_(&outer) {}

ValueId Emitter::emit(std::string_view name, Values operands, Attrs attrs) {
  const Values results = emit_all(name, std::move(operands), std::move(attrs));
  return results.empty() ? kNoValue : results[0];
}

Values Emitter::emit_all(std::string_view name, Values operands, Attrs attrs) {
  Op op;
  op.name = name;
  op.operands = std::move(operands);
  op.attrs = std::move(attrs);
  return add(std::move(op));
}

std::vector<Type> Emitter::check(Op& op, const std::vector<Type>& declared) const {
  if (op.location.empty()) op.location = location_;
  op.def = declaration_of(op);
  return located(op.location, op.name, [&] {
    for (const Type& type : declared) check_type(type);
    if (op.def == nullptr) {
      if (!op.attr_operands.empty()) fail("the attribute '{}' must be constant", op.attr_operands[0].name);
      return declared;
    }
    separate_attr_operands(op);
    if (!has_complete_attrs(op)) {
      drop_place(op);
      complete_attrs(op, *this);
    }
    std::vector<Type> results = inferred_results(module_, op);
    if (op.is(OpKind::If) || op.is(OpKind::While)) {
      results = infer_control_flow(module_, op);
    } else if (!op.regions.empty()) {
      fail("it takes no regions");
    } else if (op.def->infer == nullptr) {
      // A rank that only sends has no result.
      if (declared.size() > 1) fail("it has one result, not {}", declared.size());
      if (declared.empty() && !op.def->has(kCommunication)) fail("its result type must be written out");
      return declared;
    }
    refine(results, declared);
    return results;
  });
}

// At the top level the streams are counted, so that the other ops have no say in a random op's values. From a
// region not every earlier op is in sight, so there the stream is named, by a negative number, after the
// op's result.
void Emitter::choose_stream(Op& op) {
  if (op.def == nullptr || !op.attrs.has("stream") || stream_of(op) != 0) return;
  if (op.attrs.has("seed") && op.attrs.integer("seed") != 0) return;
  if (&block_ != &module_.body) return op.attrs.set("stream", -1 - int64_t{op.results[0]});
  const auto count = [&](const Op& earlier) { last_stream_ = std::max(last_stream_, stream_of(earlier)); };
  for (; ops_counted_ < block_.ops.size(); ++ops_counted_) {
    count(block_.ops[ops_counted_]);
    for (const Block& region : block_.ops[ops_counted_].regions) walk(region, count);
  }
  op.attrs.set("stream", static_cast<int64_t>(static_cast<uint64_t>(last_stream_) + 1));
}

Values Emitter::add(Op op, const std::vector<Type>& declared) {
  op.results.clear();
  for (Type& type : check(op, declared)) op.results.push_back(module_.add_value(std::move(type)));
  choose_stream(op);
  Values results = op.results;
  keep(std::move(op));
  return results;
}

void Emitter::keep(Op op) {
  if (is_constant_op(op)) constant_ops_[op.results[0]] = block_.ops.size();
  block_.ops.push_back(std::move(op));
}

ValueId Emitter::constant(Tensor value) { return emit("constant", {}, {{"value", std::move(value)}}); }

ValueId Emitter::scalar(const Attribute& value, DType dtype) { return constant(scalar_of(value, dtype)); }

std::optional<Tensor> Emitter::constant_value(ValueId value) const {
  const auto found = constant_ops_.find(value);
  if (found == constant_ops_.end()) return outer_ != nullptr ? outer_->constant_value(value) : std::nullopt;
  const Op& op = block_.ops[found->second];
  const Type& type = module_.type(value);
  if (op.name == "constant") return op.attrs.tensor("value");
  if (op.name == "full_int_array")
    return converted(Tensor::of(type.shape, op.attrs.ints("value")), type.dtype);
  if (type.size() > kSmallConstant) return std::nullopt;
  const Tensor element = scalar_of(op.attrs.at("value"), type.dtype);
  Tensor filled = uninitialized_tensor(type.dtype, type.shape);
  for (size_t at = 0; at < filled.byte_size(); at += element.byte_size()) {
    std::memcpy(static_cast<std::byte*>(filled.data()) + at, element.data(), element.byte_size());
  }
  return filled;
}

}  // namespace pirogue
