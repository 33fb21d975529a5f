#include "interpreter/cpu/cpu_backend.h"

#include "interpreter/cpu/cpu_executor.h"

namespace pirogue {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const KernelLibrary& kernels) : kernels_(kernels) {}

  const Target& target() const override { return kernels_.target; }

  std::unique_ptr<const BoundProgram> bind(Module program, const RankSet& ranks,
                                           cpu::ThreadPool& load_pool) override {
    const int threads = ranks.threads_of(*program.rank);
    std::erase_if(cache_, [](const auto& entry) { return entry.second.expired(); });
    return std::make_unique<CpuProgram>(std::move(program), kernels_, threads, load_pool, cache_);
  }

  std::vector<std::unique_ptr<Executor>> make_executors(const RankSet& ranks) override {
    std::vector<std::unique_ptr<Communicator>> communicators = ranks.make_communicators();
    std::vector<std::unique_ptr<Executor>> executors;
    for (const int rank : ranks.local()) {
      executors.push_back(
          std::make_unique<CpuExecutor>(ranks.threads_of(rank), std::move(communicators[executors.size()])));
    }
    return executors;
  }

 private:
  const KernelLibrary& kernels_;
  LoadCache cache_;
};

}  // namespace

std::shared_ptr<Backend> make_cpu_backend(const KernelLibrary& kernels) {
  return std::make_shared<CpuBackend>(kernels);
}

}  // namespace pirogue
