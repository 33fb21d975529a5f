#pragma once

// What the parts of NCCL's double share. The runtime's mutex guards it.

#include <nccl.h>

#include <deque>
#include <optional>

#include "tests/cuda/doubles/nccl_double.h"
#include "tests/cuda/doubles/runtime_state.h"

namespace pirogue::simulated {

struct Member;

struct NcclCall {
  std::string function;
  std::shared_ptr<Member> member;
  const void* from = nullptr;
  void* to = nullptr;
  size_t count = 0;
  ncclDataType_t type = ncclUint8;
  ncclRedOp_t reduction = ncclSum;
  int peer = 0;  // or the root
  cudaStream_t stream = nullptr;
  bool captured = false;
  bool done = false;
};
using CallRef = std::shared_ptr<NcclCall>;

// The ranks of one communicator.
struct Clique {
  explicit Clique(int size) : devices(size, -1), collectives(size) {}

  std::vector<int> devices;  // by rank; -1 until it has joined
  // The calls that GPUs have reached and that have yet to be paired: by rank, and by sender and receiver.
  std::vector<std::deque<CallRef>> collectives;
  std::map<std::pair<int, int>, std::deque<CallRef>> sends;
  std::map<std::pair<int, int>, std::deque<CallRef>> receives;

  std::set<std::pair<int, int>> connections;  // that a rank has asked for: from it, to a peer

  struct Split {
    std::map<int, std::pair<int, int>> colors_and_keys;  // by rank
    std::map<int, std::shared_ptr<Clique>> children;     // by color
  };
  std::map<int64_t, Split> splits;
};

// What NCCL's own thread is doing for a communicator.
struct NcclJob {
  Hang kind = Hang::None;
  std::function<ncclResult_t()> attempt;  // gives ncclInProgress while it needs another rank
  std::function<void()> on_abort;
  bool was_polled = false;
};

struct Member {
  std::shared_ptr<Clique> clique;
  int rank = 0;
  int device = 0;
  int64_t splits = 0;
  int64_t healthy_calls = 0;
  bool is_stuck = false;
  bool aborted = false;
  std::optional<NcclJob> job;
  ncclResult_t state = ncclSuccess;                            // of the last job
  std::shared_ptr<void> in_graphs = std::make_shared<char>();  // each graph with a call of its has a copy
};

struct NcclState {
  std::map<ncclComm_t, std::shared_ptr<Member>> members;
  std::map<std::string, std::weak_ptr<Clique>> by_id;
  std::map<std::string, int64_t> calls;
  Network network = Network::Working;
  int64_t healthy_calls = 0;
  Hang hang = Hang::None;
  int version = NCCL_VERSION_CODE;
};
NcclState& nccl_state();

// A thread's calls between ncclGroupStart and ncclGroupEnd.
struct OpenGroup {
  int depth = 0;
  std::vector<NcclCall> calls;
  std::set<int> devices_to_finish;  // after aborts
};
OpenGroup& open_group();

ncclResult_t nccl_rejected(const std::string& message);
// Counts the call. Null, after a misuse, if there is no such communicator.
std::shared_ptr<Member> member_for(const char* function, ncclComm_t comm);
// The same, and null too if its last call has not been seen to succeed.
std::shared_ptr<Member> ready_member_for(const char* function, ncclComm_t comm);

}  // namespace pirogue::simulated
