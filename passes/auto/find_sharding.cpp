#include "passes/auto/find_sharding.h"

#include <algorithm>
#include <memory>

#include "passes/auto/shorten.h"

namespace pirogue {
namespace {

// A second axis must gain more than this.
constexpr double kWorthAnAxis = 1.005;
constexpr size_t kMostMeshes = 6;
constexpr int kTighterLimitsTried = 3;

// One axis, and then two. Those that fit the hosts come first, and then the squarest. The order of two axes
// matters only if they have different links.
std::vector<Mesh> meshes_of(int ranks, const Cluster& cluster) {
  const bool has_hosts = cluster.ranks_per_host > 0 && cluster.ranks_per_host < ranks;
  std::vector<int> inner_sizes;
  for (int inner = 2; inner < ranks; ++inner) {
    if (ranks % inner == 0 && (has_hosts || inner >= ranks / inner)) inner_sizes.push_back(inner);
  }
  const auto order = [&](int inner) {
    return std::pair(inner != cluster.ranks_per_host, std::max(inner, ranks / inner));
  };
  std::stable_sort(inner_sizes.begin(), inner_sizes.end(), [&](int a, int b) { return order(a) < order(b); });
  std::vector<Mesh> meshes = {Mesh({{"p", ranks}})};
  for (const int inner : inner_sizes) {
    if (meshes.size() < kMostMeshes) meshes.push_back(Mesh({{"p", ranks / inner}, {"q", inner}}));
  }
  return meshes;
}

// The search on one mesh.
struct Attempt {
  Attempt(Problem given, double limit)
      : problem(std::move(given)),
        specialized(problem.specialized()),
        search(specialized, problem.cluster),
        fastest(search.fastest_within(limit)) {}

  // Less is better.
  std::pair<double, double> score() {
    if (!fastest) return {search.smallest().memory, 0};
    return {0, fastest->seconds * (specialized.meshes[0]->axes().size() > 1 ? kWorthAnAxis : 1)};
  }

  Problem problem;
  Module specialized;
  PlanSearch search;
  std::optional<Solution> fastest;
};

ShortPlan plan_within(Attempt& attempt, double limit) {
  const PlanOutcome unplanned = outcome_of(attempt.problem.sharded(), attempt.problem.cluster);
  const auto shortened = [&](const Solution& solution, double most) {
    return shorten(attempt.problem, attempt.search.graph(), solution, unplanned, most);
  };
  std::optional<Solution> solution = attempt.fastest;
  for (int i = 0; solution && i < kTighterLimitsTried; ++i) {
    ShortPlan plan = shortened(*solution, limit);
    // The search does not count the stops that a move may make.
    const double excess = static_cast<double>(plan.outcome.memory) - limit;
    if (excess <= 0) return plan;
    solution = attempt.search.fastest_within(solution->memory - excess);
  }
  return shortened(attempt.search.smallest(), 0);
}

}  // namespace

Proposal find_sharding(const Problem& problem, int ranks, double limit) {
  std::unique_ptr<Attempt> best;
  const std::vector<Mesh> meshes =
      ranks > 0 ? meshes_of(ranks, problem.cluster) : std::vector{*problem.module.meshes[0]};
  for (size_t i = 0; i < meshes.size(); ++i) {
    if (problem.on_step)
      problem.on_step(fmt::format("searching for a plan, mesh {} of {}", i + 1, meshes.size()));
    Problem on_mesh = problem;
    on_mesh.module.add_mesh(meshes[i]);
    world_mesh(on_mesh.module);
    auto attempt = std::make_unique<Attempt>(std::move(on_mesh), limit);
    if (!best || attempt->score() < best->score()) best = std::move(attempt);
  }
  ShortPlan plan = plan_within(*best, limit);
  Proposal found{.annotations = std::move(plan.annotations), .outcome = plan.outcome};
  for (const MeshRef& mesh : best->specialized.meshes) found.meshes.push_back(*mesh);
  return found;
}

}  // namespace pirogue
