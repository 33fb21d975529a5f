// Orders the ops of a program on several meshes so that its stages work side by side. It plays a run through
// with rough times, and sorts the ops by when they begin. That is still one order of the global program, in
// which every value is made before it is read, and each rank runs its part of it. So no schedule can
// deadlock.

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "passes/op_work.h"
#include "passes/pass.h"
#include "passes/schedule/def_use.h"
#include "passes/schedule/stages.h"

namespace pirogue {
namespace {

// Only the ratios of these estimates matter.
double duration_of(const Module& module, const Op& op) {
  constexpr double kFlopsForAByte = 10;
  const OpWork work = op_work(signature_of(module, op));
  return 1 + (work.flops + kFlopsForAByte * work.bytes) / module.value(op.results[0]).sharding->mesh->size();
}

struct Task {
  size_t place;
  int stage;
  std::vector<int> needs;  // earlier tasks
  int batch = 0;           // the micro-batch, or what stands for one
  int depth = 0;           // how often its data have changed stages
  bool repeats = false;
  double end = -1;  // negative until it is scheduled
};

// What one stage does for one micro-batch, in order. Each run of equal depth is a job, such as a forward
// pass.
struct Queue {
  std::vector<int> tasks;
  size_t next = 0;
  std::vector<const Queue*> follows;

  bool is_done() const { return next == tasks.size(); }
};

class StageOrderer {
 public:
  StageOrderer(const Module& module, const Stages& stages)
      : module_(module), ops_(module.body.ops), stages_(stages), times_(ops_.size()) {
    find_tasks();
    module.micro_batches.count > 1 ? take_micro_batches() : find_independent_work();
    find_depths();
    fill_queues();
  }

  // The stages take jobs as they become free and the jobs ready, the oldest micro-batch first.
  std::vector<double> run() {
    std::vector<double> free_at(stages_.count());
    while (true) {
      Queue* best = nullptr;
      std::pair<double, int> earliest;
      for (int stage = 0; stage < stages_.count(); ++stage) {
        std::erase_if(open_[stage], [](const Queue* queue) { return queue->is_done(); });
        for (Queue* queue : open_[stage]) {
          if (!std::ranges::all_of(queue->follows, &Queue::is_done)) break;
          const Task& task = tasks_[queue->tasks[queue->next]];
          const std::optional<double> ready = ready_at(task);
          if (!ready) continue;
          const std::pair start(std::max(*ready, free_at[stage]), task.batch);
          if (best == nullptr || start < earliest) std::tie(best, earliest) = std::pair(queue, start);
        }
      }
      if (best == nullptr) return std::move(times_);
      run_job(*best, free_at[tasks_[best->tasks[best->next]].stage]);
    }
  }

  std::vector<int> in_flight_by_rank() const {
    std::vector<int> counts(module_.rank_count(), 1);
    for (const auto& [key, queue] : queues_) {
      if (stages_.is_shared(key.first)) continue;
      const int own = std::min(in_flight(queue), module_.micro_batches.count);
      for (const int rank : stages_.ranks(key.first)) counts[rank] = std::max(counts[rank], own);
    }
    return counts;
  }

 private:
  // The inputs come first and the outputs last, in their order.
  void find_tasks() {
    const DefUse uses(module_);
    std::vector<int> task_at(ops_.size(), -1);
    int last_check = -1;
    for (size_t place = 0; place < ops_.size(); ++place) {
      const Op& op = ops_[place];
      if (op.def->is_structural() && (op.operands.empty() || (op.results.empty() && op.regions.empty()))) {
        times_[place] = op.operands.empty() ? -1 : std::numeric_limits<double>::max();
        continue;
      }
      task_at[place] = static_cast<int>(tasks_.size());
      Task& task = tasks_.emplace_back(Task{place, stages_.of(op)});
      for (const ValueId id : uses.reads[place]) {
        if (task_at[uses.makers[id]] >= 0) task.needs.push_back(task_at[uses.makers[id]]);
      }
      // No state changes before the checks have passed.
      if (last_check >= 0 && (op.def->has(kOptimizer) || op.def->has(kHasEffect)))
        task.needs.push_back(last_check);
      if (op.def->has(kHasEffect)) last_check = task_at[place];
    }
  }

  bool crosses(const Task& from, const Task& to) const { return !stages_.contains(from.stage, to.stage); }

  // The ops are written out micro-batch by micro-batch, with those that do not repeat among them.
  void take_micro_batches() {
    int batch = 0;
    for (Task& task : tasks_) {
      const Values& results = ops_[task.place].results;
      const int own = results.empty() ? -1 : module_.value(results[0]).micro_batch;
      task.repeats = own >= 0;
      task.batch = batch = std::max(batch, own);
    }
  }

  // A user may have written micro-batches out, in any order. Each value that first leaves a stage stands for
  // one.
  void find_independent_work() {
    std::vector<bool> is_downstream(tasks_.size()), is_sent(tasks_.size());
    for (size_t id = 0; id < tasks_.size(); ++id) {
      for (const int need : tasks_[id].needs) {
        is_sent[need] = is_sent[need] || crosses(tasks_[need], tasks_[id]);
        is_downstream[id] = is_downstream[id] || is_downstream[need] || crosses(tasks_[need], tasks_[id]);
      }
    }
    int count = 0;
    for (size_t id = 0; id < tasks_.size(); ++id) {
      Task& task = tasks_[id];
      task.batch = is_downstream[id] ? 0 : is_sent[id] ? count++ : static_cast<int>(tasks_.size());
      for (const int need : is_downstream[id] ? task.needs : std::vector<int>{}) {
        if (is_downstream[need] || is_sent[need]) task.batch = std::max(task.batch, tasks_[need].batch);
      }
    }
    for (size_t place = tasks_.size(); place-- > 0;) {
      const Task& task = tasks_[place];
      for (const int need : task.needs) tasks_[need].batch = std::min(tasks_[need].batch, task.batch);
    }
  }

