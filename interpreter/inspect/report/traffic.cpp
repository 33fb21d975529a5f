#include "interpreter/inspect/report/traffic.h"

#include <map>

namespace pirogue {

std::vector<Senders> senders_to(const Move& move, int rank) {
  std::map<int, int64_t> elements;  // by sender
  for (const Piece& piece : move.pieces_for(rank)) {
    const int64_t count = element_count(piece.extent);
    const auto members = static_cast<int>(piece.holders.size());
    const auto own =
        static_cast<int>(std::find(piece.holders.begin(), piece.holders.end(), rank) - piece.holders.begin());
    for (int member = 0; member < members; ++member) {
      if (member == own) continue;
      // In an all-reduce a rank takes its own chunk of each member's term, and then each member's result.
      elements[piece.holders[member]] +=
          move.is_all_reduce()
              ? all_reduce_chunk(count, members, own).size() + all_reduce_chunk(count, members, member).size()
              : count;
    }
  }

  std::vector<Senders> runs;
  for (const auto& [sender, count] : elements) {
    if (count == 0) continue;
    if (!runs.empty() && runs.back().elements == count) {
      Run& run = runs.back().ranks;
      if (run.count == 1) run.step = sender - run.start;
      if (sender == run.start + run.count * run.step) {
        ++run.count;
        continue;
      }
    }
    runs.push_back({{sender, 1}, count});
  }
  return runs;
}

}  // namespace pirogue
