#pragma once

// Controls of the double of NCCL. It pairs calls up as the GPUs reach them, computes what they document, and
// reports a misuse where ranks disagree on a call.

#include <cstdint>
#include <string>

namespace pirogue::simulated {

enum class Network : uint8_t {
  Working,
  Stalled,  // calls never end
  Broken,   // nor do they, and ncclCommGetAsyncError says so
};

// For as long as it lives, the network is in that state for each communicator's calls but its next `healthy`.
class ScopedNetwork {
 public:
  explicit ScopedNetwork(Network state, int64_t healthy = 0);
  ScopedNetwork(const ScopedNetwork&) = delete;
  ScopedNetwork& operator=(const ScopedNetwork&) = delete;
  ~ScopedNetwork();
};

// How often a function such as "ncclAllReduce" has been called since the program began.
int64_t nccl_calls(const std::string& function);

}  // namespace pirogue::simulated
