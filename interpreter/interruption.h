#pragma once

#include <cstdint>
#include <ctime>
#include <functional>
#include <utility>

#include "ir/support/error.h"

namespace pirogue {

// Asks a session's caller, now and then, whether a run should stop.
class Interruption {
 public:
  explicit Interruption(std::function<bool()> should_stop) : should_stop_(std::move(should_stop)) {}

  void begin_run() { asked_at_ = now(); }

  // Cheap enough for every op. Fails if the run should stop.
  void poll() {
    constexpr int64_t kInterval = 50'000'000;
    if (now() - asked_at_ < kInterval) return;
    if (should_stop_()) fail_run("the run was interrupted");
    asked_at_ = now();
  }

 private:
  // In nanoseconds. The coarse clock takes a fifth of the time to read.
  static int64_t now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  }

  std::function<bool()> should_stop_;
  int64_t asked_at_ = 0;
};

}  // namespace pirogue
