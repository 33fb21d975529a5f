// The CUDA back end, and the symbol by which its plug-in makes one.

#include "interpreter/comm/process_group.h"
#include "interpreter/cuda/device_executor.h"
#include "interpreter/cuda/gpu_limits.h"
#include "kernels/cuda/runtime/status.h"
#include "kernels/cuda/target.h"

namespace pirogue::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Precision precision) : precision_(precision), gpus_(count_gpus()) {}

  const Target& target() const override { return kCudaTarget; }

  std::unique_ptr<const BoundProgram> bind(Module program, const RankSet& ranks,
                                           cpu::ThreadPool& load_pool) override {
    const Placement placement = place(ranks);
    const int device = placement.device_of(*program.rank);
    const OnDevice scope(device);
    if (!gpus_[device]) gpus_[device] = std::make_unique<Gpu>(precision_);
    // Ranks must choose alike, for their replicas to agree. A model that meets ever more shapes would spend
    // longer on timing than it gains.
    constexpr int kMostTimedPrograms = 4;
    gpus_[device]->context.times_methods =
        ranks.count == 1 && ++programs_bound_ <= kMostTimedPrograms && !is_set("PIROGUE_NO_TIMING");

    return std::make_unique<DeviceProgram>(std::move(program), placement, *gpus_[device], load_pool);
  }

  std::vector<std::unique_ptr<Executor>> make_executors(const RankSet& ranks) override {
    const Placement placement = place(ranks);
    std::vector<std::unique_ptr<Communicator>> on_host = ranks.make_communicators();
    const auto nccl_id = std::make_shared<ncclUniqueId>();
    std::shared_ptr<Site> site;
    std::vector<std::unique_ptr<Executor>> executors;
    for (const int rank : ranks.local()) {
      const int device = placement.device_of(rank);
      const OnDevice scope(device);
      if (placement.seat_of(rank) == 0 && ranks.count > 1)
        site = std::make_shared<Site>(placement.seats_at(placement.site_of(rank)));
      auto communicator = std::make_unique<DeviceCommunicator>(ranks, placement, rank, site, nccl_id,
                                                               std::move(on_host[executors.size()]));
      executors.push_back(std::make_unique<DeviceExecutor>(device, std::move(communicator), precision_));
    }
    return executors;
  }

  std::optional<cpu::MachineLimits> measure_gpu_limits(const RankSet& ranks) override {
    const OnDevice scope(place(ranks).device_of(ranks.local()[0]));
    return measure_limits(precision_);
  }

 private:
  Placement place(const RankSet& ranks) const {
    const Placement placement(ranks, static_cast<int>(gpus_.size()));
    // A process that is one rank stays on its GPU: merely going back to GPU 0 would take memory there.
    if (ranks.processes) check(cudaSetDevice(placement.device_of(ranks.processes->rank())), "cudaSetDevice");
    return placement;
  }

  Precision precision_;

  int64_t programs_bound_ = 0;
  std::vector<std::unique_ptr<Gpu>> gpus_;  // by device; made when first needed
};

}  // namespace
}  // namespace pirogue::cuda

extern "C" pirogue::Backend* pirogue_make_cuda_backend(const pirogue::CompileOptions& options) {
  return new pirogue::cuda::CudaBackend(options.precision);
}
