#pragma once

#include <span>
#include <vector>

#include "interpreter/cuda/device_communicator.h"

namespace pirogue::cuda {

// A rank's stream, and the only places where the host meets it: copies through pinned memory, and waits.
class RankQueue {
 public:
  RankQueue(DeviceCommunicator& communicator, Precision precision);

  cudaStream_t stream() const { return stream_.get(); }
  Context& context() { return context_; }

  // `kernels` are those of a program that moves about `bytes` to and from the host in a run. It must be idle.
  void use(const std::vector<BoundOp>& kernels, int64_t bytes);
  // Launches one of the program's kernels.
  void launch(size_t kernel, const void* const* operands, void* const* results, void* workspace);
  // Launches another, and keeps it until it has run.
  void launch(BoundOp bound, const void* const* operands, void* const* results, void* workspace);

  // On the rank's threads.
  void copy_on_host(void* to, const void* from, int64_t bytes);
  // `from` is read before it returns.
  void upload(void* to, const void* from, int64_t bytes);
  // `to` is written by the next `wait`, at the latest.
  void download(void* to, const void* from, int64_t bytes);
  // Waits for all that has been issued, exchanges too.
  void wait();
  // The same, where the work itself ends by copying `fault_on_gpu` to that pinned memory.
  void wait_with_fault_in(const std::byte* pinned);
  Fault* fault_on_gpu() const { return context_.fault_sink(1).fault; }
  // Fails, at its op, if a kernel had met bad data by the last wait. `finish` does both.
  void check_fault();
  void finish();

  // After a failure, once nothing is stuck: leaves it idle, and drops the downloads that are under way.
  void drain();

 private:
  struct Download {
    void* to;
    const std::byte* staged;
    int64_t bytes;
  };

  // Up to `bytes` of pinned memory, which stay taken until the next wait.
  std::span<std::byte> stage(int64_t bytes);

  DeviceCommunicator& communicator_;
  Stream stream_ = make_stream();
  Context context_;

  std::shared_ptr<std::byte> pinned_;  // the fault, then the staging area
  int64_t capacity_ = 0;
  int64_t staged_ = 0;
  std::vector<Download> downloads_;

  std::vector<BoundOp> kernels_;  // by their site less one: the program's, then those bound as it runs
  size_t program_kernels_ = 0;
  bool may_fault_ = false;  // whether any of them can
  Fault fault_;
};

}  // namespace pirogue::cuda
