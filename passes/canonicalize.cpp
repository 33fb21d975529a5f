#include "ir/emitter.h"
#include "passes/pass.h"

namespace pirogue {

void canonicalize(Module& module, const PassContext& /*context*/) {
  rewrite_ops(module, [&](Op& op, Emitter& emitter) -> std::optional<Values> {
    if (op.is(OpKind::FetchWindow) || op.is(OpKind::SendRows)) {
      // It belongs to the op that reads it, and insert-reshard will make it again.
      module.value(op.results[0]).sharding.reset();
      return Values{op.operands[0]};
    }
    if (!op.attr_operands.empty()) emitter.check(op);  // turns those that are constant into attributes
    return std::nullopt;
  });
  remove_dead_ops(module);
}

}  // namespace pirogue
