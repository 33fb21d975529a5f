#pragma once

#include "interpreter/inspect/timeline.h"
#include "pirogue/inspect.h"

namespace pirogue {

struct Recording::Impl {
  std::shared_ptr<const Model::Impl> model;
  bool on_gpus = false;  // each rank then counts as one thread
  std::vector<RankRecord> ranks;
  std::vector<RankRecord::Span> runs;  // as the caller saw them, with feeding and fetching

  // From the end of a rank's part of a run until the last rank has ended its own.
  std::vector<std::vector<RankRecord::Span>> final_waits() const;
  // What each of the model's threads can do while the others work too, or what one of its GPUs can.
  Profile::Limits measure_thread_limits() const;
};

}  // namespace pirogue
