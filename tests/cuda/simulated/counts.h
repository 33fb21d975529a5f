#pragma once

#include <functional>

#include "tests/cuda/doubles/simulator.h"

namespace pirogue::testing {

// What `work` asks of the simulated GPUs.
inline simulated::Counts counts_of(const std::function<void()>& work) {
  const simulated::Counts before = simulated::counts();
  work();
  simulated::Counts counts = simulated::counts();
  using simulated::Counts;
  for (const auto field : {&Counts::launches, &Counts::captures, &Counts::graph_launches, &Counts::host_waits,
                           &Counts::allocations, &Counts::bytes_to_device, &Counts::bytes_to_host})
    counts.*field -= before.*field;
  return counts;
}

}  // namespace pirogue::testing
