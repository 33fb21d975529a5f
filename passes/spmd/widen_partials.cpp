#include "passes/spmd/widen_partials.h"

#include <algorithm>
#include <unordered_map>

#include "ir/ops/support.h"
#include "passes/expansion.h"
#include "passes/spmd/moves.h"

namespace pirogue {
namespace {

// Every old value stays defined, from its f32 twin if it has one. Those that nothing reads any more are dead.
class PartialWidener {
 public:
  explicit PartialWidener(Module& module) : module_(module) {}

  void rebuild(Block& block) {
    std::vector<Op> ops = std::exchange(block.ops, {});
    for (Op& op : ops) {
      for (Block& region : op.regions) rebuild(region);
      if (is_move(op) && twins_.contains(op.operands[0])) {
        move_twin(std::move(op), block);
      } else if (rounds_partial_results(op)) {
        compute_twins(std::move(op), block);
      } else {
        if (op.is(OpKind::FetchWindow)) windows_.emplace(op.results[0], op);
        block.ops.push_back(std::move(op));
      }
    }
  }

 private:
  const Sharding& sharding(ValueId id) const { return *module_.value(id).sharding; }

  bool is_16_bit(ValueId id) const { return id != kNoValue && is_half(module_.type(id).dtype); }

  bool rounds_partial_results(const Op& op) const {
    if (op.def->is_structural() || op.results.empty() || !is_16_bit(op.results[0])) return false;
    const Sharding& result = sharding(op.results[0]);
    if (shard_count(*result.mesh, result.partial) == 1) return false;
    if (result.reduction != Reduction::Sum && result.reduction != Reduction::Prod) return false;
    const auto has_twin = [&](ValueId id) {
      return twins_.contains(windows_.contains(id) ? windows_.at(id).operands[0] : id);
    };
    if (std::any_of(op.operands.begin(), op.operands.end(), has_twin)) return true;
    const Rule rule = rule_of(signature_of(module_, op));
    return !rule.only_moves_data && !rule.only_selects;
  }

  ValueId value_like(ValueId old, DType dtype, const Sharding& laid_out) {
    Type type = module_.type(old);
    type.dtype = dtype;
    const ValueId id = module_.add_value(std::move(type), module_.value(old).name);
    module_.value(id).sharding = laid_out;
    module_.value(id).derived = true;
    return id;
  }

  void append_cast(ValueId from, ValueId to, const Location& location, Block& block) const {
    block.ops.push_back(forwarding_op("cast", from, to, location));
    block.ops.back().attrs = {{"dtype", module_.type(to).dtype}};
  }

  ValueId in_f32(ValueId id, const Location& location, Block& block) {
    if (twins_.contains(id)) return twins_.at(id);
    const ValueId wide = value_like(id, DType::F32, sharding(id));
    if (!windows_.contains(id)) {
      append_cast(id, wide, location, block);
      return wide;
    }
    // Only the op that asked for a window can read it, so the cast goes first.
    Op window = windows_.at(id);
    window.operands = {in_f32(window.operands[0], location, block)};
    window.results = {wide};
    block.ops.push_back(std::move(window));
    return wide;
  }

  // The reduced value of `twin`, rounded, and split as `like` is.
  ValueId rounded(ValueId twin, ValueId like, const Location& location, Block& block) {
    const Sharding whole = sharding(like).without_partial();
    const ValueId total = value_like(like, DType::F32, whole);
    block.ops.push_back(forwarding_op("reshard", twin, total, location));
    const ValueId narrow = value_like(like, module_.type(like).dtype, whole);
    append_cast(total, narrow, location, block);
    return narrow;
  }

  // An output, a state or a carried value keeps its type. One rank then has the total, and the others zeros.
  void define_partial(ValueId old, ValueId twin, const Location& location, Block& block) {
    twins_[old] = twin;
    block.ops.push_back(forwarding_op("reshard", rounded(twin, old, location, block), old, location));
  }

  void move_twin(Op op, Block& block) {
    const ValueId old = op.results[0];
    const Location location = op.location;
    const bool stays_partial = !sharding(old).partial.empty();
    if (op.is(OpKind::FetchWindow)) {
      // Its reader gets the windows of the twin from `in_f32`, if it too works in f32.
      if (stays_partial) windows_.emplace(old, op);
      op.operands = {rounded(twins_.at(op.operands[0]), old, location, block)};
      if (!stays_partial) windows_.emplace(old, op);
      return block.ops.push_back(std::move(op));
    }
    const ValueId twin = value_like(old, DType::F32, sharding(old));
    block.ops.push_back(forwarding_op("reshard", twins_.at(op.operands[0]), twin, location));
    if (stays_partial) return define_partial(old, twin, location, block);
    append_cast(twin, old, location, block);
  }

  void compute_twins(Op op, Block& block) {
    const Values old = op.results;
    const Location location = op.location;
    for (ValueId& id : op.operands) {
      if (is_16_bit(id)) id = in_f32(id, location, block);
    }
    if (op.attrs.has("dtype")) op.attrs.set("dtype", DType::F32);
    for (ValueId& id : op.results) id = value_like(id, DType::F32, sharding(id));
    const Values twins = op.results;
    block.ops.push_back(std::move(op));
    for (size_t i = 0; i < old.size(); ++i) {
      module_.inherit(twins[i], old[i]);  // so that reports show the value as the op gives it
      define_partial(old[i], twins[i], location, block);
    }
  }

  Module& module_;
  std::unordered_map<ValueId, ValueId> twins_;  // of the partial 16-bit values
  std::unordered_map<ValueId, Op> windows_;     // the `fetch_window` ops, by their results
};

}  // namespace

void widen_partials(Module& module) { PartialWidener(module).rebuild(module.body); }

}  // namespace pirogue
