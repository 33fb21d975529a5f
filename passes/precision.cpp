// Converts f32 work to f16 or bf16: products, attention's caches, and the ops after them that keep their
// operands' range. Inputs, outputs and loop-carried values keep their types.

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/op_def.h"
#include "passes/load_time.h"
#include "passes/pass.h"

namespace pirogue {
namespace {

class Converter {
 public:
  Converter(Module& module, DType half)
      : module_(module), half_(half), at_load_(find_load_time_values(module)) {
    for (const Op* state : ops_of(module, OpKind::State)) {
      if (state->attrs.flag("cache") && is_dense_f32(state->results[0]))
        caches_.insert(state->attrs.string("name"));
    }
  }

  // By value, since a region may use the casts of the blocks around it, but not leave its own to them.
  void convert(Block& block, const Emitter* outer, std::unordered_map<ValueId, ValueId> casts) {
    std::vector<Op> ops = std::exchange(block.ops, {});
    Emitter emitter = outer != nullptr ? Emitter(*outer, block) : Emitter(module_, block);
    for (Op& op : ops) {
      emitter.set_location(op.location);
      // Work on weights stays in f32, so that they are rounded once, at the end.
      const bool at_load = !op.results.empty() && at_load_[op.results[0]];
      module_.has_own_halves |= !at_load && rounds_to_16_bits(op);
      const bool in_half = !at_load && runs_in_half(op, emitter);
      const auto adapt = [&](ValueId& id, bool wants_half) {
        if (id == kNoValue || !(wants_half ? is_dense_f32(id) : lowered_.contains(id))) return;
        const auto [cast, is_new] = casts.try_emplace(id);
        if (is_new) cast->second = emitter.emit("cast", {id}, {{"dtype", wants_half ? half_ : DType::F32}});
        id = cast->second;
      };

      for (size_t i = 0; i < op.operands.size(); ++i)
        adapt(op.operands[i], in_half && (i == 0 || op.def->in_half != InHalf::WithFirstAlone));
      for (AttrOperand& given : op.attr_operands) adapt(given.value, false);
      for (Block& region : op.regions) convert(region, &emitter, casts);
      if (in_half) lower_results(op, emitter);
      if (at_load) note_weights(op);
      if ((op.is(OpKind::State) && takes_weight(op)) ||
          (op.def->has(kView) && trained_.contains(op.operands[0])))
        trained_.insert(op.results[0]);
      emitter.keep(std::move(op));
    }
  }

 private:
  bool is_dense_f32(ValueId id) const {
    const Type& type = module_.type(id);
    return type.dtype == DType::F32 && type.kind == ValueKind::Dense;
  }

  bool rounds_to_16_bits(const Op& op) const {
    return (op.def->has(kElementwise) || op.def->has(kSumsProducts)) &&
           is_half(module_.type(op.results[0]).dtype);
  }

  void note_weights(const Op& op) {
    const auto is_weight = [&](ValueId id) { return weights_.contains(id); };
    if (op.is(OpKind::Parameter) || std::any_of(op.operands.begin(), op.operands.end(), is_weight))
      weights_.insert(op.results.begin(), op.results.end());
  }

  // False for a mask's -1e9 and an epsilon's 1e-12 in f16.
  bool fits(double number) const {
    constexpr double kLeastNormal = 0x1p-14, kLargest = 65504;
    const double size = std::fabs(number);
    if (half_ == DType::BF16) return size < 0x1p127;
    return size == 0 || (size >= kLeastNormal && size <= kLargest);
  }

  bool may_be_rounded(ValueId id, const Emitter& emitter) const {
    const std::optional<Tensor> constant = emitter.constant_value(id);
    if (!constant) return weights_.contains(id);
    const std::vector<double> numbers = to_doubles(*constant);
    return std::all_of(numbers.begin(), numbers.end(), [&](double number) { return fits(number); });
  }

  bool runs_in_half(const Op& op, const Emitter& emitter) const {
    if (op.is(OpKind::State) || op.is(OpKind::SetState)) return caches_.contains(op.attrs.string("name"));
    const auto is_other_kind = [&](ValueId id) {
      return id != kNoValue && module_.type(id).kind != ValueKind::Dense;
    };
    if (op.results.empty() || !is_dense_f32(op.results[0]) ||
        std::any_of(op.operands.begin(), op.operands.end(), is_other_kind)) {
      return false;
    }
    const InHalf when = op.def->in_half;
    // To look rows up in a table that is being trained, each run would have to round all of it.
    const auto is_trained = [&](ValueId id) { return trained_.contains(id); };
    if (when == InHalf::Always && !op.def->has(kSumsProducts) && std::ranges::any_of(op.operands, is_trained))
      return false;
    if (when == InHalf::Never || when == InHalf::Always) return when == InHalf::Always;
    if (when != InHalf::WithOperands) return lowered_.contains(op.operands[0]);
    if (op.def->has(kMultiplies) && op.operands[0] == op.operands[1]) return false;  // a square may overflow
    for (const std::string& name : op.def->cast_attrs) {
      if (!op.attr_operands.empty() || !fits(to_doubles(scalar_of(op.attrs.at(name), DType::F64))[0]))
        return false;
    }
    bool follows_half = false;
    for (const ValueId id : op.operands) {
      if (id != kNoValue && is_dense_f32(id) && !may_be_rounded(id, emitter)) return false;
      follows_half |= lowered_.contains(id);
    }
    return follows_half;
  }

  void lower_results(Op& op, const Emitter& emitter) {
    if (op.results.empty()) return;
    const std::vector<Type> inferred = op.is(OpKind::State) ? std::vector<Type>{{half_}} : emitter.check(op);
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (inferred[i].dtype != half_ || !is_dense_f32(op.results[i])) continue;
      module_.value(op.results[i]).type.dtype = half_;
      lowered_.insert(op.results[i]);
    }
  }

  Module& module_;
  DType half_;
  std::vector<bool> at_load_;
  std::set<std::string> caches_;
  std::unordered_set<ValueId> trained_;  // the states that have first values, and views of them
  std::unordered_set<ValueId> lowered_;  // f32 in the program as it was given
  std::unordered_set<ValueId> weights_;  // computed at load, from a parameter
};

}  // namespace

// It comes before `specialize`, which may drop a branch: a state must have one type for all inputs.
void mark_caches(Module& module, const PassContext& context) {
  if (!context.half_type()) return;
  std::unordered_map<ValueId, Op*> states;  // by the values that are a state, updated or viewed
  walk(module.body, [&](Op& op) {
    if (op.is(OpKind::State) && module.type(op.results[0]).dtype == DType::F32) {
      states[op.results[0]] = &op;
    } else if (op.def->has(kReadsCache)) {
      for (const ValueId id : {op.operands[1], op.operands[2]}) {
        if (states.contains(id)) states[id]->attrs.set("cache", true);
      }
    } else if ((op.def->in_half == InHalf::WithFirst || op.def->has(kView)) &&
               states.contains(op.operands[0])) {
      states.emplace(op.results[0], states[op.operands[0]]);
    }
  });
}

void convert_precision(Module& module, const PassContext& context) {
  if (context.half_type()) Converter(module, *context.half_type()).convert(module.body, nullptr, {});
}

}  // namespace pirogue
