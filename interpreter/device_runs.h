#pragma once

#include <functional>
#include <vector>

#include "interpreter/thread_ranks.h"
#include "pirogue/device_tensor.h"

namespace pirogue {

// The inputs with each device tensor as its `elements()`, which is enough to find their executable.
Inputs with_device_addresses(const DeviceInputs& inputs);

// A session's runs on device tensors. Where each rank's part of a tensor is one unbroken stretch, the ranks
// copy it from GPU to GPU. Any other tensor takes the usual way, through a copy on the host.
class DeviceRuns {
 public:
  // As Session::run_into.
  using Run = std::function<void(const Inputs&, std::vector<Tensor>&)>;

  // In a job, outputs are gathered on the host.
  DeviceRuns(const ThreadRanks& ranks, bool in_job) : executors_(ranks.executors()), in_job_(in_job) {}

  // `executable` is the one that the ranks are using, and is for these inputs.
  std::vector<DeviceTensor> run(const Executable& executable, const DeviceInputs& inputs, void* stream,
                                const Run& run_ranks);

 private:
  int gpu() const { return executors_[0]->gpu().value(); }
  void wait_for_caller(const DeviceInputs& inputs, void* stream) const;
  Tensor take_output(size_t port, const Type& type);
  Tensor upload_output(size_t port, const Port& output, const Tensor& tensor);

  std::vector<Executor*> executors_;
  bool in_job_;
  std::vector<OutputMemory> output_memory_;  // by port, on the GPU
};

}  // namespace pirogue
