#include "passes/auto/find_plan.h"

#include <algorithm>
#include <limits>

#include "ir/emitter.h"
#include "ir/schedule.h"
#include "ir/support/limits.h"
#include "ir/support/suggest.h"
#include "passes/auto/cluster_file.h"
#include "passes/auto/find_layout.h"
#include "passes/auto/find_schedule.h"
#include "passes/train/differentiate.h"

namespace pirogue {
namespace {

// A training step of more ops is planned from its forward pass alone. The search over all would take minutes.
constexpr size_t kMostOpsSearchedWhole = 8000;

bool is_annotated(const Problem& problem) {
  return !problem.given.empty() || std::ranges::any_of(problem.module.values, [](const Value& value) {
    return value.sharding.has_value();
  });
}

void check_plannable(const Problem& problem, int ranks, int stages) {
  const Module& module = problem.module;
  if (module.rank)
    fail_at(module.source, "a plan needs the global program, not that of rank {}", *module.rank);
  if (ranks < 0 || ranks > kMaxRanks)
    fail("the number of ranks must be from 1 to {}, not {}", kMaxRanks, ranks);
  if (ranks > 0 && !module.meshes.empty())
    fail_at(module.source, "a mesh cannot be chosen, since the program has @{}", module.meshes[0]->name());
  if (ranks == 0 && module.meshes.empty())
    fail_at(module.source, "a plan needs a mesh or a number of ranks, and the program has no mesh");
  if (stages < 0 || stages >= static_cast<int>(kMaxMeshes))
    fail("the number of stages must be from 1 to {}, not {}", kMaxMeshes - 1, stages);
  if (stages > 1 && (is_annotated(problem) || module.meshes.size() > 1))
    fail_at(module.source, "only a program with no annotations and one mesh at most can be cut into stages");
  verify(module);
  check_axis_links(problem.cluster, module);
  for (const Op* data : ops_of(module, OpKind::Data)) {
    const Type& type = module.type(data->results[0]);
    const std::string& name = data->attrs.string("name");
    if (type.kind == ValueKind::Dense && !type.is_static() && !problem.context.inputs.contains(name))
      fail_at(data->location, "the input '{}' is {}, and a plan needs its sizes", name, to_string(type));
  }
}

Problem without_schedule(Problem problem) {
  set_schedule(problem.module, {});
  return problem;
}

// Shardings come first. Where those alone do not fit a training step, its schedule and its layout are
// searched too.
Proposal best_proposal(const Problem& problem, int ranks, int stages, double limit) {
  const Module& module = problem.module;
  const bool trains = has_gradients_to_take(module),
             is_free = !is_annotated(problem) && module.meshes.size() <= 1;
  const bool is_large = trains && problem.specialized().body.ops.size() > kMostOpsSearchedWhole;
  if (stages > 1 || (is_large && is_free)) return find_layout(problem, ranks, stages, limit);
  const bool is_scheduled = find_schedule(module) != nullptr;
  if (!trains && !is_scheduled) return find_sharding(problem, ranks, limit);

  const Problem plain = without_schedule(problem);
  Proposal fastest;
  if (is_large) {
    for (const MeshRef& mesh : module.meshes) fastest.meshes.push_back(*mesh);
  } else {
    fastest = find_sharding(plain, ranks, std::numeric_limits<double>::infinity());
  }
  Proposal best = find_schedule_for(problem, fastest, limit);
  if (best.schedule == schedule_of(module) && static_cast<double>(best.outcome.memory) <= limit) return best;
  std::vector<Proposal> others;
  if (!is_large) others.push_back(judged(problem, find_sharding(plain, ranks, limit), schedule_of(module)));
  if (is_free) others.push_back(find_layout(problem, ranks, stages, limit));
  for (Proposal& other : others) {
    if (is_better(other.outcome, best.outcome, limit)) best = std::move(other);
  }
  return best;
}

std::string heading(Problem problem, const Proposal& found) {
  std::string text = fmt::format("// Predicted: {}.\n", to_string(found.outcome));
  const bool has_annotations = is_annotated(problem);
  if (found.annotations.empty())
    return text + (has_annotations ? "// Nothing is worth adding to the annotations.\n"
                                   : "// Splitting does not pay.\n");
  for (const Mesh& mesh : found.meshes) problem.module.add_mesh(mesh);
  const PlanOutcome unplanned = outcome_of(without_schedule(problem).sharded(), problem.cluster);
  return text + fmt::format("// {}: {} and {}.\n",
                            has_annotations ? "With the given annotations alone" : "Not split",
                            with_prefix(unplanned.prediction.seconds(), "s"),
                            with_prefix(static_cast<double>(unplanned.memory), "B"));
}

std::string schedule_line(const Schedule& schedule) {
  Module holder;
  set_schedule(holder, schedule);
  return holder.body.ops.empty() ? "" : fmt::format("schedule {}\n", to_string(holder.body.ops[0].attrs));
}

}  // namespace

std::string to_string(const PlanOutcome& outcome) {
  const Prediction& time = outcome.prediction;
  return fmt::format("{} a run (compute {}, moves {}, feeding and fetching {}{}), and {} on the fullest rank",
                     with_prefix(time.seconds(), "s"), with_prefix(time.compute_seconds, "s"),
                     with_prefix(time.move_seconds, "s"), with_prefix(time.io_seconds, "s"),
                     time.idle_seconds > 0 ? ", idle " + with_prefix(time.idle_seconds, "s") : "",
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

void FoundPlan::apply_to(Module& module) const {
  for (const Mesh& mesh : meshes) module.add_mesh(mesh);
  annotate(module, annotations);
  set_schedule(module, schedule);
}

FoundPlan find_plan(const Problem& problem, int ranks, int stages) {
  check_plannable(problem, ranks, stages);
  const double limit = problem.cluster.memory > 0 ? static_cast<double>(problem.cluster.memory)
                                                  : std::numeric_limits<double>::infinity();
  const Proposal best = best_proposal(problem, ranks, stages, limit);
  if (const auto needed = static_cast<double>(best.outcome.memory); needed > limit) {
    fail_at(problem.module.source,
            "no plan on {} ranks fits in {} a rank: the least that the search can reach is {} ({} bytes)",
            std::max(ranks, problem.module.rank_count()), with_prefix(limit, "B"), with_prefix(needed, "B"),
            best.outcome.memory);
  }
  FoundPlan found{best.meshes, problem.given, best.schedule, best.outcome};
  found.annotations.insert(found.annotations.end(), best.annotations.begin(), best.annotations.end());
  found.text =
      heading(problem, best) + schedule_line(found.schedule) + write_plan(found.meshes, found.annotations);
  return found;
}

}  // namespace pirogue
