#pragma once

#include <optional>
#include <vector>

#include "interpreter/compile/executable.h"
#include "interpreter/output_memory.h"

namespace pirogue {

// Puts the global outputs of an executable together from the pieces that the processes of a job hold.
class OutputGather {
 public:
  OutputGather(const Executable& executable, const Machine& machine);

  // An output is empty on a process that does not get it.
  std::vector<Tensor> run(const std::vector<ShardedTensor>& outputs);

 private:
  struct Output {
    std::optional<Exchange> exchange;  // none if those that want it hold it already
    OutputMemory memory;
  };

  Job::Impl& job_;
  bool gets_outputs_;
  std::vector<Output> outputs_;
};

}  // namespace pirogue
