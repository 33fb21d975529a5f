// NCCL's double: making, splitting and ending communicators.

#include <algorithm>
#include <cstring>
#include <utility>

#include "tests/cuda/doubles/nccl_state.h"

namespace pirogue::simulated {
namespace {

ncclComm_t add_member(std::shared_ptr<Clique> clique, int rank, int device) {
  clique->devices[rank] = device;
  const auto member = std::make_shared<Member>(Member{std::move(clique), rank, device});
  member->healthy_calls = nccl_state().healthy_calls;
  auto* const comm = reinterpret_cast<ncclComm_t>(member.get());
  nccl_state().members[comm] = member;
  return comm;
}

// The communicator of `member`'s color, once every rank has chosen.
ncclComm_t split_off(const Member& member, Clique::Split& split) {
  const auto [color, key] = split.colors_and_keys.at(member.rank);
  if (color == NCCL_SPLIT_NOCOLOR) return nullptr;
  int size = 0;
  int rank = 0;
  for (const auto& [other, choice] : split.colors_and_keys) {
    if (choice.first != color) continue;
    ++size;
    rank += std::pair(choice.second, other) < std::pair(key, member.rank) ? 1 : 0;
  }
  if (!split.children[color]) split.children[color] = std::make_shared<Clique>(size);
  return add_member(split.children[color], rank, member.device);
}

void advance_job(Member& member) {
  NcclJob& job = *member.job;
  if (!std::exchange(job.was_polled, true) || job.kind == nccl_state().hang) return;
  member.state = job.attempt();
  if (member.state != ncclInProgress) member.job.reset();
}

void set_hang(Hang hang) {
  const Lock lock = lock_runtime();
  nccl_state().hang = hang;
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

ScopedHang::ScopedHang(Hang hang) { set_hang(hang); }
ScopedHang::~ScopedHang() { set_hang(Hang::None); }

int exchange_nccl_version(int version) {
  const Lock lock = lock_runtime();
  return std::exchange(nccl_state().version, version);
}

int64_t nccl_communicators() {
  const Lock lock = lock_runtime();
  return std::ssize(nccl_state().members);
}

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

std::shared_ptr<Member> ready_member_for(const char* function, ncclComm_t comm) {
  std::shared_ptr<Member> member = member_for(function, comm);
  if (!member || (!member->job && member->state == ncclSuccess)) return member;
  nccl_rejected(std::string(function) + " before the communicator's last call has succeeded");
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

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const Lock lock = lock_runtime();
  ++nccl_state().calls["ncclCommInitRankConfig"];
  if (config == nullptr || config->blocking != 0)
    return nccl_rejected("a blocking communicator cannot be aborted safely");
  const std::string key(id.internal, sizeof id.internal);
  if (key.find_first_not_of('\0') == std::string::npos)
    return nccl_rejected("the id is not ncclGetUniqueId's");
  if (forbid_in_capture("ncclCommInitRankConfig") != cudaSuccess) return ncclUnhandledCudaError;
  std::shared_ptr<Clique> clique = nccl_state().by_id[key].lock();
  if (!clique) nccl_state().by_id[key] = clique = std::make_shared<Clique>(ranks);
  const std::vector<int>& devices = clique->devices;
  if (ranks != std::ssize(devices) || rank < 0 || rank >= ranks || devices[rank] >= 0)
    return nccl_rejected("the ranks disagree on their numbers");
  *comm = add_member(clique, rank, current_device());
  const auto join = [&devices] {
    if (std::count(devices.begin(), devices.end(), -1) > 0) return ncclInProgress;
    if (std::set(devices.begin(), devices.end()).size() < devices.size())
      return nccl_rejected("two ranks are on one GPU");
    return ncclSuccess;
  };
  nccl_state().members.at(*comm)->job = {Hang::Start, join};
  return ncclInProgress;
}

// As NCCL's does, it gives ncclSuccess at once, and writes `*part` only as it ends: after an abort too.
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* part, ncclConfig_t* config) {
  const Lock lock = lock_runtime();
  Member* member = ready_member_for("ncclCommSplit", comm).get();
  if (member == nullptr) return ncclInvalidArgument;
  if (config != nullptr) return nccl_rejected("the double's splits take their parent's configuration");
  if (forbid_in_capture("ncclCommSplit") != cudaSuccess) return ncclUnhandledCudaError;
  Clique::Split* split = &member->clique->splits[member->splits++];
  split->colors_and_keys[member->rank] = {color, key};
  *part = nullptr;
  const auto finish_split = [=] {
    if (split->colors_and_keys.size() < member->clique->devices.size()) return ncclInProgress;
    *part = split_off(*member, *split);
    return ncclSuccess;
  };
  const auto leave_half_made = [=] {
    if (color != NCCL_SPLIT_NOCOLOR) *part = add_member(std::make_shared<Clique>(1), 0, member->device);
  };
  member->job = {Hang::Split, finish_split, leave_half_made};
  return ncclSuccess;
}

// It frees memory, and so waits for the GPU: at once, or at the end of its group.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  Lock lock = lock_runtime();
  const std::shared_ptr<Member> member = member_for("ncclCommAbort", comm);
  if (!member) return ncclInvalidArgument;
  if (member->in_graphs.use_count() > 1) nccl_rejected("ncclCommAbort would wait for ever for a graph");
  member->aborted = true;
  if (const std::optional<NcclJob> job = std::exchange(member->job, {}); job && job->on_abort)
    job->on_abort();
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
  if (member->job) advance_job(*member);
  const bool is_broken = member->is_stuck && nccl_state().network == Network::Broken;
  *state = member->job ? ncclInProgress : is_broken ? ncclRemoteError : member->state;
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  const Lock lock = lock_runtime();
  const std::shared_ptr<Member> member = ready_member_for("ncclCommCount", comm);
  if (!member) return ncclInvalidArgument;
  *count = static_cast<int>(member->clique->devices.size());
  return ncclSuccess;
}

ncclResult_t ncclGetVersion(int* version) {
  const Lock lock = lock_runtime();
  *version = nccl_state().version;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "the simulated network is broken" : "a misuse of the simulated NCCL";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }
