#include "interpreter/cuda/gpus.h"

#include <algorithm>
#include <cstdlib>

#include "interpreter/comm/process_group.h"
#include "kernels/cuda/runtime/context.h"
#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {
namespace {

std::string version_string(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

}  // namespace

int count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  static_cast<void>(cudaGetLastError());
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
      fail_run("cannot run on CUDA: this machine has no NVIDIA driver");
    fail_run("cannot run on CUDA: the NVIDIA driver supports CUDA {}, and this build needs {}",
             version_string(driver), version_string(CUDART_VERSION));
  }
  if (status != cudaSuccess && status != cudaErrorNoDevice) fail_status(status, "cudaGetDeviceCount");
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  fail_run("cannot run on CUDA: the NVIDIA driver finds no GPU{}",
           visible != nullptr ? fmt::format(" (CUDA_VISIBLE_DEVICES is '{}')", visible) : "");
}

Placement::Placement(const RankSet& ranks, int gpus)
    : ranks_(ranks.count),
      sites_(ranks.processes ? ranks.count : std::min(ranks.count, gpus)),
      always_nccl_(is_set("PIROGUE_ALWAYS_NCCL")),
      nccl_graphs_(is_set("PIROGUE_NCCL_GRAPHS")) {
  if (ranks.processes) process_device_ = ranks.processes->rank_on_host() % gpus;
}

int Placement::device_of(int rank) const { return process_device_ >= 0 ? process_device_ : site_of(rank); }

}  // namespace pirogue::cuda
