// Does a rank's 16-bit work in f32, for a target whose tuned kernels take only that. Weights, states and
// messages keep their 16 bits.

#include <algorithm>

#include "ir/ops/support.h"
#include "passes/fuse/support.h"
#include "passes/load_time.h"
#include "passes/pass.h"

namespace pirogue {
namespace {

class HalfWidener {
 public:
  HalfWidener(Module& module, bool keeps_rounding)
      : module_(module), at_load_(find_load_time_values(module)), keeps_rounding_(keeps_rounding) {}

  // By value, since a region may use the casts of the blocks around it, but not leave its own to them.
  void widen(Block& block, const Emitter* outer, std::unordered_map<ValueId, ValueId> wide) {
    std::vector<Op> ops = std::exchange(block.ops, {});
    Emitter emitter = outer != nullptr ? Emitter(*outer, block) : Emitter(module_, block);
    for (Op& op : ops) {
      emitter.set_location(op.location);
      for (Block& region : op.regions) widen(region, &emitter, wide);
      if (op.name == "cast" && is_static_half(op.results[0]) && !keeps_rounding_ &&
          !at_load_[op.results[0]] && module_.type(op.operands[0]).dtype == DType::F32)
        wide[op.results[0]] = op.operands[0];
      may_widen(op, wide) ? add_widened(std::move(op), emitter, wide) : emitter.keep(std::move(op));
    }
  }

 private:
  bool is_static_half(ValueId id) const {
    if (id == kNoValue) return false;
    const Type& type = module_.type(id);
    return type.is_static() && is_half(type.dtype);
  }

  bool may_widen(const Op& op, const std::unordered_map<ValueId, ValueId>& wide) const {
    const auto is_static = [&](ValueId id) { return id == kNoValue || module_.type(id).is_static(); };
    if (op.def->is_structural() || op.def->has(kCommunication) || op.def->has(kUpdatesFirstOperand) ||
        op.results.empty() || at_load_[op.results[0]] || !op.attr_operands.empty() ||
        !std::ranges::all_of(op.operands, is_static) || !std::ranges::all_of(op.results, is_static) ||
        std::ranges::none_of(op.operands, [&](ValueId id) { return is_static_half(id); }))
      return false;
    if (op.def->has(kSumsProducts)) return true;
    // So that a product can share the packed table.
    if (op.def->in_half == InHalf::Always) return at_load_[op.operands.back()];
    // An op that may take only part of a large operand is not worth a cast of all of it.
    const auto is_cheap = [&](ValueId id) { return !is_static_half(id) || wide.contains(id); };
    return !keeps_rounding_ &&
           (std::ranges::any_of(op.operands, [&](ValueId id) { return wide.contains(id); }) ||
            op.def->has(kElementwise)) &&
           (op.name != "cast" || is_cheap(op.operands[0])) &&
           (op.def->has(kElementwise) || is_cheap(op.operands[0]));
  }

  void add_widened(Op op, Emitter& emitter, std::unordered_map<ValueId, ValueId>& wide) {
    const Values results = std::exchange(op.results, {});
    for (ValueId& id : op.operands) {
      if (!is_static_half(id)) continue;
      const auto [cast, is_new] = wide.try_emplace(id);
      if (is_new) cast->second = cast_to(emitter, id, DType::F32);
      id = cast->second;
    }
    if (op.attrs.has("dtype") && is_static_half(results[0])) op.attrs.set("dtype", DType::F32);
    const Values made =
        op.name == "cast" && op.attrs.dtype("dtype") == DType::F32 ? op.operands : emitter.add(std::move(op));
    for (size_t i = 0; i < results.size(); ++i) {
      const DType dtype = module_.type(results[i]).dtype;
      Op back;
      back.def = find_op(back.name = dtype == module_.type(made[i]).dtype ? "assign" : "cast");
      if (back.name == "cast") back.attrs = {{"dtype", dtype}};
      std::tie(back.operands, back.results, back.location) =
          std::tuple(Values{made[i]}, Values{results[i]}, emitter.location());
      emitter.keep(std::move(back));
      if (is_static_half(results[i]) && !keeps_rounding_) wide[results[i]] = made[i];
    }
  }

  Module& module_;
  std::vector<bool> at_load_;
  bool keeps_rounding_;
};

}  // namespace

void widen_halves(Module& module, const PassContext& context) {
  if (!context.target.fuses || context.target.fuses_half || !holds_halves(module)) return;
  HalfWidener(module, context.keeps_rounding(module)).widen(module.body, nullptr, {});
  remove_dead_ops(module);
}

}  // namespace pirogue
