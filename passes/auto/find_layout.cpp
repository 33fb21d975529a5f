#include "passes/auto/find_layout.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "passes/auto/find_schedule.h"
#include "passes/auto/forward_pass.h"
#include "passes/auto/stage_cuts.h"
#include "passes/train/differentiate.h"

namespace pirogue {
namespace {

constexpr int kMostRanksForAWeight = 8;  // unless a host has more
constexpr int kMostStagesChosen = 16;

struct Layout {
  int stages;
  std::vector<Mesh::Axis> axes;  // of each stage
  bool splits_batch;             // over the first axis

  int data_ranks() const { return splits_batch ? axes[0].size : 1; }
  std::vector<Mesh::Axis> weight_axes() const { return {axes.begin() + (splits_batch ? 1 : 0), axes.end()}; }
};

std::vector<Layout> layouts_of(const Problem& problem, int ranks, int stages) {
  std::vector<Layout> layouts;
  if (ranks == 0) {
    std::vector<Mesh::Axis> axes = problem.module.meshes[0]->axes();
    const auto shared = std::ranges::find_if(
        axes, [&](const Mesh::Axis& axis) { return axis.size % std::max(stages, 1) == 0; });
    if (shared == axes.end() && stages > 1)
      fail_at(problem.module.source, "{} stages need a mesh with an axis that is a multiple of that", stages);
    if (stages > 1) shared->size /= stages;
    if (stages > 1 && shared->size == 1 && axes.size() > 1) axes.erase(shared);
    if (!axes.empty()) layouts.push_back({std::max(stages, 1), axes, true});
    if (axes.size() <= 2) layouts.push_back({std::max(stages, 1), axes, false});
    return layouts;
  }
  if (stages > 0 && ranks % stages != 0)
    fail("{} ranks cannot be shared equally by {} stages", ranks, stages);
  for (int count = std::max(stages, 1);
       count <= (stages > 0 ? stages : kMostStagesChosen) && ranks % count == 0; count *= 2) {
    const int each = ranks / count;
    layouts.push_back({count, {{"p", each}}, true});
    for (int inner = 2; inner <= std::max(problem.cluster.ranks_per_host, kMostRanksForAWeight); ++inner) {
      if (each % inner == 0) layouts.push_back({count, {{"p", each / inner}, {"q", inner}}, true});
    }
  }
  return layouts;
}

// A layout under a schedule, with a rough idea of it. Only those that look best go through the passes.
struct Guess {
  const Layout* layout;
  Schedule schedule;
  double seconds;
  double state_bytes;
  double activation_bytes;
};

class LayoutSearch {
 public:
  LayoutSearch(const Problem& problem, int ranks, int stages)
      : problem_(problem),
        forward_(forward_pass_of(problem)),
        layouts_(layouts_of(problem, ranks, stages)),
        rows_(batch_rows(forward_)),
        trains_(has_gradients_to_take(problem.module)) {
    forward_.module.meshes.clear();
    const auto weights = std::ssize(ops_of(forward_.module, OpKind::Parameter));
    for (const Op& op : problem.module.body.ops)
      moments_ =
          std::max(moments_, op.def != nullptr && op.def->has(kOptimizer) ? op.def->updated_operands - 1 : 0);
    for (const Layout& layout : layouts_) {
      // A stage of a few ops would seldom pay, and may not be possible.
      if (stages == 0 && layout.stages > 1 && weights < 8 * layout.stages) continue;
      const int64_t rows = (rows_ + layout.data_ranks() - 1) / layout.data_ranks();
      for (const Schedule& schedule : schedules_for(problem, rows, layout.data_ranks() > 1))
        guesses_.push_back(guess(layout, schedule, rows));
    }
  }

  Proposal run(double limit) {
    std::optional<Proposal> best;
    const auto judge = [&](const Guess& guess) {
      if (problem_.on_step)
        problem_.on_step(fmt::format("trying {} stages and {} micro-batches", guess.layout->stages,
                                     guess.schedule.micro_batches));
      Proposal trial = judged(problem_, proposal_for(*guess.layout), guess.schedule);
      const PlanOutcome outcome = trial.outcome;
      if (!best || is_better(outcome, best->outcome, limit)) best = std::move(trial);
      return static_cast<double>(outcome.memory);
    };
    const auto bytes_of = [](const Guess& guess) { return guess.state_bytes + guess.activation_bytes; };
    const Guess smallest = *std::ranges::min_element(guesses_, {}, bytes_of);
    std::ranges::stable_sort(guesses_, {}, &Guess::seconds);
    // Each judgement corrects the guesses at the activations, which are the least sure.
    double correction = 1, first_fit = std::numeric_limits<double>::infinity();
    int left = judgements_for(problem_);
    for (const Guess& guess : guesses_) {
      constexpr double kWorthJudging = 1.15;
      if (left == 0 || guess.seconds > kWorthJudging * first_fit) break;
      if (guess.state_bytes + correction * guess.activation_bytes > limit) continue;
      --left;
      const double bytes = judge(guess);
      if (bytes <= limit) first_fit = std::min(first_fit, guess.seconds);
      if (guess.activation_bytes > 0)
        correction = std::max((bytes - guess.state_bytes) / guess.activation_bytes, 0.5);
    }
    if (std::isinf(first_fit)) judge(smallest);
    return std::move(*best);
  }

