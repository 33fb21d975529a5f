#pragma once

#include <string>

#include "interpreter/backend.h"

namespace pirogue::cuda {

// How many GPUs this process sees: at least one. Fails, saying why, if there is no driver or no GPU.
int count_gpus();

// Which GPU each rank runs on. Ranks that are threads are dealt out in blocks, so that neighbours share one.
class Placement {
 public:
  Placement(const RankSet& ranks, int gpus);

  // The CUDA device of a rank of this process.
  int device_of(int rank) const;
  // A site is the ranks of one process on one GPU. Its number is its rank in NCCL.
  int sites() const { return sites_; }
  int site_of(int rank) const { return static_cast<int>(int64_t{rank} * sites_ / ranks_); }
  int first_rank_of(int site) const {
    return static_cast<int>((int64_t{site} * ranks_ + sites_ - 1) / sites_);
  }
  // Where a rank stands among those of its site. Seat 0 leads it.
  int seat_of(int rank) const { return rank - first_rank_of(site_of(rank)); }
  int seats_at(int site) const { return first_rank_of(site + 1) - first_rank_of(site); }

  bool one_rank_a_site() const { return sites_ == ranks_; }
  // Whether data goes from one rank to another through NCCL, and not by a copy on their GPU.
  bool sends(int from, int to) const { return from != to && (always_nccl_ || site_of(from) != site_of(to)); }
  bool needs_nccl() const { return sends(0, ranks_ - 1); }
  // NVIDIA warns that NCCL's calls in graphs may deadlock a process that has several GPUs.
  bool may_capture_nccl() const { return process_device_ >= 0 || nccl_graphs_; }

 private:
  int ranks_;
  int sites_;
  int process_device_ = -1;  // where this process is one rank
  bool always_nccl_;
  bool nccl_graphs_;
};

}  // namespace pirogue::cuda
