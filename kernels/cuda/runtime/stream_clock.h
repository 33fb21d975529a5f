#pragma once

#include <vector>

#include "kernels/cuda/runtime/resources.h"

namespace pirogue::cuda {

// Times the work on a stream by the GPU's own clock, with an event at each mark.
class StreamClock {
 public:
  explicit StreamClock(size_t marks);

  // A mark that is captured is set anew by each launch of the graph.
  void mark(size_t index, cudaStream_t stream, bool capturing = false) const;
  // The stream must have passed both.
  int64_t nanoseconds_between(size_t first, size_t second) const;

 private:
  std::vector<Event> events_;
};

}  // namespace pirogue::cuda
