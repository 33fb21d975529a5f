#include "kernels/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <stdexcept>
#include <vector>

namespace pirogue::cpu {
namespace {

TEST(ThreadPool, RunsEveryIndexOnceAndNeverSharesAThreadNumber) {
  for (int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<int>> busy(threads);
    for (int count = 0; count < 200; ++count) {
      std::vector<int> calls(count);
      pool.run(count, [&](int64_t index, int thread) {
        EXPECT_EQ(busy.at(thread)++, 0);
        ++calls.at(index);
        --busy[thread];
      });
      EXPECT_EQ(calls, std::vector<int>(count, 1));
    }
  }
}

TEST(ThreadPool, RangesCoverTheCountAndRespectTheGrain) {
  ThreadPool pool(3);
  std::vector<int> calls(25);
  pool.run_ranges(25, 10, [&](int64_t begin, int64_t end) {
    EXPECT_GE(end - begin, 10);
    for (int64_t index = begin; index < end; ++index) ++calls[index];
  });
  EXPECT_EQ(calls, std::vector<int>(25, 1));
}

TEST(ThreadPool, RethrowsAFailureAndStaysUsable) {
  ThreadPool pool(3);
  const auto fail_at_seven = [](int64_t index, int) {
    if (index == 7) throw std::runtime_error("seven");
  };
  EXPECT_THROW(pool.run(9, fail_at_seven), std::runtime_error);
  std::atomic<int> calls = 0;
  pool.run(9, [&](int64_t, int) { ++calls; });
  EXPECT_EQ(calls, 9);
}

}  // namespace
}  // namespace pirogue::cpu
