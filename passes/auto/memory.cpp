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
      : module_(module),
        model_(module, {}),
        lifetimes_(model_),
        table_(module),
        sizes_(module.rank_count()),
        batches_(module.values.size(), -1) {
    walk(module.body, [&](const Op& op) {
      for (const ValueId result : op.results) add(op, result);
      for (const Block& region : op.regions) {
        for (const ValueId argument : region.arguments) add(op, argument);
      }
    });
  }

  std::vector<RankMemory> run() const {
    const auto& batches = module_.micro_batches;
    std::map<std::pair<std::vector<double>, int>, RankMemory> known;
    std::vector<RankMemory> memory;
    for (const std::vector<double>& sizes : sizes_) {
      const bool is_sampled = batches.written < batches.count && !batches.in_flight.empty();
      const int in_flight = is_sampled ? batches.in_flight[memory.size()] : 1;
      const auto [entry, is_new] = known.try_emplace({sizes, in_flight});
      if (is_new) entry->second = count(sizes, in_flight);
      memory.push_back(entry->second);
    }
    return memory;
  }

 private:
  struct Held {
    ValueId value;
    size_t part;
    bool is_state;
    bool is_product;
  };

  void add(const Op& op, ValueId id) {
    const Value& value = module_.value(id);
    // What later passes have added, such as a move, belongs with its operands.
    int& batch = batches_[id] = value.micro_batch;
    for (const ValueId operand : batch < 0 ? op.inputs() : Values{})
      batch = std::max(batch, batches_[operand]);
    if (!value.type.is_static()) return;

    std::optional<Distribution> distribution;
    if (value.sharding)
      distribution = op.is(OpKind::FetchWindow) ? move_of(module_, op).to() : Distribution{*value.sharding};
    const auto [part, is_new] = parts_.try_emplace(
        {table_.type_id(id), distribution ? table_.id_of(*distribution) : kNoDistribution}, parts_.size());
    held_.push_back({id, part->second, op.is(OpKind::State), op.def->has(kSumsProducts)});
    for (int rank = 0; is_new && rank < static_cast<int>(sizes_.size()); ++rank) {
      const std::optional<Shape> shape =
          distribution ? local_shape(value.type.shape, *distribution, rank) : value.type.shape;
      sizes_[rank].push_back(shape ? bytes_of(value.type.dtype, *shape) : 0);
    }
  }

  RankMemory count(const std::vector<double>& sizes, int in_flight) const {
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
        weights += model_.held_share(held.value) * sizes[held.part];
      }
    }
    const double peak = std::max(working.peak(), in_flight > 2 ? steady_peak(sizes, working, in_flight) : 0);
    return {saturated(weights), saturated(states), saturated(peak)};
  }

  // Only three micro-batches are written out. While the second finishes, the third waits, and so would the
  // others that are in flight.
  double steady_peak(const std::vector<double>& sizes, const MemoryProfile& working, int in_flight) const {
    const int third = std::ranges::max(batches_);
    MemoryProfile waiting(lifetimes_.whole_run());
    Span second;
    for (const Held& held : held_) {
      const int own = batches_[held.value];
      const Span span = lifetimes_.of(held.value);
      if (sizes[held.part] == 0 || span.first > span.last) continue;
      if (own == third) waiting.hold(sizes[held.part], span);
      // Other ops may have been moved into a neighbour's turn.
      if (!held.is_product) continue;
      if (own == third - 1) second.last = std::max(second.last, span.first);
      if (own == third - 2) second.first = std::max(second.first, span.first);
    }
    const std::vector<double> all = working.by_step(), each = waiting.by_step();
    double peak = 0;
    for (int step = second.first; step <= second.last; ++step)
      peak = std::max(peak, all[step] + (in_flight - 2) * each[step]);
    return peak;
  }

  const Module& module_;
  CostModel model_;
  Lifetimes lifetimes_;
  DistributionTable table_;
  std::map<std::pair<int, DistributionId>, size_t> parts_;  // by type and distribution
  std::vector<std::vector<double>> sizes_;                  // in bytes, by rank and then by part
  std::vector<int> batches_;                                // by value, its micro-batch
  std::vector<Held> held_;
};

}  // namespace

std::vector<RankMemory> memory_by_rank(const Module& module) { return MemoryCounter(module).run(); }

}  // namespace pirogue
