#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/backend.h"
#include "kernels/cpu/assembly.h"
#include "kernels/kernel.h"
#include "passes/pipeline.h"
#include "pirogue/job.h"

namespace pirogue {

// An input, an output or a state, as the caller sees it.
struct Port {
  std::string name;
  Type type;
  Sharding sharding;
  Location location;
  // Of a state: the shape that callers and files know it by, and its first value unless that is zeros.
  Shape outer_shape;
  std::optional<Tensor> first;
};

// A rank's part of a port.
struct LocalPort {
  size_t port = 0;  // its index in the executable
  ValueId value = kNoValue;
  // Where the part lies in the global tensor, in bytes, if it is one unbroken stretch that the rank can use.
  std::optional<int64_t> global_offset;
  // Otherwise, where it is staged among the rank's spare bytes.
  int64_t spare_offset = 0;
  cpu::Assembly feed;  // of an input: from the global tensor
  cpu::BoxCopy drain;  // of an output: to the global tensor, on the first of its replicas
};

// Everything that is fixed once the inputs' types are.
struct Executable {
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
  std::vector<Rank> ranks;  // those that this process runs
  std::string fingerprint;  // of the sharded program; only in a job
  int64_t kept_bytes = 0;   // about what it costs a model to keep it
};

// Which processes of a job get the global outputs.
enum class Outputs : uint8_t { Everywhere, OnFirstRank };

// What a model compiles for.
struct Machine {
  const KernelLibrary& kernels;  // of the host
  std::shared_ptr<Backend> backend;
  int threads = 1;  // in all
  double timeout_seconds = 0;
  int64_t cache_bytes = CompileOptions().cache_bytes;
  Precision precision = Precision::F32;
  // With a job this process is one rank; without, every rank is a thread of it.
  std::shared_ptr<Job::Impl> job;
  Outputs outputs = Outputs::Everywhere;
  // Told of a thread rank's failure at once. The run ends only when no other rank is in a kernel.
  std::function<void(const Error&)> on_failure;

  RankSet ranks(int count) const;
  // For every pass. The machine must outlive it.
  PassContext context(std::map<std::string, Type> inputs = {}) const;
};

// A machine that has loaded nothing yet. `kernels` must outlive it.
Machine cpu_machine(const KernelLibrary& kernels, int threads);

// What the passes need to know of a machine and of a run's inputs.
PassContext context_for(const KernelLibrary& kernels, std::map<std::string, Type> inputs);

// The same for the device and the precision of `options`, which need not be at hand.
PassContext context_for(const CompileOptions& options, std::map<std::string, Type> inputs);

// Of a global program, or of the interface of some `saved` programs of ranks.
std::vector<Port> state_ports(const Module& global, const std::vector<Module>& saved = {});

// From the global program after `insert-reshard`; or from its interface, with the `saved` programs of the
// ranks that this process runs.
Executable compile(Module global, const Machine& machine, Verify verify = Verify::AtEnd,
                   const std::vector<Module>& saved = {});

}  // namespace pirogue