  // An op belongs to the latest job that can use it, so that what the backward pass makes again is not made
  // early. One on a shared mesh goes with its first reader.
  void find_depths() {
    for (Task& task : tasks_) {
      for (const int need : task.needs) {
        if (tasks_[need].batch == task.batch)
          task.depth = std::max(task.depth, tasks_[need].depth + (crosses(tasks_[need], task) ? 1 : 0));
      }
    }
    constexpr int kUnread = std::numeric_limits<int>::max();
    std::vector<std::pair<int, int>> latest(tasks_.size(),
                                            {kUnread, 0});  // the depth, and the reader's queue's stage
    std::vector<int> homes(tasks_.size());
    for (size_t id = tasks_.size(); id-- > 0;) {
      Task& task = tasks_[id];
      const bool is_read = latest[id].first != kUnread;
      if (is_read) task.depth = latest[id].first;
      homes[id] = is_read && stages_.is_shared(task.stage) ? latest[id].second : task.stage;
      for (const int need : task.needs) {
        const int depth = task.depth - (crosses(tasks_[need], task) ? 1 : 0);
        if (tasks_[need].batch == task.batch && depth <= latest[need].first)
          latest[need] = {depth, homes[id]};
      }
    }
    for (size_t id = 0; id < tasks_.size(); ++id) tasks_[id].stage = homes[id];
  }

  void fill_queues() {
    for (int id = 0; id < std::ssize(tasks_); ++id)
      queues_[{tasks_[id].stage, tasks_[id].batch}].tasks.push_back(id);
    open_.resize(stages_.count());
    const int count = module_.micro_batches.written;
    for (auto& [key, queue] : queues_) {
      std::ranges::stable_sort(queue.tasks, {}, [&](int id) { return tasks_[id].depth; });
      wait_for_arrivals(queue);
      const auto [stage, batch] = key;
      // A phase follows the one before it, and a micro-batch makes room for a later one.
      for (const Queue* earlier : count > 1 ? open_[stage] : std::vector<Queue*>{}) {
        const int other = tasks_[earlier->tasks[0]].batch;
        if (other / count < batch / count ? other / count + 1 == batch / count && batch % count == 0
                                          : other + in_flight(queue) == batch)
          queue.follows.push_back(earlier);
      }
      open_[stage].push_back(&queue);
    }
  }

  // How many micro-batches keep a stage busy: one for each stage that they pass before they come back to it.
  int in_flight(const Queue& queue) const {
    std::vector<int> depths;
    for (const int id : queue.tasks) {
      if (tasks_[id].repeats) depths.push_back(tasks_[id].depth);
    }
    return depths.empty() ? 1 : (depths.back() - depths.front()) / 2 + 1;
  }

  // A job does not begin before the first thing that it needs of another has come.
  void wait_for_arrivals(const Queue& queue) {
    Task* first = nullptr;
    bool has_waited = false;
    for (const int id : queue.tasks) {
      Task& task = tasks_[id];
      if (first == nullptr || first->depth != task.depth)
        std::tie(first, has_waited) = std::pair(&task, false);
      const auto arrival = std::ranges::find_if(task.needs, [&](int need) {
        return tasks_[need].stage != task.stage && tasks_[need].batch == task.batch &&
               tasks_[need].depth < task.depth;
      });
      if (arrival != task.needs.end() && !std::exchange(has_waited, true))
        first->needs.push_back(int{*arrival});
    }
  }

  std::optional<double> ready_at(const Task& task) const {
    double time = 0;
    for (const int need : task.needs) {
      if (tasks_[need].end < 0) return std::nullopt;
      time = std::max(time, tasks_[need].end);
    }
    return time;
  }

  void run_job(Queue& queue, double& now) {
    for (const int depth = tasks_[queue.tasks[queue.next]].depth; !queue.is_done(); ++queue.next) {
      Task& task = tasks_[queue.tasks[queue.next]];
      const std::optional<double> ready = ready_at(task);
      if (task.depth != depth || !ready) return;
      const Op& op = ops_[task.place];
      times_[task.place] = now = std::max(now, *ready);
      // The second term keeps the times apart however large they are.
      task.end = now += (op.def->is_structural() ? 1 : duration_of(module_, op)) + now * 1e-12;
    }
  }

  const Module& module_;
  const std::vector<Op>& ops_;
  const Stages& stages_;
  std::vector<double> times_;  // by op
  std::vector<Task> tasks_;
  std::map<std::pair<int, int>, Queue> queues_;  // by stage and micro-batch
  std::vector<std::vector<Queue*>> open_;        // by stage, oldest first
};

}  // namespace

void order_stages(Module& module, const PassContext& /*context*/) {
  const Stages stages(module);
  if (!stages.is_pipeline()) return;
  require_shardings(module);
  StageOrderer orderer(module, stages);
  module.micro_batches.in_flight = orderer.in_flight_by_rank();
  reorder(module, orderer.run());
}

}  // namespace pirogue
