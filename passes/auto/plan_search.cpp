#include "passes/auto/plan_search.h"

#include <algorithm>
#include <cmath>

namespace pirogue {
namespace {

// The options of a node multiply with each axis. Beyond this many, the axes take turns.
constexpr size_t kMostAxesAtOnce = 2;
constexpr int kSweeps = 2;

// In seconds for a byte. It only breaks ties, so that a weight is split if its readers need just a part.
constexpr double kTokenPrice = 1e-15;
// The ladder starts where all the memory of the fastest plan costs this share of its time.
constexpr double kFirstPrice = 1.0 / 16;
constexpr double kPriceStep = 4;
constexpr size_t kRungs = 20;
constexpr int kRefinements = 4;

}  // namespace

PlanSearch::PlanSearch(const Module& module, const Cluster& cluster) : graph_(module, cluster) {
  std::vector<int> sizes;  // by axis, its largest on any mesh
  for (const MeshRef& mesh : module.meshes) {
    sizes.resize(std::max(sizes.size(), mesh->axes().size()));
    for (size_t axis = 0; axis < mesh->axes().size(); ++axis)
      sizes[axis] = std::max(sizes[axis], mesh->axes()[axis].size);
  }
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    if (sizes[axis] > 1) axes_.push_back(axis);
  }
  std::stable_sort(axes_.begin(), axes_.end(), [&](int a, int b) { return sizes[a] > sizes[b]; });
  if (axes_.size() <= kMostAxesAtOnce) whole_mesh_.emplace(graph_, axes_, Picks{});
}

// As `memory_by_rank` will count it, but for the stops on a move's way.
MemoryProfile PlanSearch::memory_of(const Picks& picks) {
  std::vector<MemoryProfile> by_mesh;
  for (const MeshRef& mesh : graph_.module().meshes) by_mesh.push_back(memory_of(picks, mesh->ranks()[0]));
  return *std::ranges::max_element(by_mesh, {}, &MemoryProfile::peak);
}

MemoryProfile PlanSearch::memory_of(const Picks& picks, int rank) {
  const Lifetimes& lifetimes = graph_.lifetimes();
  MemoryProfile memory(lifetimes.whole_run());
  for (const Flow& flow : graph_.flows()) {
    const auto hold = [&](DistributionId distribution, Span span) {
      if (graph_.distributions().sharding(distribution).mesh->position_of(rank) < 0) return;
      memory.hold(
          graph_.model().held_share(flow.value) *
              largest_part_bytes(graph_.module().type(flow.value), graph_.distributions()[distribution]),
          span);
    };
    const Option& producer = *picks[flow.producer.node];
    const DistributionId held = producer.held[flow.producer.slot];
    const bool is_loaded = graph_.model().is_loaded(flow.value);
    bool is_read_as_held = !is_loaded;
    std::map<DistributionId, Span> copies;
    for (const Flow::End& reader : flow.readers) {
      const DistributionId need = picks[reader.node]->operands[reader.slot];
      const Node& node = graph_.nodes()[reader.node];
      const bool is_moved = need != held && graph_.moves().communicates(flow.value, held, need);
      const bool is_cut_at_load = is_loaded && need != held && !is_moved;
      if (is_loaded && !is_moved && !node.results.empty() && graph_.model().is_loaded(node.results[0]))
        continue;
      is_read_as_held |= !is_cut_at_load;
      if (need == held) continue;
      Span& span = copies.try_emplace(need, Span{reader.step, reader.step}).first->second;
      span.last =
          std::max(span.last, node.role == Node::Role::Output ? lifetimes.whole_run().last : reader.step);
      if (is_cut_at_load) span = lifetimes.whole_run();
    }
    if (is_read_as_held) hold(held, is_loaded ? lifetimes.whole_run() : lifetimes.of(flow.value));
    for (const auto& copy : copies) hold(copy.first, copy.second);
    const DistributionId given = producer.results[flow.producer.slot];
    if (given != held && !is_loaded) hold(given, {flow.producer.step, flow.producer.step});
  }
  return memory;
}

Solution PlanSearch::solve(double price, const std::vector<double>& shares) {
  const MemoryPrices prices(price, shares);
  Picks picks;
  if (whole_mesh_) picks = whole_mesh_->solve(prices);
  for (int sweep = 0; !whole_mesh_ && sweep < kSweeps; ++sweep) {
    for (const int axis : axes_) picks = Round(graph_, {axis}, picks).solve(prices);
  }
  return {picks, seconds_of(graph_, picks), memory_of(picks).peak()};
}

// Only the peak counts, so part of the price shifts to the steps at which the last solution was near it.
std::vector<double> PlanSearch::shares_after(const Rung& rung) {
  constexpr double kShifted = 0.4;
  constexpr double kNearThePeak = 0.95;
  const std::vector<double> bytes = memory_of(rung.solution.picks).by_step();
  if (bytes.empty()) return {};
  const auto [least, most] = std::minmax_element(bytes.begin(), bytes.end());
  const double threshold = std::min(*most, *least + kNearThePeak * (*most - *least));
  const auto is_near = [&](double used) { return used >= threshold; };
  const auto near = static_cast<double>(std::count_if(bytes.begin(), bytes.end(), is_near));
  std::vector<double> shares;
  for (size_t step = 0; step < bytes.size(); ++step)
    shares.push_back((1 - kShifted) * rung.shares[step] + (is_near(bytes[step]) ? kShifted / near : 0));
  return shares;
}

// No rung depends on a limit. So a limit that `smallest` meets is always met.
const PlanSearch::Rung& PlanSearch::rung(size_t index) {
  while (ladder_.size() <= index) {
    Rung next;
    if (ladder_.empty()) {
      const int steps = graph_.lifetimes().whole_run().last + 1;
      next.price = kTokenPrice;
      next.shares.assign(steps, 1.0 / std::max(steps, 1));
    } else {
      const Solution& fastest = ladder_[0].solution;
      const double first =
          std::max(kFirstPrice * fastest.seconds / std::max(fastest.memory, 1.0), kTokenPrice);
      next.price = ladder_.size() == 1 ? first : kPriceStep * ladder_.back().price;
      next.shares = shares_after(ladder_.back());
    }
    next.solution = solve(next.price, next.shares);
    ladder_.push_back(std::move(next));
  }
  return ladder_[index];
}

std::optional<Solution> PlanSearch::fastest_within(double limit) {
  size_t index = 0;
  while (index < kRungs && rung(index).solution.memory > limit) ++index;
  if (index == kRungs) return std::nullopt;
  Solution fits = rung(index).solution;
  if (index == 0) return fits;
  // At the price where a solution that fits and a faster one that does not are equally good, any solution
  // between them is better than both.
  Solution too_large = rung(index - 1).solution;
  for (int i = 0; i < kRefinements && fits.seconds > too_large.seconds; ++i) {
    const double price = (fits.seconds - too_large.seconds) / (too_large.memory - fits.memory);
    Solution between = solve(price, rung(index).shares);
    const bool is_fitting = between.memory <= limit;
    if (is_fitting ? between.seconds >= fits.seconds : between.memory >= too_large.memory) break;
    (is_fitting ? fits : too_large) = std::move(between);
  }
  return fits;
}

Solution PlanSearch::smallest() {
  size_t best = 0;
  for (size_t index = 1; index < kRungs; ++index) {
    if (rung(index).solution.memory < rung(best).solution.memory) best = index;
  }
  return rung(best).solution;
}

}  // namespace pirogue
