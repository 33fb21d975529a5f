#include "passes/auto/memory.h"

#include <algorithm>

#include "passes/auto/lifetimes.h"
#include "passes/spmd/distribution_table.h"
#include "passes/spmd/moves.h"

namespace pirogue {
namespace {

// So that the sum of three cannot overflow.
int64_t saturated(double bytes) { return static_cast<int64_t>(std::min(bytes, 0x1p61)); }

// A model has few distinct parts, and its ranks few distinct lists of their sizes.
class MemoryCounter {
 public:
  explicit MemoryCounter(const Module& module)
      : module_(module), model_(module, {}), lifetimes_(model_), table_(module), sizes_(module.rank_count()) {
    walk(module.body, [&](const Op& op) {
      for (const ValueId result : op.results) add(op, result);
      for (const Block& region : op.regions) {
        for (const ValueId argument : region.arguments) add(op, argument);
      }
    });
  }

  std::vector<RankMemory> run() const {
    std::map<std::vector<double>, RankMemory> known;
    std::vector<RankMemory> memory;
    for (const std::vector<double>& sizes : sizes_) {
      const auto [entry, is_new] = known.try_emplace(sizes);
      if (is_new) entry->second = count(sizes);
      memory.push_back(entry->second);
    }
    return memory;
  }

 private:
  struct Held {
    ValueId value;
    size_t part;
    bool is_state;
  };

  void add(const Op& op, ValueId id) {
    const Value& value = module_.value(id);
    if (!value.type.is_static()) return;
    std::optional<Distribution> distribution;
    if (value.sharding)
      distribution = op.is(OpKind::FetchWindow) ? move_of(module_, op).to() : Distribution{*value.sharding};
    const auto [part, is_new] = parts_.try_emplace(
        {table_.type_id(id), distribution ? table_.id_of(*distribution) : kNoDistribution}, parts_.size());
    held_.push_back({id, part->second, op.is(OpKind::State)});
    for (int rank = 0; is_new && rank < static_cast<int>(sizes_.size()); ++rank) {
      const std::optional<Shape> shape =
          distribution ? local_shape(value.type.shape, *distribution, rank) : value.type.shape;
      sizes_[rank].push_back(shape ? bytes_of(value.type.dtype, *shape) : 0);
    }
  }

  RankMemory count(const std::vector<double>& sizes) const {
    double weights = 0;
    double states = 0;
    MemoryProfile working(lifetimes_.whole_run());
    for (const Held& held : held_) {
      const Span span = lifetimes_.of(held.value);
      if (held.is_state) {
        states += sizes[held.part];
      } else if (!model_.is_loaded(held.value)) {
        working.hold(sizes[held.part], span);
      } else if (span.first <= span.last) {
        weights += sizes[held.part];
      }
    }
    return {saturated(weights), saturated(states), saturated(working.peak())};
  }

  const Module& module_;
  CostModel model_;
  Lifetimes lifetimes_;
  DistributionTable table_;
  std::map<std::pair<int, DistributionId>, size_t> parts_;  // by type and distribution
  std::vector<std::vector<double>> sizes_;                  // in bytes, by rank and then by part
  std::vector<Held> held_;
};

}  // namespace

std::vector<RankMemory> memory_by_rank(const Module& module) { return MemoryCounter(module).run(); }

}  // namespace pirogue
