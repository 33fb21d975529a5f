#pragma once

#include <functional>
#include <map>

#include "interpreter/cuda/nccl_api.h"
#include "interpreter/cuda/site_exchange.h"

namespace pirogue::cuda {

// One GPU's NCCL communicators: that of all sites, and one for each way of grouping them.
// They are non-blocking, the only kind that NCCL can abort safely: a call returns at once, and a thread of
// NCCL's connects and launches. Each function here waits for that thread, so the stream may be used
// afterwards. After a failure a call may still be under way, and the link must be destroyed before its stream
// is used. Every graph that has captured a call must be destroyed first, or NCCL would wait for it for ever.
class NcclLink {
 public:
  // Called again and again during a wait, with the seconds so far. It throws to give up.
  using Watch = std::function<void(double)>;

  explicit NcclLink(int site) : api_(nccl_api()), site_(site) {}
  NcclLink(const NcclLink&) = delete;
  NcclLink& operator=(const NcclLink&) = delete;
  // Aborts, which needs no peer and also ends calls that are stuck on the GPU.
  ~NcclLink();

  // Every site calls these, with the same groups in the same order.
  void start(const ncclUniqueId& id, int sites, const Watch& watch);
  void add_groups(const Groups& groups, const Watch& watch);

  void enqueue(const SiteExchange::Collective& call, const Groups& groups, const void* from, void* to,
               cudaStream_t stream, const Watch& watch);
  struct Message {
    void* data;
    int64_t bytes;
    int site;
  };
  void enqueue(const std::vector<Message>& sends, const std::vector<Message>& receives, cudaStream_t stream,
               const Watch& watch);

  // Fails if a communicator has failed in the background.
  void check_health() const;

 private:
  // Waits until `comm` has done the call that gave `result`.
  void complete(ncclComm_t comm, ncclResult_t result, const char* call, const Watch& watch);

  const NcclApi& api_;
  int site_;
  ncclComm_t world_ = nullptr;
  // Null where this site is in none of them. NCCL's thread writes an entry as its split ends, so none may
  // move.
  std::map<Groups, ncclComm_t> by_groups_;
  ncclComm_t busy_ = nullptr;  // the one whose last call was not seen to succeed
};

}  // namespace pirogue::cuda
