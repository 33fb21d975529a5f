#include "kernels/cpu/thread_pool.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "ir/support/error.h"
#include "kernels/cpu/spinner.h"

namespace pirogue::cpu {
namespace {

template <class Ready>
bool spin_until(Spinner& spinner, const Ready& ready) {
  return spinner.spin([&] {
    for (int poll = 0; poll < 256; ++poll) {
      if (ready()) return true;
      hwy::Pause();
    }
    return false;
  });
}

}  // namespace

// Each thread starts on its own contiguous share of the indices, so that successive ops find their data
// in the same core's cache, and then helps with the shares of slower threads. The caller waits for the
// tasks and not for the workers: a worker that is asleep or descheduled delays nothing.
struct ThreadPool::Workers {
  struct alignas(64) Share {
    std::atomic<int64_t> unclaimed{0};
    int64_t end = 0;
  };

  explicit Workers(int size) : shares(size) {
    try {
      for (int thread = 1; thread < size; ++thread) threads.emplace_back([this, thread] { serve(thread); });
    } catch (const std::exception& error) {
      stop();
      fail_run("cannot start {} threads: {}", size, error.what());
    }
  }
  ~Workers() { stop(); }

  void stop() {
    stopping = true;
    announce();
    for (std::thread& thread : threads) thread.join();
  }

  void announce() {
    ++generation;
    generation.notify_all();
  }

  void serve(int thread) {
    Spinner spinner;
    for (uint32_t seen = 0;;) {
      if (!spin_until(spinner, [&] { return generation.load() != seen; })) generation.wait(seen);
      seen = generation.load();
      if (stopping) return;
      work(thread);
    }
  }

  // A job cannot end while a claimed task is unfinished, so its fields are safe to read after a claim.
  void work(int thread) {
    int64_t finished = 0;
    for (size_t step = 0; step < shares.size(); ++step) {
      Share& share = shares[(thread + step) % shares.size()];
      for (int64_t left = share.unclaimed.load(); left > 0;) {
        if (!share.unclaimed.compare_exchange_weak(left, left - 1)) continue;
        execute(share.end - left, thread);
        ++finished;
        left = share.unclaimed.load();
      }
    }
    if (finished > 0 && (unfinished -= finished) == 0) unfinished.notify_one();
  }

  void execute(int64_t index, int thread) {
    if (failed.load(std::memory_order_relaxed)) return;
    try {
      call(task, index, thread);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }

  void wait_for_tasks() {
    if (spin_until(callers_spinner, [&] { return unfinished.load() == 0; })) return;
    for (int64_t left = unfinished.load(); left != 0; left = unfinished.load()) unfinished.wait(left);
  }

  std::vector<Share> shares;
  std::vector<std::thread> threads;
  const void* task = nullptr;
  Call call = nullptr;
  Spinner callers_spinner;
  std::exception_ptr failure;
  std::atomic<bool> failed{false};
  std::atomic<bool> stopping{false};
  alignas(64) std::atomic<uint32_t> generation{0};
  alignas(64) std::atomic<int64_t> unfinished{0};
};

ThreadPool::ThreadPool(int threads) : size_(std::max(threads, 1)) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run_erased(int64_t count, const void* task, Call call) {
  if (size_ == 1 || count <= 1) {
    for (int64_t index = 0; index < count; ++index) call(task, index, 0);
    return;
  }
  // Started late, since a pool for loading weights has no work when they are loaded already.
  if (!workers_) workers_ = std::make_unique<Workers>(size_);
  Workers& workers = *workers_;
  workers.task = task;
  workers.call = call;
  workers.unfinished = count;
  for (int thread = 0; thread < size_; ++thread) {
    Workers::Share& share = workers.shares[thread];
    share.end = count * (thread + 1) / size_;
    share.unclaimed.store(share.end - count * thread / size_, std::memory_order_release);
  }
  workers.announce();
  workers.work(0);
  workers.wait_for_tasks();
  if (workers.failed.load()) {
    workers.failed = false;
    std::rethrow_exception(std::exchange(workers.failure, nullptr));
  }
}

}  // namespace pirogue::cpu
