#pragma once

#include "passes/auto/find_sharding.h"

namespace pirogue {

// Whether `a` is nearer to fitting in `limit` bytes, or fits as `b` does and is faster.
bool is_better(const PlanOutcome& a, const PlanOutcome& b, double limit);
// The proposal under `schedule`, with what the passes make of it.
Proposal judged(const Problem& problem, Proposal proposal, const Schedule& schedule);
// How many times a search may call that for this program. It is never set by a clock.
int judgements_for(const Problem& problem);

// The schedules that keep what the program's own asks for, where each rank that splits the batch has `rows`
// of it. The program's own is the first, and the one that should need the least memory is the last.
std::vector<Schedule> schedules_for(const Problem& problem, int64_t rows, bool splits_batch);
// Of the inputs, as micro-batches split them.
int64_t batch_rows(const Problem& problem);
// The program's own schedule if that fits, and else the best of those.
Proposal find_schedule_for(const Problem& problem, const Proposal& sharding, double limit);

}  // namespace pirogue
