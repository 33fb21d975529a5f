#pragma once

#include <vector>

#include "interpreter/timeline.h"
#include "kernels/cpu/machine_limits.h"
#include "pirogue/model.h"

namespace pirogue::tools {

// Some runs of every rank, for --profile and --trace.
struct Recording {
  bool on_gpus = false;  // each rank then counts as one thread
  std::vector<RankRecord> ranks;
  std::vector<RankRecord::Span> runs;  // as the caller saw them, with feeding and fetching

  // From the end of a rank's part of a run until the last rank has ended its own.
  std::vector<std::vector<RankRecord::Span>> final_waits() const;
};

// Warms up, then records `count` runs. In a job, every process must call it.
Recording record_runs(const Model& model, Session& session, const Inputs& inputs, int count);

// What each of the model's threads can do while the others work too, or what one of its GPUs can. In a job,
// every process must call it.
cpu::MachineLimits measure_thread_limits(const Model& model);

}  // namespace pirogue::tools
