#pragma once

// How a kernel reports bad data, such as an index out of range, without stopping the stream.

#include <cstdint>

namespace pirogue::cuda {

// The first fault of a run. It lies in device memory, and is all zeros until there is one.
struct Fault {
  uint32_t site = 0;   // which op; never 0
  uint32_t cause = 0;  // an index into that kernel's `faults`
  int64_t values[3] = {};
};

// Where one op reports: see `report` in device.cuh.
struct FaultSink {
  Fault* fault = nullptr;
  uint32_t site = 0;
  // The op writes to a state, which it is to leave as it is once the run has a fault: see `must_stop`.
  bool stops = false;
};

}  // namespace pirogue::cuda
