// NCCL's double: making, splitting and ending communicators.

#include <algorithm>
#include <chrono>
#include <cstring>

#include "tests/cuda/doubles/nccl_state.h"

namespace pirogue::simulated {
namespace {

// As in NCCL, the thread stays until all have come.
template <class Condition>
ncclResult_t wait_until(Lock& lock, const Condition& all_have_come) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!all_have_come()) {
    if (std::chrono::steady_clock::now() > deadline) return nccl_rejected("deadlock: a rank never joins");
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    lock.lock();
  }
  return ncclSuccess;
}

ncclComm_t add_member(std::shared_ptr<Clique> clique, int rank, int device) {
  clique->devices[rank] = device;
  const auto member = std::make_shared<Member>(Member{std::move(clique), rank, device});
  member->healthy_calls = nccl_state().healthy_calls;
  auto* const comm = reinterpret_cast<ncclComm_t>(member.get());
  nccl_state().members[comm] = member;
  return comm;
}

void set_network(Network state, int64_t healthy) {
  const Lock lock = lock_runtime();
  nccl_state().network = state;
  nccl_state().healthy_calls = healthy;
  for (auto& [comm, member] : nccl_state().members) member->healthy_calls = healthy;
}

}  // namespace

NcclState& nccl_state() {
  static auto* const kState = new NcclState;
  return *kState;
}

ScopedNetwork::ScopedNetwork(Network state, int64_t healthy) { set_network(state, healthy); }
ScopedNetwork::~ScopedNetwork() { set_network(Network::Working, 0); }

int64_t nccl_calls(const std::string& function) {
  const Lock lock = lock_runtime();
  return nccl_state().calls[function];
}

ncclResult_t nccl_rejected(const std::string& message) {
  report_misuse("NCCL: " + message);
  return ncclInvalidUsage;
}

std::shared_ptr<Member> member_for(const char* function, ncclComm_t comm) {
  ++nccl_state().calls[function];
  if (nccl_state().members.contains(comm)) return nccl_state().members.at(comm);
  nccl_rejected(std::string(function) + " on a communicator that does not exist");
  return nullptr;
}

}  // namespace pirogue::simulated

using namespace pirogue::simulated;

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const Lock lock = lock_runtime();
  const int64_t number = ++nccl_state().calls["ncclGetUniqueId"];
  *id = {};
  std::memcpy(std::end(id->internal) - sizeof number, &number, sizeof number);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  Lock lock = lock_runtime();
  ++nccl_state().calls["ncclCommInitRank"];
  const std::string key(id.internal, sizeof id.internal);
  if (key.find_first_not_of('\0') == std::string::npos)
    return nccl_rejected("the id is not ncclGetUniqueId's");
  if (forbid_in_capture("ncclCommInitRank") != cudaSuccess) return ncclUnhandledCudaError;
  std::shared_ptr<Clique> clique = nccl_state().by_id[key].lock();
  if (!clique) nccl_state().by_id[key] = clique = std::make_shared<Clique>(ranks);
  std::vector<int>& devices = clique->devices;
  if (ranks != std::ssize(devices) || rank < 0 || rank >= ranks || devices[rank] >= 0)
    return nccl_rejected("the ranks disagree on their numbers");
  devices[rank] = current_device();
  const auto all_have_come = [&] { return std::count(devices.begin(), devices.end(), -1) == 0; };
  if (const ncclResult_t result = wait_until(lock, all_have_come)) return result;
  if (std::set(devices.begin(), devices.end()).size() < devices.size())
    return nccl_rejected("two ranks are on one GPU");
  *comm = add_member(clique, rank, current_device());
  return ncclSuccess;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* part, ncclConfig_t* /*config*/) {
  Lock lock = lock_runtime();
  const std::shared_ptr<Member> member = member_for("ncclCommSplit", comm);
  if (!member) return ncclInvalidArgument;
  if (forbid_in_capture("ncclCommSplit") != cudaSuccess) return ncclUnhandledCudaError;
  Clique::Split& split = member->clique->splits[member->splits++];
  split.colors_and_keys[member->rank] = {color, key};
  const auto all_have_come = [&] { return split.colors_and_keys.size() == member->clique->devices.size(); };
  if (const ncclResult_t result = wait_until(lock, all_have_come)) return result;
  *part = nullptr;
  if (color == NCCL_SPLIT_NOCOLOR) return ncclSuccess;
  int size = 0;
  int rank = 0;
  for (const auto& [other, choice] : split.colors_and_keys) {
    if (choice.first != color) continue;
    ++size;
    rank += std::pair(choice.second, other) < std::pair(key, member->rank) ? 1 : 0;
  }
  if (!split.children[color]) split.children[color] = std::make_shared<Clique>(size);
  *part = add_member(split.children[color], rank, member->device);
  return ncclSuccess;
}

// It frees memory, and so waits for the GPU: at once, or at the end of its group.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  Lock lock = lock_runtime();
  const std::shared_ptr<Member> member = member_for("ncclCommAbort", comm);
  if (!member) return ncclInvalidArgument;
  if (member->in_graphs.use_count() > 1) nccl_rejected("ncclCommAbort would wait for ever for a graph");
  member->aborted = true;
  nccl_state().members.erase(comm);
  Clique& clique = *member->clique;
  clique.collectives[member->rank].clear();
  std::erase_if(clique.sends, [&](const auto& entry) { return entry.first.first == member->rank; });
  std::erase_if(clique.receives, [&](const auto& entry) { return entry.first.second == member->rank; });
  lock.unlock();
  ncclGroupStart();
  open_group().devices_to_finish.insert(member->device);
  return ncclGroupEnd();
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const Lock lock = lock_runtime();
  const std::shared_ptr<Member> member = member_for("ncclCommGetAsyncError", comm);
  if (!member) return ncclInvalidArgument;
  *state = member->is_stuck && nccl_state().network == Network::Broken ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "the simulated network is broken" : "a misuse of the simulated NCCL";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }
