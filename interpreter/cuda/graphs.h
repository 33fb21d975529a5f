#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "interpreter/cuda/device_program.h"
#include "kernels/cuda/runtime/capture.h"
#include "kernels/cuda/runtime/stream_clock.h"

namespace pirogue::cuda {

// Steps in a row that need no host. They run one by one the first time, when libraries make their handles
// and NCCL connects, and are captured the second.
struct Stretch {
  enum class Stage : uint8_t { New, Warm, Captured };

  Stage stage() const { return graph ? Stage::Captured : has_run ? Stage::Warm : Stage::New; }
  void go_back_to(Stage earlier);

  size_t length = 0;  // 0 until it is first met
  bool has_run = false;
  std::optional<StreamClock> clock;  // while runs are recorded: a mark before each step, and one after all
  Owned<cudaGraphExec_t> graph;
};

// A program's stretches, by their first steps.
using Stretches = std::map<const DeviceStep*, Stretch>;

// The graphs of the programs that a rank has run.
class Graphs {
 public:
  // Those of `program`, which are dropped if its memory's `addresses` have changed since their capture.
  Stretches& use(const DeviceProgram& program, std::vector<void*> addresses);
  // Drops the graphs, and keeps what `use` has handed out.
  void clear();

 private:
  struct Entry {
    std::weak_ptr<const void> lifetime;
    std::vector<void*> addresses;
    Stretches stretches;
  };
  std::map<const DeviceProgram*, Entry> by_program_;
};

}  // namespace pirogue::cuda
