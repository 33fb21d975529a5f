#include "passes/expansion.h"

#include "ir/op_def.h"

namespace pirogue {

std::optional<std::vector<Op>> replacement_for(const Op& op, const Emitter& outer,
                                               const std::function<Values(Emitter&)>& write) {
  Block block;
  Emitter emitter(outer, block);
  emitter.set_location(op.location);
  const auto first_new = static_cast<ValueId>(outer.module().values.size());
  Values made = located(op.location, op.name, [&] { return write(emitter); });
  if (made.empty()) return std::nullopt;
  for (size_t i = 0; i < std::min(made.size(), op.results.size()); ++i) {
    const ValueId stand_in = made[i];
    const ValueId result = op.results[i];
    if (stand_in == kNoValue) continue;
    if (stand_in < first_new) {
      block.ops.push_back(forwarding_op("assign", stand_in, result, op.location));
      continue;
    }
    std::replace(made.begin(), made.end(), stand_in, result);
    walk(block, [&](Op& part) {
      std::replace(part.operands.begin(), part.operands.end(), stand_in, result);
      std::replace(part.results.begin(), part.results.end(), stand_in, result);
      for (AttrOperand& operand : part.attr_operands) {
        if (operand.value == stand_in) operand.value = result;
      }
    });
  }
  return std::move(block.ops);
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
