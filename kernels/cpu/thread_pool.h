#pragma once

#include <cstdint>
#include <memory>

namespace pirogue::cpu {

// The threads of one rank. The caller of `run` is thread 0, so a pool of one starts no thread.
// Idle workers spin briefly and then sleep. One thread at a time may call `run`.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return size_; }

  // Calls `task(index, thread)` for every index below `count`, and rethrows the first exception.
  // Allocates nothing.
  template <class Task>
  void run(int64_t count, const Task& task) {
    run_erased(count, &task, [](const void* erased, int64_t index, int thread) {
      (*static_cast<const Task*>(erased))(index, thread);
    });
  }

  // Calls `task(begin, end)` on ranges that cover [0, count), each of at least `grain` items.
  template <class Task>
  void run_ranges(int64_t count, int64_t grain, const Task& task) {
    const int64_t most = count / (grain > 0 ? grain : 1);
    const int64_t parts = most < size_ ? most : size_;
    if (parts <= 1) {
      if (count > 0) task(int64_t{0}, count);
      return;
    }
    run(parts, [&](int64_t part, int) { task(count * part / parts, count * (part + 1) / parts); });
  }

 private:
  struct Workers;
  using Call = void (*)(const void* task, int64_t index, int thread);
  void run_erased(int64_t count, const void* task, Call call);

  int size_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace pirogue::cpu
