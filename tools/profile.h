#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/recording.h"

namespace pirogue::tools {

// Where the time of a run goes. Every figure is the mean over the recorded runs.
struct Profile {
  // Of one op, or of all that are of one kind.
  struct Cost {
    double calls = 0;
    double ms = 0;  // without waiting
    double waiting_ms = 0;
    double flops = 0;
    double bytes = 0;
    double least_ms = 0;  // at the limit that binds it; 0 where the work is not known
    double rated_ms = 0;  // the part of `ms` whose work is known

    std::optional<double> share_of_limit() const;
  };
  struct Rank {
    int rank = 0;
    double compute_ms = 0;
    double communication_ms = 0;
    double waiting_ms = 0;
    double other_ms = 0;  // feeding, fetching, and the gaps between ops
  };
  struct Kind {
    std::string name;
    Cost cost;
  };
  struct Op {
    int rank = 0;
    RankRecord::Entry entry;
    Cost cost;
  };

  Profile(const Recording& recording, cpu::MachineLimits thread_limits);

  int runs = 0;
  double run_ms = 0;
  bool on_gpus = false;
  cpu::MachineLimits thread_limits;  // or a GPU's
  std::vector<Rank> ranks;
  std::vector<Kind> kinds;  // summed over the ranks; the slowest first
  std::vector<Op> ops;      // rank by rank, in the order in which they ran
};

std::string profile_text(const Profile& profile);

}  // namespace pirogue::tools
