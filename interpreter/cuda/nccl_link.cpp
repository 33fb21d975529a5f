#include "interpreter/cuda/nccl_link.h"

#include <algorithm>
#include <numeric>

namespace pirogue::cuda {

NcclLink::NcclLink(const ncclUniqueId& id, int sites, int site) : api_(nccl_api()), site_(site) {
  api_.check(api_.ncclCommInitRank(&world_, sites, id, site), "ncclCommInitRank");
  owned_.push_back(world_);
  std::vector<int> all(sites);
  std::iota(all.begin(), all.end(), 0);
  by_groups_[{all}] = world_;
}

// In one group, since aborting one communicator waits for the GPU, on which another may be stuck.
NcclLink::~NcclLink() {
  api_.ncclGroupStart();
  for (auto comm = owned_.rbegin(); comm != owned_.rend(); ++comm) api_.ncclCommAbort(*comm);
  api_.ncclGroupEnd();
}

void NcclLink::add_groups(const Groups& groups) {
  if (groups.empty() || by_groups_.contains(groups)) return;
  int color = NCCL_SPLIT_NOCOLOR;
  for (const std::vector<int>& group : groups) {
    if (std::binary_search(group.begin(), group.end(), site_)) color = group.front();
  }
  ncclComm_t comm = nullptr;
  api_.check(api_.ncclCommSplit(world_, color, site_, &comm, nullptr), "ncclCommSplit");
  by_groups_[groups] = comm;
  if (comm != nullptr) owned_.push_back(comm);
}

void NcclLink::enqueue(const SiteExchange::Collective& call, const Groups& groups, const void* from, void* to,
                       cudaStream_t stream) const {
  using Kind = SiteExchange::Collective::Kind;
  ncclComm_t comm = by_groups_.at(groups);
  const auto count = static_cast<size_t>(call.count);
  switch (call.kind) {
    case Kind::AllReduce:
      return api_.check(api_.ncclAllReduce(from, to, count, call.type, call.reduction, comm, stream),
                        "ncclAllReduce");
    case Kind::AllGather:
      return api_.check(api_.ncclAllGather(from, to, count, call.type, comm, stream), "ncclAllGather");
    case Kind::ReduceScatter:
      return api_.check(api_.ncclReduceScatter(from, to, count, call.type, call.reduction, comm, stream),
                        "ncclReduceScatter");
    case Kind::Broadcast:
      return api_.check(api_.ncclBroadcast(from, to, count, call.type, call.root, comm, stream),
                        "ncclBroadcast");
  }
}

void NcclLink::enqueue(const std::vector<Message>& sends, const std::vector<Message>& receives,
                       cudaStream_t stream) const {
  if (sends.empty() && receives.empty()) return;
  api_.check(api_.ncclGroupStart(), "ncclGroupStart");
  // The group must be closed whatever happens in it.
  ncclResult_t sent = ncclSuccess;
  ncclResult_t received = ncclSuccess;
  for (const Message& message : sends) {
    if (sent == ncclSuccess)
      sent = api_.ncclSend(message.data, message.bytes, ncclUint8, message.site, world_, stream);
  }
  for (const Message& message : receives) {
    if (received == ncclSuccess)
      received = api_.ncclRecv(message.data, message.bytes, ncclUint8, message.site, world_, stream);
  }
  const ncclResult_t ended = api_.ncclGroupEnd();
  api_.check(sent, "ncclSend");
  api_.check(received, "ncclRecv");
  api_.check(ended, "ncclGroupEnd");
}

void NcclLink::check_health() const {
  for (ncclComm_t comm : owned_) {
    ncclResult_t state = ncclSuccess;
    api_.check(api_.ncclCommGetAsyncError(comm, &state), "ncclCommGetAsyncError");
    if (state != ncclInProgress) api_.check(state, "NCCL");
  }
}

}  // namespace pirogue::cuda
