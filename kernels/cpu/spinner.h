#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace pirogue::cpu {

// Polls for what another thread is about to do, which is quicker than sleeping. It belongs to one waiter.
class Spinner {
 public:
  // Calls `poll` until it gives true. False means that the caller should sleep.
  template <class Poll>
  bool spin(const Poll& poll) {
    if (poll()) return true;  // most waits end sooner than a look at the clock
    const Clock::time_point start = Clock::now();
    if (start < crowded_until_) return false;
    for (Clock::time_point now = start; now < start + kSpinTime;) {
      const Clock::time_point before = now;
      std::this_thread::yield();  // lets through a thread that needs this core
      const bool is_ready = poll();
      now = Clock::now();
      if (now - before > kSpinTime)
        crowded_until_ = now + std::min(kRestFactor * (now - before), kLongestRest);
      if (is_ready) return true;
    }
    return false;
  }

 private:
  using Clock = std::chrono::steady_clock;

  // Longer than the gap between two parallel ops of a run, so threads sleep only between runs.
  static constexpr Clock::duration kSpinTime = std::chrono::microseconds(500);
  // A yield to a busy thread costs that thread's whole time slice, while a sleeper gets its core back as soon
  // as it is woken. So after a long yield there is no spinning for this many times as long.
  static constexpr int kRestFactor = 16;
  static constexpr Clock::duration kLongestRest = std::chrono::milliseconds(100);

  Clock::time_point crowded_until_;
};

}  // namespace pirogue::cpu
