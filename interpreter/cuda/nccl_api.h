#pragma once

#include <nccl.h>

namespace pirogue::cuda {

#define PIROGUE_NCCL_CALLS(CALL) \
  CALL(ncclAllGather)            \
  CALL(ncclAllReduce)            \
  CALL(ncclBroadcast)            \
  CALL(ncclCommAbort)            \
  CALL(ncclCommCount)            \
  CALL(ncclCommGetAsyncError)    \
  CALL(ncclCommInitRankConfig)   \
  CALL(ncclCommSplit)            \
  CALL(ncclGetErrorString)       \
  CALL(ncclGetLastError)         \
  CALL(ncclGetUniqueId)          \
  CALL(ncclGetVersion)           \
  CALL(ncclGroupEnd)             \
  CALL(ncclGroupStart)           \
  CALL(ncclRecv)                 \
  CALL(ncclReduceScatter)        \
  CALL(ncclSend)

// The NCCL calls that Pirogue makes.
struct NcclApi {
#define PIROGUE_MEMBER(name) decltype(&::name) name = nullptr;
  PIROGUE_NCCL_CALLS(PIROGUE_MEMBER)
#undef PIROGUE_MEMBER

  // Fails the run with NCCL's own words unless `result` is success.
  void check(ncclResult_t result, const char* call) const;
};

// Loads the library when first asked, so that a program on one GPU neither needs it nor waits for it.
// Fails if it is too old.
const NcclApi& nccl_api();

}  // namespace pirogue::cuda
