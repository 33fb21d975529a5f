#include "interpreter/inspect/watched_program.h"

#include <set>

#include "interpreter/compile/model_impl.h"
#include "interpreter/inspect/compare.h"
#include "ir/emitter.h"
#include "ir/schedule.h"
#include "passes/load_time.h"
#include "passes/pipeline.h"
#include "passes/spmd/distribution_table.h"

namespace pirogue {
namespace {

// Elements. Larger ones are weights, which would be copied in each run and in each turn of a loop.
constexpr int64_t kLargestWatchedAtLoad = 4096;

std::set<std::string> names_defined_in(const Module& module) {
  std::set<std::string> names;
  walk(module.body, [&](const Op& op) {
    for (const ValueId id : op.results) names.insert(module.value(id).name);
  });
  return names;
}

// To fetch such a value would keep its ops apart, and so hide a fault in the fused one.
std::set<std::string> names_lost_to_fusion(const Module& global, const Machine& machine) {
  PassContext context = machine.context();
  std::set<std::string> lost;
  for (context.rank = 0; context.rank < global.rank_count(); ++context.rank) {
    Module local = global;
    run_passes(Stage::Partition, Stage::Partition, local, context, Verify::Never);
    const std::set<std::string> before = names_defined_in(local);
    run_passes(Stage::Optimize, Stage::Optimize, local, context, Verify::Never);
    const std::set<std::string> after = names_defined_in(local);
    for (const std::string& name : before) {
      if (!after.contains(name) && !after.contains(name + std::string(kChannelsLast))) lost.insert(name);
    }
  }
  return lost;
}

// By value. Those from `first_new` on were made by sharding, and one device has nothing to compare them with.
std::vector<bool> choose_watched(const Module& module, ValueId first_new, const Machine& machine) {
  const std::set<std::string> lost = names_lost_to_fusion(module, machine);
  const std::vector<bool> at_load = find_load_time_values(module);
  // A partial value that no rank ever has reduced has no total to show.
  std::vector<bool> is_moved(module.values.size());
  walk(module.body, [&](const Op& op) {
    if (!op.def->is_structural()) return;
    for (const ValueId id : op.inputs()) is_moved[id] = true;
  });
  std::vector<bool> watched(module.values.size());
  walk(module.body, [&](const Op& op) {
    for (const ValueId id : op.results) {
      const Value& value = module.value(id);
      const bool is_partial = value.sharding && !value.sharding->partial.empty();
      const bool is_given = op.inputs().empty() && !op.is(OpKind::State);
      const bool is_weight =
          at_load[id] && (!value.type.is_static() || value.type.size() > kLargestWatchedAtLoad);
      watched[id] = id < first_new && value.type.kind == ValueKind::Dense && !is_given && !is_weight &&
                    !lost.contains(value.name) && (!is_partial || is_moved[id]);
    }
  });
  return watched;
}

// Collects the watched values of loops and branches in lists, which their regions carry and yield.
class ListCollector {
 public:
  // By watched value, its list as it is so far.
  using Lists = std::map<ValueId, ValueId>;

  ListCollector(Module& module, const std::vector<bool>& watched) : module_(module), watched_(watched) {}

  Lists run() {
    std::vector<Op> ops = std::exchange(module_.body.ops, {});
    Emitter emitter(module_, module_.body, module_.source);
    Lists all;
    for (Op& op : ops) {
      for (const ValueId id : watched_within(op)) {
        const Type& type = module_.type(id);
        all[id] = emitter.emit("create_array", {}, {{"dtype", type.dtype}, {"item_rank", type.rank()}});
      }
      hand_to_regions(op, all);
      emitter.keep(std::move(op));
    }
    return all;
  }

 private:
  bool is_watched(ValueId id) const { return id < std::ssize(watched_) && watched_[id]; }

  Values watched_within(const Op& op) const {
    Values found;
    for (const Block& region : op.regions) {
      walk(region, [&](const Op& inner) {
        std::ranges::copy_if(inner.results, std::back_inserter(found),
                             [&](ValueId id) { return is_watched(id); });
      });
    }
    return found;
  }

