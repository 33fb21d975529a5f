#include "kernels/cpu/machine_limits.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>

#include "ir/host_tensor.h"
#include "kernels/cpu/streaming_store.h"
#include "kernels/cpu/tuned/vector_kernels.h"

namespace pirogue::cpu {
namespace {

// The best of several tries, since whatever else the machine does can only slow one down.
template <class Work>
double best_rate(int tries, const Work& work) {
  double best = 0;
  for (int i = 0; i < tries; ++i) {
    const auto start = std::chrono::steady_clock::now();
    const auto done = static_cast<double>(work());
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, done / time.count());
  }
  return best;
}

}  // namespace

int64_t saturate_multiply_add() {
  float kept = 1;
  return tuned::best_vector_kernels().saturate_multiply_add(&kept);
}

MachineLimits measure_limits(ThreadPool& pool) {
  constexpr int64_t kCopied = 32 << 20;
  const auto multiply_add = [&] {
    std::atomic<int64_t> flops = 0;
    pool.run(pool.size(), [&](int64_t, int) { flops += saturate_multiply_add(); });
    return flops.load();
  };
  const std::shared_ptr<void> from = allocate_bytes(kCopied), to = allocate_bytes(kCopied);
  std::memset(from.get(), 1, kCopied);
  const auto copy = [&] {
    copy_bytes(to.get(), from.get(), kCopied, pool);
    return 2 * kCopied;
  };
  const auto copy_in_cache = [&] {
    constexpr int64_t kRepeats = 100;
    const int64_t each = std::min<int64_t>(64 << 10, kCopied / pool.size());
    pool.run(pool.size(), [&](int64_t part, int) {
      for (int64_t i = 0; i < kRepeats; ++i) {
        ResultWriter(each).copy(static_cast<std::byte*>(to.get()) + part * each,
                                static_cast<std::byte*>(from.get()) + part * each, each);
      }
    });
    return 2 * each * kRepeats * pool.size();
  };
  return {best_rate(40, multiply_add), best_rate(8, copy), best_rate(40, copy_in_cache)};
}

}  // namespace pirogue::cpu
