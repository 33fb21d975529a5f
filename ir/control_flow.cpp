#include "ir/control_flow.h"

namespace pirogue {
namespace {

void require_condition(const Module& module, const Values& operands) {
  if (operands.empty()) fail("the condition is missing");
  const Type& type = module.type(operands[0]);
  if (type.dtype != DType::Bool || type.kind != ValueKind::Dense || !compatible(type.size(), 1)) {
    fail("a condition must be a single bool, not {}", to_string(type));
  }
}

const Values& yielded_by(const Block& region) {
  if (region.ops.empty() || !region.ops.back().is(OpKind::Yield)) fail("each region must end in yield");
  return region.ops.back().operands;
}

std::vector<Type> infer_if(const Module& module, const Op& op) {
  if (op.regions.size() != 2) fail("it needs two regions, `then` and `else`, not {}", op.regions.size());
  if (!op.regions[0].arguments.empty() || !op.regions[1].arguments.empty())
    fail("its regions take no arguments");
  const Values& then_values = yielded_by(op.regions[0]);
  const Values& else_values = yielded_by(op.regions[1]);
  if (then_values.size() != else_values.size()) {
    fail("one branch yields {} values and the other {}", then_values.size(), else_values.size());
  }
  std::vector<Type> results;
  for (size_t i = 0; i < then_values.size(); ++i) {
    results.push_back(join_types(module.type(then_values[i]), module.type(else_values[i])));
  }
  return results;
}

std::vector<Type> infer_while(const Module& module, const Op& op) {
  if (op.regions.size() != 1) fail("it needs one region, not {}", op.regions.size());
  const Block& body = op.regions[0];
  const Values& next = yielded_by(body);
  if (body.arguments.size() + 1 != op.operands.size() || next.size() != op.operands.size()) {
    fail("it carries {} values, so its body must take as many and yield a condition and as many",
         op.operands.size() - 1);
  }
  require_condition(module, next);
  std::vector<Type> results;
  for (size_t i = 0; i < body.arguments.size(); ++i) {
    const Type both = join_types(module.type(op.operands[i + 1]), module.type(next[i + 1]));
    results.push_back(join_types(both, module.type(body.arguments[i])));
  }
  return results;
}

}  // namespace

Type join_types(const Type& a, const Type& b) {
  if (a.dtype != b.dtype || a.kind != b.kind || (a.rank() != b.rank() && a.kind != ValueKind::List)) {
    fail("one value cannot be both {} and {}", to_string(a), to_string(b));
  }
  Type joined = a.rank() >= b.rank() ? a : b;
  for (int dim = 0; dim < joined.rank(); ++dim) {
    if (a.rank() != b.rank() || a.shape[dim] != b.shape[dim]) joined.shape[dim] = kDynamic;
  }
  if (a.lod != b.lod) joined.lod = {};
  return joined;
}

std::vector<Type> infer_control_flow(const Module& module, const Op& op) {
  require_condition(module, op.operands);
  return op.is(OpKind::If) ? infer_if(module, op) : infer_while(module, op);
}

void check_new_state(std::string_view name, const Type& state, const Type& next) {
  if (!compatible(state, next)) fail("the state '{}' is {}, not {}", name, to_string(state), to_string(next));
}

}  // namespace pirogue
