#include "ir/states.h"

#include <map>
#include <set>

#include "ir/ops/support.h"
#include "ir/term.h"

namespace pirogue {

ValueId emit_state(Emitter& emitter, const std::string& name, const Type& type, bool initial) {
  Op state;
  state.name = "state";
  state.attrs = {{"name", name}, {"initial", initial}};
  return emitter.add(std::move(state), {type})[0];
}

void emit_finite_check(Emitter& emitter, ValueId value, std::string_view what) {
  Term(emitter, value)
      .op("isfinite")
      .op("assert",
          {{"message", fmt::format("{} is not finite; check the data, or lower the learning rate", what)}});
}

void track_running_statistics(Module& module) {
  struct Update {
    ValueId running;
    ValueId of_batch;
    double momentum;
  };
  std::map<ValueId, std::string> parameters;
  for (const Op* op : ops_of(module, OpKind::Parameter))
    parameters[op->results[0]] = op->attrs.string("name");
  std::set<ValueId> at_top;
  for (const Op& op : module.body.ops) at_top.insert(op.results.begin(), op.results.end());

  std::vector<Update> updates;
  rewrite_ops(module, [&](Op& op, Emitter& emitter) -> std::optional<Values> {
    if (op.def->fuses_as != FusesAs::BatchNorm || uses_stored_statistics(signature_of(module, op)))
      return std::nullopt;
    if (!parameters.contains(op.operands[1]) || !parameters.contains(op.operands[2])) return std::nullopt;
    if (!at_top.contains(op.results[0]))
      fail_at(op.location, "batch_norm: running statistics cannot be kept in a loop or a branch");
    const Values moments =
        emitter.emit_all("channel_moments", {op.operands[0]}, {{"data_format", op.attrs.at("data_format")}});
    for (const int which : {0, 1})
      updates.push_back({std::exchange(op.operands[1 + which], moments[which]), moments[which],
                         op.attrs.number("momentum")});
    op.attrs.set("use_global_stats", true);
    return std::nullopt;
  });

  Emitter emitter(module, module.body, module.source);
  std::map<ValueId, Term> latest;  // a layer may be used twice
  for (const Update& update : updates) {
    Term& running = latest.try_emplace(update.running, emitter, update.running).first->second;
    running = running * update.momentum +
              Term(emitter, update.of_batch).cast(running.dtype()) * (1 - update.momentum);
  }
  for (const auto& [id, running] : latest)
    emitter.emit("set_state", {running.id()}, {{"name", parameters.at(id)}});
  for (Op& op : module.body.ops) {
    if (op.is(OpKind::Parameter) && latest.contains(op.results[0])) make_initial_state(op, emitter);
  }
}

void make_initial_state(Op& parameter, const Emitter& emitter) {
  parameter.name = "state";
  parameter.def = find_op(parameter.name);
  parameter.attrs.set("initial", true);
  emitter.check(parameter, {emitter.type(parameter.results[0])});
}

}  // namespace pirogue
