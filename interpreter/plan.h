#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/rank_plan.h"
#include "passes/pass.h"

namespace pirogue {

// An input, an output or a state, as the caller sees it.
struct Port {
  std::string name;
  Type type;
  Sharding sharding;
};

// A rank's part of a port.
struct LocalPort {
  size_t port = 0;  // its index in the plan
  ValueId value = kNoValue;
  // Where the part lies in the global tensor, in bytes, if it is one unbroken stretch that the rank can use.
  std::optional<int64_t> global_offset;
  // Otherwise, and for a new state, where it is staged among the rank's spare bytes.
  int64_t spare_offset = 0;
  ValueId state = kNoValue;  // of a new state: the value that it replaces
  cpu::Assembly feed;        // of an input: from the global tensor
  cpu::BoxCopy drain;        // of an output: to the global tensor, on the first of its replicas
};

// Everything that is fixed once the inputs' types are.
struct Plan {
  struct Rank {
    std::unique_ptr<const RankPlan> program;
    std::vector<LocalPort> inputs;
    std::vector<LocalPort> outputs;
    std::vector<LocalPort> states;
    std::vector<LocalPort> new_states;  // the operands of `set_state` that are not in place already
    int64_t spare_bytes = 0;
  };

  std::vector<Type> given_types;  // of the inputs, as the caller gave them
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Port> states;
  std::vector<Rank> ranks;
};

// What a model compiles for.
struct Machine {
  const KernelLibrary& kernels;
  int threads = 1;  // in all

  int threads_of(int rank, int ranks) const {
    return std::max(threads / ranks + (rank < threads % ranks ? 1 : 0), 1);
  }
};

// What the passes need to know of a machine and of a run's inputs.
PassContext context_for(const KernelLibrary& kernels, std::map<std::string, Type> inputs);

// From the global program after `insert-reshard`.
Plan make_plan(const Module& global, const Machine& machine, LoadCache& cache);

}  // namespace pirogue
