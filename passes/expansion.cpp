#include "passes/expansion.h"

#include "ir/op_def.h"

namespace pirogue {

std::optional<std::vector<Op>> replacement_for(const Op& op, const Emitter& outer,
                                               const std::function<Values(Emitter&)>& write) {
  Block block;
  Emitter emitter(outer, block);
  emitter.set_location(op.location);
  const auto first_new = static_cast<ValueId>(outer.module().values.size());
  const Values made = located(op.location, op.name, [&] { return write(emitter); });
  if (made.empty()) return std::nullopt;

  Values heirs(outer.module().values.size() - first_new,
               kNoValue);  // by new value, the result that it becomes
  for (size_t i = 0; i < std::min(made.size(), op.results.size()); ++i) {
    if (made[i] == kNoValue) continue;
    if (made[i] >= first_new && heirs[made[i] - first_new] == kNoValue) {
      heirs[made[i] - first_new] = op.results[i];
    } else {
      block.ops.push_back(forwarding_op("assign", made[i], op.results[i], op.location));
    }
  }
  const auto replace = [&](ValueId& id) {
    if (id >= first_new && heirs[id - first_new] != kNoValue) id = heirs[id - first_new];
  };
  walk(block, [&](Op& part) {
    for (ValueId& id : part.operands) replace(id);
    for (ValueId& id : part.results) replace(id);
    for (AttrOperand& operand : part.attr_operands) replace(operand.value);
  });
  return std::move(block.ops);
}

void keep_expanded(Op op, Emitter& emitter, const std::function<bool(const Op&)>& may_stay) {
  std::optional<std::vector<Op>> parts;
  if (op.def->expand != nullptr && op.attr_operands.empty() && !may_stay(op)) {
    parts = replacement_for(op, emitter, [&](Emitter& inner) {
      return op.def->expand(inner, signature_of(emitter.module(), op), op.operands);
    });
  }
  if (!parts) return emitter.keep(std::move(op));
  for (Op& part : *parts) keep_expanded(std::move(part), emitter, may_stay);
}

Op constant_op(const Tensor& value, ValueId result, const Location& location) {
  Op op;
  op.name = "constant";
  op.def = find_op(op.name);
  op.attrs = {{"value", value}};
  op.results = {result};
  op.location = location;
  return op;
}

Op forwarding_op(std::string_view name, ValueId operand, ValueId result, const Location& location) {
  Op op;
  op.name = name;
  op.def = find_op(name);
  op.operands = {operand};
  op.results = {result};
  op.location = location;
  return op;
}

}  // namespace pirogue
