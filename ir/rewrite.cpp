// `rewrite_ops`, on which most passes are built.

#include <algorithm>

#include "ir/emitter.h"

namespace pirogue {
namespace {

class Rewriter {
 public:
  Rewriter(Module& module, const Rewrite& rewrite)
      : module_(module), rewrite_(rewrite), replacements_(module.values.size(), kNoValue) {}

  void rebuild(Block& block, const Emitter* outer) {
    std::vector<Op> ops = std::move(block.ops);
    block.ops.clear();
    block.ops.reserve(2 * ops.size());  // to grow is to move every op
    Emitter emitter = outer != nullptr ? Emitter(*outer, block) : Emitter(module_, block);
    for (Op& op : ops) {
      for (ValueId& operand : op.operands) replace(operand);
      for (AttrOperand& operand : op.attr_operands) replace(operand.value);
      for (Block& region : op.regions) rebuild(region, &emitter);
      emitter.set_location(op.location);
      const auto first_new = static_cast<ValueId>(module_.values.size());
      const std::optional<Values> results =
          located(op.location, op.name, [&] { return rewrite_(op, emitter); });
      if (results) {
        hand_over(op.results, *results, first_new, emitter);
      } else {
        emitter.keep(std::move(op));
      }
    }
  }

 private:
  void replace(ValueId& id) const {
    if (id != kNoValue && id < static_cast<ValueId>(replacements_.size()) && replacements_[id] != kNoValue) {
      id = replacements_[id];
    }
  }

  void hand_over(const Values& old, const Values& heirs, ValueId first_new, Emitter& emitter) {
    for (size_t i = 0; i < std::min(old.size(), heirs.size()); ++i) {
      ValueId heir = heirs[i];
      if (heir == kNoValue || heir == old[i]) continue;
      const bool taken =
          heir < first_new || std::find(heirs.begin(), heirs.begin() + i, heir) != heirs.begin() + i;
      const bool annotated = module_.value(old[i]).sharding.has_value();
      // An annotation needs a value of its own to stand on.
      if (taken && annotated) heir = emitter.emit("assign", {heir});
      if (!taken || annotated) module_.inherit(heir, old[i]);
      replacements_[old[i]] = heir;
    }
  }

  Module& module_;
  const Rewrite& rewrite_;
  Values replacements_;
};

}  // namespace

void rewrite_ops(Module& module, const Rewrite& rewrite) {
  Rewriter(module, rewrite).rebuild(module.body, nullptr);
}

}  // namespace pirogue
