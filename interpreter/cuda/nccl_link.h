#pragma once

#include <map>

#include "interpreter/cuda/nccl_api.h"
#include "interpreter/cuda/site_exchange.h"

namespace pirogue::cuda {

// One GPU's NCCL communicators: that of all sites, and one for each way of grouping them.
// Every graph that has captured a call must be destroyed first, or NCCL would wait for it for ever.
class NcclLink {
 public:
  // Every site makes one, and waits here for the others.
  NcclLink(const ncclUniqueId& id, int sites, int site);
  NcclLink(const NcclLink&) = delete;
  NcclLink& operator=(const NcclLink&) = delete;
  // Aborts, which needs no peer and also ends calls that are stuck on the GPU.
  ~NcclLink();

  // Every site calls it, with the same groups in the same order.
  void add_groups(const Groups& groups);

  void enqueue(const SiteExchange::Collective& call, const Groups& groups, const void* from, void* to,
               cudaStream_t stream) const;
  struct Message {
    void* data;
    int64_t bytes;
    int site;
  };
  void enqueue(const std::vector<Message>& sends, const std::vector<Message>& receives,
               cudaStream_t stream) const;

  // Fails if a communicator has failed in the background.
  void check_health() const;

 private:
  const NcclApi& api_;
  int site_;
  ncclComm_t world_ = nullptr;
  std::map<Groups, ncclComm_t> by_groups_;  // null where this site is in none of them
  std::vector<ncclComm_t> owned_;
};

}  // namespace pirogue::cuda
