#include "interpreter/cuda/nccl_link.h"

#include <algorithm>
#include <numeric>

#include "interpreter/cuda/backoff.h"

namespace pirogue::cuda {

// In one group, since aborting one communicator waits for the GPU, on which another may be stuck. The busy
// one goes first: that joins NCCL's thread, which may yet hand over the half-made communicator of a split.
NcclLink::~NcclLink() {
  api_.ncclGroupStart();
  if (busy_ != nullptr) api_.ncclCommAbort(busy_);
  for (const auto& [groups, comm] : by_groups_) {
    if (comm != nullptr && comm != busy_) api_.ncclCommAbort(comm);
  }
  api_.ncclGroupEnd();
}

// Only the communicator's state can be trusted: ncclCommSplit gives ncclSuccess while it is still at work.
void NcclLink::complete(ncclComm_t comm, ncclResult_t result, const char* call, const Watch& watch) {
  busy_ = comm;
  if (result != ncclInProgress) api_.check(result, call);
  for (const Backoff backoff;; backoff.pause()) {
    api_.check(api_.ncclCommGetAsyncError(comm, &result), "ncclCommGetAsyncError");
    if (result == ncclSuccess) break;
    watch(backoff.seconds_waited());  // first, since a peer's failure also breaks NCCL's connection to it
    if (result != ncclInProgress) api_.check(result, call);
  }
  // Older NCCL keeps a finished call in this thread's storage until the communicator's next, which may come
  // when this thread is gone. Any query clears it.
  int ranks = 0;
  api_.check(api_.ncclCommCount(comm, &ranks), "ncclCommCount");
  busy_ = nullptr;
}

void NcclLink::start(const ncclUniqueId& id, int sites, const Watch& watch) {
  std::vector<int> all(sites);
  std::iota(all.begin(), all.end(), 0);
  ncclComm_t& world = by_groups_[{all}];
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  const ncclResult_t result = api_.ncclCommInitRankConfig(&world, sites, id, site_, &config);
  world_ = world;
  complete(world_, result, "ncclCommInitRankConfig", watch);
}

void NcclLink::add_groups(const Groups& groups, const Watch& watch) {
  if (groups.empty() || by_groups_.contains(groups)) return;
  int color = NCCL_SPLIT_NOCOLOR;
  for (const std::vector<int>& group : groups) {
    if (std::binary_search(group.begin(), group.end(), site_)) color = group.front();
  }
  // With no configuration it takes the parent's. It is the parent that is busy meanwhile.
  complete(world_, api_.ncclCommSplit(world_, color, site_, &by_groups_[groups], nullptr), "ncclCommSplit",
           watch);
}

void NcclLink::enqueue(const SiteExchange::Collective& call, const Groups& groups, const void* from, void* to,
                       cudaStream_t stream, const Watch& watch) {
  using Kind = SiteExchange::Collective::Kind;
  ncclComm_t comm = by_groups_.at(groups);
  const auto count = static_cast<size_t>(call.count);
  switch (call.kind) {
    case Kind::AllReduce:
      return complete(comm, api_.ncclAllReduce(from, to, count, call.type, call.reduction, comm, stream),
                      "ncclAllReduce", watch);
    case Kind::AllGather:
      return complete(comm, api_.ncclAllGather(from, to, count, call.type, comm, stream), "ncclAllGather",
                      watch);
    case Kind::ReduceScatter:
      return complete(comm, api_.ncclReduceScatter(from, to, count, call.type, call.reduction, comm, stream),
                      "ncclReduceScatter", watch);
    case Kind::Broadcast:
      return complete(comm, api_.ncclBroadcast(from, to, count, call.type, call.root, comm, stream),
                      "ncclBroadcast", watch);
  }
}

void NcclLink::enqueue(const std::vector<Message>& sends, const std::vector<Message>& receives,
                       cudaStream_t stream, const Watch& watch) {
  if (sends.empty() && receives.empty()) return;
  api_.check(api_.ncclGroupStart(), "ncclGroupStart");
  // The group must be closed whatever happens in it.
  ncclResult_t added = ncclSuccess;
  const auto all_went_well = [&] { return added == ncclSuccess || added == ncclInProgress; };
  for (const Message& message : sends) {
    if (all_went_well())
      added = api_.ncclSend(message.data, message.bytes, ncclUint8, message.site, world_, stream);
  }
  for (const Message& message : receives) {
    if (all_went_well())
      added = api_.ncclRecv(message.data, message.bytes, ncclUint8, message.site, world_, stream);
  }
  const ncclResult_t ended = api_.ncclGroupEnd();
  complete(world_, all_went_well() ? ended : added, "a group of ncclSend and ncclRecv", watch);
}

void NcclLink::check_health() const {
  for (const auto& [groups, comm] : by_groups_) {
    if (comm == nullptr) continue;
    ncclResult_t state = ncclSuccess;
    api_.check(api_.ncclCommGetAsyncError(comm, &state), "ncclCommGetAsyncError");
    api_.check(state, "NCCL");
  }
}

}  // namespace pirogue::cuda
