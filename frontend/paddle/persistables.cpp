// Paddle keeps a persistable variable from one run to the next, so one that a program changes is a state.

#include "frontend/paddle/readers.h"
#include "ir/states.h"

namespace pirogue {

void keep_between_runs(Module& module, std::map<ValueId, ValueId> last_values) {
  const std::vector<int> uses = count_uses(module);
  // What is written before it is read carries nothing over.
  std::erase_if(last_values,
                [&](const auto& entry) { return entry.first == entry.second || uses[entry.first] == 0; });
  Block updates;
  for (Op& parameter : module.body.ops) {
    const auto last =
        parameter.is(OpKind::Parameter) ? last_values.find(parameter.results[0]) : last_values.end();
    if (last == last_values.end()) continue;
    const std::string name = parameter.attrs.string("name");
    if (const Type& type = module.type(last->first); !type.is_static()) {
      fail_at(parameter.location,
              "the program changes '{}', which is {}; only a dense tensor of fixed shape can be kept between "
              "runs",
              name, to_string(type));
    }
    Emitter emitter(module, updates, parameter.location);
    emitter.emit("set_state", {last->second}, {{"name", name}});
    make_initial_state(parameter, emitter);
  }
  module.body.ops.insert(module.body.ops.end(), updates.ops.begin(), updates.ops.end());
}

}  // namespace pirogue
