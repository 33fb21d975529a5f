// Replaces each `grad` with the ops that compute it. The program is still the global one, so every parallel
// form of training is just a sharding of the result.

#include "passes/train/differentiate.h"

#include <algorithm>
#include <deque>

#include "ir/schedule.h"
#include "passes/expansion.h"
#include "passes/pass.h"
#include "passes/train/backward_pass.h"

namespace pirogue {
namespace {

// `before` holds the ops of the blocks around this one that have run by then.
void differentiate_block(Module& module, Block& block, const Emitter* outer, std::vector<const Op*> before) {
  std::deque<Op> done;  // its ops keep their addresses
  Block emitted;
  Emitter emitter = outer != nullptr ? Emitter(*outer, emitted) : Emitter(module, emitted);
  for (Op& op : block.ops) {
    for (Block& region : op.regions) differentiate_block(module, region, &emitter, before);
    const size_t first = emitted.ops.size();
    if (!op.is(OpKind::Grad)) {
      emitter.keep(std::move(op));
    } else {
      const Term loss(emitter, op.operands[0]);
      const Values sources(op.operands.end() - std::ssize(op.results), op.operands.end());
      emitter.set_location(op.location);
      for (const ValueId id : op.operands) {
        if (!module.type(id).is_static())
          fail_at(op.location, "grad: %{} is {}, and a gradient needs its shape", module.value(id).name,
                  to_string(module.type(id)));
      }
      const bool is_seeded = op.operands.size() - sources.size() == 2;
      const Term seed = is_seeded ? Term(emitter, op.operands[1]) : loss.scalar(1).reshaped(loss.shape());
      const Terms gradients = emit_gradients(emitter, before, {{loss.id(), seed}}, sources);
      emitter.set_location(op.location);
      for (size_t i = 0; i < sources.size(); ++i) {
        const Term value(emitter, sources[i]);
        const Term gradient = gradients[i] ? gradients[i] : value.zeros(value.shape());
        emitter.keep(forwarding_op("assign", gradient.id(), op.results[i], op.location));
      }
    }
    for (size_t i = first; i < emitted.ops.size(); ++i) before.push_back(&done.emplace_back(emitted.ops[i]));
  }
  block.ops = std::move(emitted.ops);
}

}  // namespace

void differentiate(Module& module, const PassContext& context) {
  if (!has_gradients_to_take(module) || waits_for_sizes(module)) return;
  if (context.precision == Precision::F16)
    fail_at(module.source,
            "gradients are not taken under the precision f16, in which small ones would vanish; use bf16");
  std::vector<Op>& ops = module.body.ops;
  const auto first_grad = std::ranges::find_if(ops, [](const Op& op) { return op.is(OpKind::Grad); });
  if (const auto schedule = ops.begin() + static_cast<int64_t>(start_of_backward_pass(module));
      schedule != ops.end())
    schedule < first_grad ? std::rotate(schedule, schedule + 1, first_grad)
                          : std::rotate(first_grad, schedule, schedule + 1);
  differentiate_block(module, module.body, nullptr, {});
  remove_dead_ops(module);
  PassContext as_it_is = context;
  as_it_is.inputs.clear();
  specialize(module, as_it_is);  // expands what the rules have emitted
}

bool waits_for_sizes(const Module& module) {
  return std::ranges::any_of(ops_of(module, OpKind::Data), [&](const Op* data) {
    const Type& type = module.type(data->results[0]);
    return type.kind == ValueKind::Dense && !type.is_static();
  });
}

bool has_gradients_to_take(const Module& module) {
  bool found = false;
  walk(module.body, [&](const Op& op) { found |= op.is(OpKind::Grad); });
  return found;
}

}  // namespace pirogue
