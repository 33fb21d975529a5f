#pragma once

// Controls of the double of NCCL. It pairs calls up as the GPUs reach them, computes what they document, and
// reports a misuse where ranks disagree on a call. Its communicators are non-blocking: a call does nothing
// until ncclCommGetAsyncError has been asked twice, and the first between two ranks also waits for both to
// make it.

#include <cstdint>
#include <string>

namespace pirogue::simulated {

enum class Network : uint8_t {
  Working,
  Stalled,  // calls never end
  Broken,   // nor do they, and ncclCommGetAsyncError says so
};

// The call of a communicator that stays in progress, as it does when a peer has stopped.
enum class Hang : uint8_t { None, Start, Split, Launch, CapturedLaunch };

// For as long as it lives, such calls end only by an abort.
class ScopedHang {
 public:
  explicit ScopedHang(Hang hang);
  ScopedHang(const ScopedHang&) = delete;
  ScopedHang& operator=(const ScopedHang&) = delete;
  ~ScopedHang();
};

// Sets what ncclGetVersion gives, and returns what it gave before.
int exchange_nccl_version(int version);
// Those that have been made and not aborted.
int64_t nccl_communicators();

// For as long as it lives, the network is in that state for each communicator's calls but its next `healthy`.
class ScopedNetwork {
 public:
  explicit ScopedNetwork(Network state, int64_t healthy = 0);
  ScopedNetwork(const ScopedNetwork&) = delete;
  ScopedNetwork& operator=(const ScopedNetwork&) = delete;
  ~ScopedNetwork();
};

// How often a function such as "ncclAllReduce" has been called since the program began. "captured" counts the
// launches into graphs.
int64_t nccl_calls(const std::string& function);

}  // namespace pirogue::simulated
