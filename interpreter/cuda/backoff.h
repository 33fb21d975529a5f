#pragma once

#include <chrono>
#include <thread>

namespace pirogue::cuda {

// Paces a polling loop. It spins while the wait is short, and then gives the core up.
class Backoff {
 public:
  double seconds_waited() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  void pause() const {
    constexpr std::chrono::milliseconds kSpinTime{2};
    constexpr std::chrono::microseconds kNap{50};
    if (Clock::now() - start_ < kSpinTime) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kNap);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace pirogue::cuda
