// Turns the global program, in which every move is an op, into the program of one rank.

#include <algorithm>

#include "ir/emitter.h"
#include "ir/schedule.h"
#include "ir/sharding/rule.h"
#include "passes/expansion.h"
#include "passes/fuse/images.h"
#include "passes/pass.h"
#include "passes/spmd/moves.h"

namespace pirogue {
namespace {

// The first rank that takes the same part as `rank`. Their ops are then equal, and they share the weights.
int first_alike(const Move& move, int rank) {
  const Sharding& from = move.from();
  const Sharding& to = move.to().sharding;
  if (!same_mesh(from.mesh, to.mesh)) return rank;
  Coordinates coordinates = coordinates_at(*to.mesh, to.mesh->position_of(rank));
  for (int axis = 0; axis < static_cast<int>(coordinates.size()); ++axis) {
    if (from.dim_of(axis) < 0 && to.dim_of(axis) < 0 && !to.is_partial(axis)) coordinates[axis] = 0;
  }
  return rank_at(*to.mesh, coordinates);
}

// The values keep their numbers: `local_` starts as a copy of `global_`, and is changed op by op.
class Partitioner {
 public:
  Partitioner(const Module& global, Module& local, int rank)
      : global_(global),
        local_(local),
        rank_(rank),
        has_windows_(global.values.size()),
        images_(find_images(global)) {}

  void run(const Block& block, Block& result, const Emitter* outer) {
    result.ops.clear();
    result.arguments = held_among(block.arguments);
    for (const ValueId argument : result.arguments) localize_type(argument);
    Emitter emitter = outer != nullptr ? Emitter(*outer, result) : Emitter(local_, result);
    for (const Op& op : block.ops) {
      located(op.location, op.name, [&] {
        if (is_move(op)) {
          add_move(op, emitter);
        } else if (const std::optional<RowMove> move = row_move_of(global_, op)) {
          add_row_move(op, *move, emitter);
        } else if (op.def->is_structural()) {
          add_structural(op, emitter);
        } else if (holds(op.results[0])) {
          add_computation(op, emitter);
        }
      });
    }
  }

 private:
  const Sharding& sharding(ValueId id) const {
    const Value& value = global_.value(id);
    if (!value.sharding)
      fail("%{} has no sharding: run complete-sharding and insert-reshard first", value.name);
    return *value.sharding;
  }

  bool holds(ValueId id) const { return sharding(id).mesh->position_of(rank_) >= 0; }

  Values held_among(Values values) const {
    std::erase_if(values, [&](ValueId id) { return !holds(id); });
    return values;
  }

  Box box(ValueId id) const {
    if (!holds(id))
      fail("rank {} holds nothing of %{}: run insert-reshard first", rank_, global_.value(id).name);
    return *box_of(global_.type(id).shape, sharding(id), rank_);
  }

  void set_local_shape(ValueId id, Shape shape) {
    Value& value = local_.value(id);
    if (!shape.empty() && shape[0] != value.type.shape[0]) value.type.lod.clear();
    value.type.shape = std::move(shape);
  }

  void localize_type(ValueId id) {
    if (global_.type(id).is_static()) set_local_shape(id, shape_of(box(id)));
  }

  void mark_as_port(ValueId id) {
    local_.value(id).sharding = sharding(id);
    local_.value(id).global_shape = global_.type(id).shape;
  }

  void add_structural(const Op& op, Emitter& emitter) {
    Op local = op;
    local.operands = held_among(op.operands);
    local.results = held_among(op.results);
    for (const ValueId result : local.results) localize_type(result);
    for (size_t i = 0; i < op.regions.size(); ++i) run(op.regions[i], local.regions[i], &emitter);
    if (op.regions.empty() && !op.is(OpKind::Yield)) {
      const Values& port = op.results.empty() ? local.operands : local.results;
      if (port.empty()) return;
      if (!op.is(OpKind::SetState)) mark_as_port(port[0]);
    }
    emitter.keep(std::move(local));
  }

  void add_move(const Op& op, Emitter& emitter) {
    const ValueId source = op.operands[0];
    const ValueId result = op.results[0];
    Op local = forwarding_op("assign", source, result, op.location);
    if (!global_.type(result).is_static()) return emitter.keep(std::move(local));

    for (const ValueId id : {source, result}) sharding(id);  // fails without one
    const Move move = move_of(global_, op);
    const std::optional<Shape> shape = local_shape(move.shape(), move.to(), rank_);
    const std::string_view kind = move.kind();
    has_windows_[result] = op.is(OpKind::FetchWindow);
    if (shape) set_local_shape(result, *shape);
    Attrs attrs = {{"shape", move.shape()},
                   {"from", move.from()},
                   {"to", move.to().sharding},
                   {"windows", move.to().encoded_windows()}};
    if (kind != "local_part") {
      // Every rank has every communication op, so that all count them alike.
      attrs.set("dtype", global_.type(result).dtype);
      attrs.set("image", static_cast<bool>(images_[result]));
      local.name = kind;
      local.operands = held_among(local.operands);
      local.results = held_among(local.results);
    } else if (!shape) {
      return;
    } else if (!holds(source) || element_count(*shape) == 0) {
      return add_filled(op, result, move.to().sharding.reduction, emitter);
    } else if (*shape != local_.type(source).shape || move.view_offset(rank_) != 0) {
      attrs.set("rank", first_alike(move, rank_));
      local.name = kind;
    } else {
      attrs = {};
    }
    local.attrs = std::move(attrs);
    emitter.check(local);
    emitter.keep(std::move(local));
  }

