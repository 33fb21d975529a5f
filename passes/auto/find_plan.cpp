#include "passes/auto/find_plan.h"

#include <algorithm>
#include <limits>

#include "ir/emitter.h"
#include "ir/support/suggest.h"
#include "passes/auto/cluster_file.h"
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

void check_plannable(const Problem& problem, int ranks) {
  const Module& module = problem.module;
  if (module.rank)
    fail_at(module.source, "a plan needs the global program, not that of rank {}", *module.rank);
  if (ranks < 0 || ranks > kMaxRanks)
    fail("the number of ranks must be from 1 to {}, not {}", kMaxRanks, ranks);
  if (ranks > 0 && !module.meshes.empty())
    fail_at(module.source, "a mesh cannot be chosen, since the program has @{}", module.meshes[0]->name());
  if (ranks == 0 && module.meshes.empty())
    fail_at(module.source, "a plan needs a mesh or a number of ranks, and the program has no mesh");
  if (module.meshes.size() > 1 || (ranks == 0 && module.meshes[0]->size() != module.rank_count()))
    fail_at(module.source, "a plan can be found only for a program with one mesh, which holds all ranks");
  verify(module);
  check_axis_links(problem.cluster, module);
  for (const Op* data : ops_of(module, OpKind::Data)) {
    const Type& type = module.type(data->results[0]);
    const std::string& name = data->attrs.string("name");
    if (type.kind == ValueKind::Dense && !type.is_static() && !problem.context.inputs.contains(name))
      fail_at(data->location, "the input '{}' is {}, and a plan needs its sizes", name, to_string(type));
  }
}

ShortPlan plan_within(Attempt& attempt, const PlanOutcome& unplanned, double limit) {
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
  ShortPlan least = shortened(attempt.search.smallest(), 0);
  const auto needed = static_cast<double>(least.outcome.memory);
  if (needed > limit) {
    fail_at(attempt.specialized.source,
            "no plan on {} ranks fits in {} a rank: the least that the search can reach is {} ({} bytes)",
            attempt.specialized.rank_count(), with_prefix(limit, "B"), with_prefix(needed, "B"),
            least.outcome.memory);
  }
  return least;
}

std::string heading(const Attempt& attempt, const ShortPlan& plan, const PlanOutcome& unplanned) {
  const std::deque<Value>& values = attempt.specialized.values;
  const bool is_annotated = std::any_of(values.begin(), values.end(),
                                        [](const Value& value) { return value.sharding.has_value(); });
  std::string text = fmt::format("// Predicted: {}.\n", to_string(plan.outcome));
  if (plan.annotations.empty())
    return text + (is_annotated ? "// Nothing is worth adding to the annotations.\n"
                                : "// Splitting does not pay.\n");
  return text + fmt::format("// {}: {} and {}.\n",
                            is_annotated ? "With the given annotations alone" : "Not split",
                            with_prefix(unplanned.prediction.seconds(), "s"),
                            with_prefix(static_cast<double>(unplanned.memory), "B"));
}

}  // namespace

std::string to_string(const PlanOutcome& outcome) {
  const Prediction& time = outcome.prediction;
  return fmt::format("{} a run (compute {}, moves {}, feeding and fetching {}), and {} on the fullest rank",
                     with_prefix(time.seconds(), "s"), with_prefix(time.compute_seconds, "s"),
                     with_prefix(time.move_seconds, "s"), with_prefix(time.io_seconds, "s"),
                     with_prefix(static_cast<double>(outcome.memory), "B"));
}

void check_axis_links(const Cluster& cluster, const Module& module) {
  Strings axes;
  for (const MeshRef& mesh : module.meshes) {
    for (const Mesh::Axis& axis : mesh->axes()) axes.push_back(axis.name);
  }
  for (const Cluster::AxisLink& named : cluster.axis_links) {
    if (std::find(axes.begin(), axes.end(), named.axis) != axes.end()) continue;
    fail_at(named.location, "there is a link for '{}', but no mesh with such an axis is given{}", named.axis,
            suggest(named.axis, axes));
  }
}

Cluster gpu_cluster(Precision precision) {
  return {.flops = precision == Precision::F32    ? 60e12
                   : precision == Precision::TF32 ? 300e12
                                                  : 600e12,
          .memory_bandwidth = 3e12,
          .op_overhead = 3e-6,
          .io_bandwidth = 25e9,
          .link = {350e9, 5e-6}};
}

FoundPlan find_plan(const Problem& problem, int ranks) {
  check_plannable(problem, ranks);
  const double limit = problem.cluster.memory > 0 ? static_cast<double>(problem.cluster.memory)
                                                  : std::numeric_limits<double>::infinity();
  std::unique_ptr<Attempt> best;
  const std::vector<Mesh> meshes =
      ranks > 0 ? meshes_of(ranks, problem.cluster) : std::vector{*problem.module.meshes[0]};
  for (size_t i = 0; i < meshes.size(); ++i) {
    if (problem.on_step)
      problem.on_step(fmt::format("searching for a plan, mesh {} of {}", i + 1, meshes.size()));
    Problem on_mesh = problem;
    on_mesh.module.add_mesh(meshes[i]);
    auto attempt = std::make_unique<Attempt>(std::move(on_mesh), limit);
    if (!best || attempt->score() < best->score()) best = std::move(attempt);
  }
  const PlanOutcome unplanned = outcome_of(best->problem.sharded(), problem.cluster);
  const ShortPlan plan = plan_within(*best, unplanned, limit);
  FoundPlan found{*best->specialized.meshes[0], problem.given, plan.outcome};
  found.annotations.insert(found.annotations.end(), plan.annotations.begin(), plan.annotations.end());
  found.text = heading(*best, plan, unplanned) + write_plan(found.mesh, found.annotations);
  return found;
}

}  // namespace pirogue
