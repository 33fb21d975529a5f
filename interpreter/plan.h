#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/backend.h"
#include "kernels/cpu/assembly.h"
#include "kernels/kernel.h"
#include "passes/run_passes.h"
#include "pirogue/model.h"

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
  // Otherwise, where it is staged among the rank's spare bytes.
  int64_t spare_offset = 0;
  cpu::Assembly feed;  // of an input: from the global tensor
  cpu::BoxCopy drain;  // of an output: to the global tensor, on the first of its replicas
};

// Everything that is fixed once the inputs' types are.
struct Plan {
  struct Rank {
    std::unique_ptr<const BoundProgram> program;
    std::vector<LocalPort> inputs;
    std::vector<LocalPort> outputs;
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
  const KernelLibrary& kernels;  // of the host
  std::shared_ptr<Backend> backend;
  int threads = 1;  // in all
  double timeout_seconds = 0;
  Precision precision = Precision::F32;

  RankSet ranks(int count) const { return {count, threads, timeout_seconds}; }
};

// A machine that has loaded nothing yet. `kernels` must outlive it.
Machine cpu_machine(const KernelLibrary& kernels, int threads);

// What the passes need to know of a machine and of a run's inputs.
PassContext context_for(const KernelLibrary& kernels, std::map<std::string, Type> inputs);

// From the global program after `insert-reshard`.
Plan make_plan(Module global, const Machine& machine, Verify verify = Verify::Yes);

}  // namespace pirogue