 private:
  const WeightSplit& split_over(const std::vector<Mesh::Axis>& axes) {
    std::string key;
    for (const Mesh::Axis& axis : axes) key += fmt::format("{}={},", axis.name, axis.size);
    if (problem_.on_step && !splits_.contains(key))
      problem_.on_step("searching for a split of the weights, on " + std::to_string(Mesh(axes).size()) +
                       " ranks");
    return splits_.try_emplace(key, forward_, axes, rows_).first->second;
  }

  // docs/scaling.md has the bytes of each ZeRO stage.
  Guess guess(const Layout& layout, const Schedule& schedule, int64_t rows) {
    const WeightSplit& split = split_over(layout.weight_axes());
    const Cluster& cluster = problem_.cluster;
    const double count = static_cast<double>(std::min<int64_t>(schedule.micro_batches, rows)),
                 each = std::ceil(static_cast<double>(rows) / count);
    const double stages = layout.stages, data = layout.data_ranks(),
                 elements = split.weight_elements / stages;
    const double narrow = problem_.context.half_type() ? 2 : 4, wide = 4;
    double pass = (split.seconds_for_one + (each - 1) * split.seconds_for_each_more) / stages;
    if (!trains_) return {&layout, schedule, (count + stages - 1) * pass, narrow * elements, 0};

    const int zero = schedule.zero;
    const double bandwidth = cluster.links_of(Mesh(layout.axes))[0].bandwidth,
                 away = elements * (data - 1) / data / bandwidth;
    const double passes = schedule.recompute.empty() ? 3 : 4,
                 gradients = zero >= 2 ? elements / data : elements;
    pass *= passes;
    if (count > 1) pass += (3 * wide + 2 * narrow) * gradients / cluster.memory_bandwidth;
    pass += away * narrow * (zero == 3 ? passes : zero == 2 ? 1 : 0);
    const double once =
        away * (zero == 3   ? 0
                : zero == 2 ? wide
                            : wide + (count > 1 ? wide : narrow)) +
        (zero > 0 ? 1 / data : 1) * elements * wide * (3 + 2 * moments_) / cluster.memory_bandwidth;
    const double stored = (zero == 3 ? elements / data : elements) * (wide + (narrow < wide ? narrow : 0));
    const double in_flight = schedule.order == Schedule::Order::GPipe ? count : std::min(count, stages);
    constexpr double kKeptUnderRecomputation = 0.15;
    return {&layout, schedule, (count + stages - 1) * pass + once,
            stored + wide * (moments_ * elements / (zero > 0 ? data : 1) + (count > 1 ? gradients : 0)),
            split.activation_bytes * each / stages * in_flight *
                (schedule.recompute.empty() ? 1 : kKeptUnderRecomputation)};
  }

  Proposal proposal_for(const Layout& layout) {
    Proposal proposal;
    const int each = Mesh(layout.axes).size();
    const MeshRef given = problem_.module.meshes.empty() ? nullptr : problem_.module.meshes[0];
    std::vector<MeshRef> meshes;
    for (int stage = 0; stage < layout.stages; ++stage) {
      std::vector<int> ranks;
      for (int place = stage * each; place < (stage + 1) * each; ++place)
        ranks.push_back(given ? given->ranks()[place] : place);
      const std::string name = given ? given->name() : "m";
      meshes.push_back(std::make_shared<Mesh>(
          layout.axes, ranks,
          layout.stages == 1 ? name : fmt::format("{}{}", name == "s" ? "stage" : "s", stage)));
      proposal.meshes.push_back(*meshes.back());
    }

    // The forward pass on one such mesh shows where everything lies.
    Problem on_mesh = forward_;
    const MeshRef mesh = on_mesh.module.add_mesh(Mesh(layout.axes));
    std::vector<Annotation> annotations = split_over(layout.weight_axes()).annotations;
    for (Annotation& annotation : annotations) {
      annotation.sharding.mesh = mesh;
      for (Axes& axes : annotation.sharding.dims) {
        for (int& axis : axes) axis += layout.splits_batch ? 1 : 0;
      }
    }
    for (const Op* data : ops_of(forward_.module, OpKind::Data)) {
      const std::string& name = data->attrs.string("name");
      const Type& type = forward_.context.inputs.contains(name) ? forward_.context.inputs.at(name)
                                                                : forward_.module.type(data->results[0]);
      if (layout.data_ranks() == 1 || !type.is_static() || !type.lod.empty() || type.rank() == 0 ||
          type.shape[0] != rows_)
        continue;
      annotations.push_back({literal_pattern(name), Sharding::replicated(mesh, type.rank()), data->location});
      annotations.back().sharding.dims[0] = {0};
    }
    Module completed = on_mesh.specialized(annotations);
    complete_sharding(completed, {});
    proposal.annotations =
        cut_into_stages(completed, problem_.module, meshes, problem_.cluster, trains_ ? 3 : 1);
    return proposal;
  }

  const Problem& problem_;
  Problem forward_;
  std::vector<Layout> layouts_;
  int64_t rows_;
  bool trains_;
  int moments_ = 0;  // for each parameter
  std::map<std::string, WeightSplit> splits_;
  std::vector<Guess> guesses_;
};

}  // namespace

Proposal find_layout(const Problem& problem, int ranks, int stages, double limit) {
  return LayoutSearch(problem, ranks, stages).run(limit);
}

}  // namespace pirogue