  void hand_to_regions(Op& op, Lists& lists) {
    const Values within = watched_within(op);
    if (within.empty()) return;
    for (Block& region : op.regions) {
      Lists inner;
      for (const ValueId id : within) {
        inner[id] = lists.at(id);
        if (!op.is(OpKind::While)) continue;
        op.operands.push_back(lists.at(id));
        inner[id] = region.arguments.emplace_back(module_.add_value(module_.type(lists.at(id))));
      }
      fill(region, inner);
      for (const ValueId id : within) region.ops.back().operands.push_back(inner.at(id));
    }
    for (const ValueId id : within)
      lists[id] = op.results.emplace_back(module_.add_value(module_.type(lists.at(id))));
  }

  void fill(Block& region, Lists& lists) {
    std::vector<Op> ops = std::exchange(region.ops, {});
    Emitter emitter(module_, region);
    for (Op& op : ops) {
      const Values results = op.results;
      emitter.set_location(op.location);
      hand_to_regions(op, lists);
      emitter.keep(std::move(op));
      for (const ValueId id : results) {
        if (!is_watched(id)) continue;
        const ValueId whole = module_.value(id).sharding ? emitter.emit("reshard", {id}) : id;
        lists[id] =
            emitter.emit("array_write", {lists.at(id), whole, emitter.emit("array_length", {lists.at(id)})});
      }
    }
  }

  Module& module_;
  const std::vector<bool>& watched_;
};

}  // namespace

WatchedProgram::WatchedProgram(Module specialized, const Machine& machine) : module_(std::move(specialized)) {
  const auto first_new = static_cast<ValueId>(module_.values.size());
  // With micro-batches the values are fetched before the batch is split, so that their parts are joined.
  const bool is_split_in_time = schedule_of(module_).micro_batches > 1;
  const Strings passes = PassManager::names_of(Stage::Shard, Stage::Shard);
  const auto later = is_split_in_time ? std::ranges::find(passes, "split-batch") : passes.end();
  PassManager(Strings(passes.begin(), later)).run(module_, machine.context(), Verify::AtEnd);
  Module whole = module_;
  set_schedule(whole, {});
  PassManager(Strings(later, passes.end())).run(whole, machine.context(), Verify::Never);
  std::vector<bool> watched = choose_watched(whole, first_new, machine);
  watched.resize(module_.values.size());
  const ListCollector::Lists lists = ListCollector(module_, watched).run();
  for (size_t id = watched.size(); id < module_.values.size() && !module_.meshes.empty(); ++id) {
    Value& value = module_.values[id];
    value.sharding = Sharding::replicated(world_mesh(module_), value.type.rank());
  }
  size_t next = ops_of(module_, OpKind::Fetch).size();
  Emitter emitter(module_, module_.body, module_.source);
  for (ValueId id = 0; id < first_new; ++id) {
    if (!watched[id]) continue;
    emitter.emit("fetch", {lists.contains(id) ? lists.at(id) : id}, {{"name", fmt::format("\x01{}", id)}});
    outputs_[id] = next++;
  }
  PassManager(Strings(later, passes.end())).run(module_, machine.context(), Verify::Never);
}

std::optional<size_t> WatchedProgram::output_of(ValueId value) const {
  return outputs_.contains(value) ? std::optional(outputs_.at(value)) : std::nullopt;
}

int WatchedProgram::holder_of(ValueId value, int64_t flat) const {
  const Type& type = module_.type(value);
  const std::optional<Sharding>& sharding = module_.value(value).sharding;
  if (!sharding || !type.is_static() || flat < 0) return 0;
  const Shape index = unravel(flat, type.shape);
  for (const int rank : sharding->mesh->ranks()) {
    const Box box = *box_of(type.shape, *sharding, rank);
    const auto holds = [](const Range& range, int64_t at) { return at >= range.begin && at < range.end; };
    if (std::equal(box.begin(), box.end(), index.begin(), holds)) return rank;
  }
  return 0;
}

}  // namespace pirogue