  void add_row_move(const Op& op, const RowMove& move, Emitter& emitter) {
    Op local = op;
    local.name = "exchange_rows";
    local.attrs = move.attrs();
    local.operands = held_among(op.operands);
    local.results = held_among(op.results);
    for (const ValueId result : local.results) localize_type(result);
    emitter.check(local);
    emitter.keep(std::move(local));
  }

  void add_filled(const Op& op, ValueId result, Reduction reduction, Emitter& emitter) {
    const Type& type = local_.type(result);
    Op full;
    full.name = "full";
    full.attrs = {{"shape", type.shape},
                  {"value", attribute_from({"value", AttrKind::Scalar}, identity_of(reduction, type.dtype))},
                  {"dtype", type.dtype}};
    full.results = {result};
    full.location = op.location;
    emitter.check(full);
    emitter.keep(std::move(full));
  }

  bool has_nothing_to_reduce(const Op& op, const Rule& rule) const {
    for (size_t i = 0; i < op.operands.size(); ++i) {
      for (size_t dim = 0; dim < rule.operands[i].size(); ++dim) {
        const DimFactors& factors = rule.operands[i][dim];
        const auto is_reduced = [&](int factor) { return rule.factors[factor].kind == FactorKind::Reduced; };
        if (std::any_of(factors.begin(), factors.end(), is_reduced) &&
            local_.type(op.operands[i]).shape[dim] == 0 && global_.type(op.operands[i]).shape[dim] != 0) {
          return true;
        }
      }
    }
    return false;
  }

  bool is_windowed(const Op& op, const Rule& rule) const {
    const Sharding& result = sharding(op.results[0]);
    for (size_t dim = 0; dim < result.dims.size(); ++dim) {
      const DimFactors& factors = rule.results[0][dim];
      if (factors.size() == 1 && rule.factors[factors[0]].kind == FactorKind::Windowed &&
          shard_count(*result.mesh, result.dims[dim]) > 1) {
        return true;
      }
    }
    return std::any_of(op.operands.begin(), op.operands.end(),
                       [&](ValueId id) { return id != kNoValue && has_windows_[id]; });
  }

  // Whether the op is just as on one device.
  bool is_whole(const Op& op) const {
    const auto is_uncut = [&](ValueId id) {
      return id == kNoValue || (!has_windows_[id] && local_.type(id).shape == global_.type(id).shape);
    };
    return std::all_of(op.operands.begin(), op.operands.end(), is_uncut) &&
           std::all_of(op.results.begin(), op.results.end(), is_uncut);
  }

  void add_computation(const Op& op, Emitter& emitter) {
    for (const ValueId result : op.results) localize_type(result);
    const Signature signature = signature_of(global_, op);
    const Rule own_rule = rule_of(signature);
    const Rule& rule =
        own_rule.alternative && !own_rule.alternative->split_cost && has_windows_[op.operands[0]]
            ? *own_rule.alternative
            : own_rule;
    const bool windowed = is_windowed(op, rule);
    if (is_whole(op) && !windowed) return emitter.keep(op);

    const auto is_empty = [&](ValueId id) { return local_.type(id).size() == 0; };
    if (std::all_of(op.results.begin(), op.results.end(), is_empty) || has_nothing_to_reduce(op, rule)) {
      for (const ValueId result : op.results) add_filled(op, result, sharding(result).reduction, emitter);
      return;
    }
    LocalOp adjusted{.name = op.name, .attrs = op.attrs, .operands = op.operands, .windowed = windowed};
    for (const ValueId id : op.results) adjusted.results.push_back(box(id));
    for (const ValueId id : op.operands) {
      adjusted.operand_boxes.push_back(id != kNoValue && global_.type(id).is_static() ? box(id) : Box{});
    }
    if (rule.localize) rule.localize(adjusted);
    if (adjusted.expansion) {
      std::optional<std::vector<Op>> parts = replacement_for(op, emitter, adjusted.expansion);
      for (Op& part : parts.value()) emitter.keep(std::move(part));
      return;
    }

    Op local = op;
    local.name = std::move(adjusted.name);
    local.attrs = std::move(adjusted.attrs);
    local.operands = std::move(adjusted.operands);
    const std::vector<Type> inferred = emitter.check(local);
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (i >= inferred.size() || !compatible(inferred[i], local_.type(op.results[i]))) {
        fail_run("on rank {} it does not give {}; were its operands resharded?", rank_,
                 to_string(local_.type(op.results[i])));
      }
    }
    emitter.keep(std::move(local));
  }

  const Module& global_;
  Module& local_;
  int rank_;
  std::vector<bool> has_windows_;  // by value
  std::vector<bool> images_;
};

}  // namespace

void partition(Module& module, const PassContext& context) {
  if (context.rank < 0 || context.rank >= module.rank_count()) {
    fail_at(module.source, "there is no rank {}: the program has {}", context.rank, module.rank_count());
  }
  set_schedule(module, {});
  if (module.meshes.empty()) {
    walk(module.body, [](Op& op) {
      if (is_move(op)) op = forwarding_op("assign", op.operands[0], op.results[0], op.location);
    });
  } else {
    const Module global = module;
    for (Value& value : module.values) value.sharding.reset();
    Partitioner(global, module, context.rank).run(global.body, module.body, nullptr);
  }
  module.rank = context.rank;
  remove_dead_ops(module);
}

}  // namespace pirogue
