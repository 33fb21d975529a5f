// The simulated devices' scheduler. It runs only what a wait needs, and of that the latest work first, so two
// pieces of work that nothing orders run in the reverse of the order in which they were issued.

#include <algorithm>
#include <chrono>

#include "tests/cuda/doubles/runtime_state.h"

namespace pirogue::simulated {
namespace {

void step(Task& task) {
  const int previous = switch_device(task.device);
  try {
    if (task.work && !task.attempt) {
      task.attempt = task.work->start();
      ++runtime().steps;
    }
    task.done = !task.attempt || task.attempt();
  } catch (const std::exception& error) {
    report_misuse(task.work->what + ": " + error.what());
    runtime().faulted_devices.insert(task.device);
    task.done = true;
  }
  switch_device(previous);
  if (!task.done) return;
  ++runtime().steps;
  task.after.clear();
  task.attempt = nullptr;
  task.work.reset();
}

void advance(const TaskRef& goal) {
  const int64_t pass = ++runtime().passes;
  const auto is_done = [](const TaskRef& task) { return task->done; };
  const auto is_open = [&](const TaskRef& task) { return !task->done && task->visited_in != pass; };
  for (std::vector<TaskRef> path = {goal}; !path.empty();) {
    Task& task = *path.back();
    task.visited_in = pass;
    if (const auto next = std::find_if(task.after.begin(), task.after.end(), is_open);
        next != task.after.end()) {
      path.push_back(*next);
      continue;
    }
    if (!task.done && std::all_of(task.after.begin(), task.after.end(), is_done)) step(task);
    path.pop_back();
  }
}

// What a task waits for may be work on another device, which nobody is waiting for.
void advance_peers() {
  const std::vector<TaskRef> tasks = runtime().unfinished;
  for (const TaskRef& task : tasks) {
    if (task->work && task->work->waits_for_peers) advance(task);
  }
}

}  // namespace

TaskRef add_task(int device, std::shared_ptr<const Work> work, std::vector<TaskRef> after) {
  std::erase_if(after, [](const TaskRef& task) { return !task || task->done; });
  std::sort(after.begin(), after.end(),
            [](const TaskRef& a, const TaskRef& b) { return a->number > b->number; });
  // A join is as late as the latest work that it joins.
  const int64_t number = work || after.empty() ? ++runtime().tasks : after[0]->number;
  auto task = std::make_shared<Task>(Task{std::move(work), device, std::move(after), number});
  runtime().unfinished.push_back(task);
  return task;
}

cudaError_t finish(Lock& lock, TaskRef task, bool block) {
  constexpr std::chrono::seconds kPatience{30};
  if (!task) return cudaSuccess;
  auto deadline = std::chrono::steady_clock::now() + kPatience;
  const bool had_work = !task->done;
  while (!task->done) {
    const int64_t steps = runtime().steps;
    advance(task);
    if (!task->done) advance_peers();
    if (runtime().steps != steps) {
      deadline = std::chrono::steady_clock::now() + kPatience;
      continue;
    }
    if (!block) return cudaErrorNotReady;
    if (std::chrono::steady_clock::now() > deadline)
      return rejected(cudaErrorTimeout, "deadlock: the host waits for work that waits for another device");
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    lock.lock();
  }
  runtime().counts.host_waits += had_work ? 1 : 0;
  std::erase_if(runtime().unfinished, [](const TaskRef& one) { return one->done; });
  return runtime().faulted_devices.erase(task->device) > 0 ? failed(cudaErrorLaunchFailure) : cudaSuccess;
}

cudaError_t finish_device(Lock& lock, int device) {
  std::vector<TaskRef> tasks = runtime().unfinished;
  std::erase_if(tasks, [&](const TaskRef& task) { return task->device != device || task->done; });
  return tasks.empty() ? cudaSuccess : finish(lock, add_task(device, nullptr, std::move(tasks)));
}

}  // namespace pirogue::simulated
