// Paddle keeps a persistable variable from one run to the next, so one that a program changes is a state.

#include "frontend/paddle/readers.h"

namespace pirogue {
namespace {

// A state starts as zeros, so a second one says whether any run has written the first.
std::string flag_of(const std::string& name) { return name + "@written"; }

ValueId emit_state(Emitter& emitter, const std::string& name, const Type& type) {
  Op state;
  state.name = "state";
  state.attrs.set("name", name);
  return emitter.add(std::move(state), {type})[0];
}

}  // namespace

void keep_between_runs(Module& module, std::map<ValueId, ValueId> last_values) {
  const std::vector<int> uses = count_uses(module);
  // What is written before it is read carries nothing over.
  std::erase_if(last_values,
                [&](const auto& entry) { return entry.first == entry.second || uses[entry.first] == 0; });
  if (last_values.empty()) return;

  Block updates;
  for (const Op* parameter : ops_of(module, OpKind::Parameter)) {
    const auto last = last_values.find(parameter->results[0]);
    if (last == last_values.end()) continue;
    const std::string& name = parameter->attrs.string("name");
    if (const Type& type = module.type(last->first); !type.is_static()) {
      fail_at(parameter->location,
              "the program changes '{}', which is {}; only a dense tensor of fixed shape can be kept between "
              "runs",
              name, to_string(type));
    }
    Emitter emitter(module, updates, parameter->location);
    emitter.emit("set_state", {last->second}, {{"name", name}});
    emitter.emit("set_state", {emitter.scalar(true, DType::Bool)}, {{"name", flag_of(name)}});
  }
  module.body.ops.insert(module.body.ops.end(), updates.ops.begin(), updates.ops.end());

  rewrite_ops(module, [&](Op& op, Emitter& emitter) -> std::optional<Values> {
    if (op.name != "parameter" || !last_values.contains(op.results[0])) return std::nullopt;
    emitter.keep(op);
    const std::string& name = op.attrs.string("name");
    const ValueId is_written = emit_state(emitter, flag_of(name), {DType::Bool, {}});
    const ValueId kept = emit_state(emitter, name, module.type(op.results[0]));
    return Values{emitter.emit("where", {is_written, kept, op.results[0]})};
  });
}

}  // namespace pirogue
