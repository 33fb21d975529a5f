#include "kernels/cuda/runtime/stream_clock.h"

#include <cmath>

#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {

StreamClock::StreamClock(size_t marks) {
  while (events_.size() < marks) events_.push_back(make_event(cudaEventDefault));
}

// Without the flag, a captured event would only order the graph's nodes.
void StreamClock::mark(size_t index, cudaStream_t stream, bool capturing) const {
  check(cudaEventRecordWithFlags(events_[index].get(), stream,
                                 capturing ? cudaEventRecordExternal : cudaEventRecordDefault),
        "cudaEventRecordWithFlags");
}

int64_t StreamClock::nanoseconds_between(size_t first, size_t second) const {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, events_[first].get(), events_[second].get()),
        "cudaEventElapsedTime");
  return std::llround(1e6 * milliseconds);
}

}  // namespace pirogue::cuda
