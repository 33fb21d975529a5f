#pragma once

#include <nccl.h>

#include <optional>
#include <vector>

#include "interpreter/comm/exchange.h"
#include "interpreter/cuda/gpus.h"
#include "kernels/common/box_moves.h"
#include "kernels/cuda/movement/box.h"

namespace pirogue::cuda {

// Sets of ranks, each ascending, that run a collective side by side.
using Groups = std::vector<std::vector<int>>;

// What one GPU does in a communication op, for all the ranks on it.
struct SiteExchange {
  struct Address {
    enum class In : uint8_t { Operand, Result, Scratch };
    In buffer = In::Scratch;
    int seat = 0;
    int64_t offset = 0;  // bytes
  };
  struct Fill {
    Address to;
    Tensor element;
    int64_t count = 0;
  };
  struct Copy {
    Address from;
    Address to;
    BoxCopy box;
  };
  struct Reduce {
    std::vector<Address> from;
    Address to;
    BoxReduce box;
  };
  struct Message {
    Address data;
    int64_t bytes = 0;
    int site = 0;
  };
  struct Collective {
    enum class Kind : uint8_t { AllReduce, AllGather, ReduceScatter, Broadcast };
    Kind kind = Kind::AllReduce;
    Address from;
    Address to;
    int64_t count = 0;  // as NCCL's call counts it
    ncclDataType_t type = ncclUint8;
    ncclRedOp_t reduction = ncclSum;
    int root = 0;
  };
  // Its parts happen in this order.
  struct Round {
    std::vector<Fill> fills;
    std::vector<Copy> packs;
    std::optional<Collective> collective;
    // Both ends of a pair of sites list their messages in the same order.
    std::vector<Message> sends;
    std::vector<Message> receives;
    std::vector<Copy> copies;
    std::vector<Reduce> reduces;
  };

  // Room in the scratch memory.
  Address reserve(int64_t bytes);

  std::vector<Round> rounds;
  // The communicators that a named collective needs. They are the same on every site, in a group or not.
  Groups groups;
  int64_t scratch_bytes = 0;
};

// One of NCCL's collectives where it gives the right result, and otherwise copies and messages.
SiteExchange site_exchange_of(const Exchange& exchange, const Placement& placement, int site);

// Fills in the groups if NCCL has a collective for `move`, and gives true if it has planned it for `rank`,
// which has a GPU to itself. The ranks of a group all answer alike.
bool collective_for(const Move& move, DType dtype, int rank, SiteExchange& on_site);

}  // namespace pirogue::cuda
