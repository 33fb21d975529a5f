#include "interpreter/backend.h"

#include <algorithm>
#include <numeric>

#include "interpreter/comm/process_group.h"

namespace pirogue {

BoundProgram::BoundProgram(Module program, bool nests)
    : module(std::move(program)), memory(assign_buffers(module, nests)) {
  for (const Op* op : ops_of(module, OpKind::Data)) inputs.push_back(op->results[0]);
  for (const Op* op : ops_of(module, OpKind::Fetch)) outputs.push_back(op->operands[0]);
  std::map<std::string, ValueId> states;
  for (const Op* op : ops_of(module, OpKind::State)) {
    state_names.push_back(op->attrs.string("name"));
    states[state_names.back()] = op->results[0];
  }
  for (const Op* op : ops_of(module, OpKind::SetState)) {
    const StateUpdate update{states.at(op->attrs.string("name")), op->operands[0]};
    if (memory.values[update.value] != memory.values[update.state]) state_updates.push_back(update);
  }
}

std::vector<int> RankSet::local() const {
  if (processes) return {processes->rank()};
  std::vector<int> ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

int RankSet::threads_of(int rank) const {
  if (processes) return threads;
  return std::max(threads / count + (rank < threads % count ? 1 : 0), 1);
}

std::vector<std::unique_ptr<Communicator>> RankSet::make_communicators() const {
  if (!processes) return make_thread_communicators(count, timeout_seconds);
  std::vector<std::unique_ptr<Communicator>> own;
  own.push_back(processes->make_communicator(timeout_seconds));
  return own;
}

}  // namespace pirogue
