#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/comm/communicator.h"
#include "interpreter/interruption.h"
#include "ir/target.h"
#include "kernels/cpu/machine_limits.h"
#include "kernels/cpu/thread_pool.h"
#include "passes/buffer_assignment.h"

namespace pirogue {

class ProcessGroup;

// A rank's program with its buffers assigned. A back end derives from it to add the bound kernels and the
// loaded weights. Immutable, and shared by sessions.
class BoundProgram {
 public:
  explicit BoundProgram(Module program, bool nests = false);  // as for assign_buffers
  BoundProgram(const BoundProgram&) = delete;                 // steps point into the module
  BoundProgram& operator=(const BoundProgram&) = delete;
  virtual ~BoundProgram() = default;

  // The host's memory that an executor sets aside to run it.
  virtual int64_t host_bytes() const { return 0; }
  // Those of its loaded values that no other program holds.
  virtual int64_t unshared_bytes() const = 0;

  // A state whose new value is not computed in its place, and has to be copied there at the end of a run.
  struct StateUpdate {
    ValueId state = kNoValue;
    ValueId value = kNoValue;
  };

  const Module module;
  const BufferAssignment memory;
  // In program order, as Storage::index counts them.
  Values inputs;
  Values outputs;
  Strings state_names;
  std::vector<StateUpdate> state_updates;
};

// Where the buffers that an executor's `run` is handed lie, in the program's order. Empty lists mean the
// host.
struct PortPlaces {
  enum class Place : uint8_t { Host, Gpu, Nowhere };  // nobody wants an output that is nowhere
  std::vector<Place> inputs;
  std::vector<Place> outputs;

  bool operator==(const PortPlaces&) const = default;
};

// Runs one rank, and owns its working memory and its states. All that it is handed and gives is on the host,
// unless `place_ports` says otherwise.
class Executor {
 public:
  virtual ~Executor() = default;

  // Makes `program` the current one. It must outlive its use, and its states must have been set.
  virtual void use(const BoundProgram& program) = 0;

  // The rank's part of a state. The executor may keep and change the tensor that it is given.
  // `use` follows before the next run.
  virtual void set_state(const std::string& name, Tensor local) = 0;
  virtual Tensor state(const std::string& name) = 0;

  // Readies it for a run. No rank of this process may be running.
  virtual void reset() = 0;
  // Reads the static `inputs` and fills the static `outputs`, which are in the program's order. Runs on the
  // rank's own thread. Throws PeerFailed when another rank has failed.
  virtual void run(const void* const* inputs, void* const* outputs) = 0;
  // Leaves the run after a failure, and releases the ranks that wait for this one.
  virtual void abandon() = 0;

  // Has the next runs note what they do on `timeline`, or with null no longer.
  virtual void record(Timeline* timeline) = 0;
  // The CUDA device that it runs on, if any.
  virtual std::optional<int> gpu() const { return std::nullopt; }
  // For the next runs of the current program, on an executor that has a GPU.
  virtual void place_ports(const PortPlaces& /*places*/) {}

  // An input or output that is not static.
  virtual Tensor& slot(ValueId value) = 0;
  // The rank's threads on the host.
  virtual cpu::ThreadPool& pool() = 0;
  // From other ranks, in the last run.
  virtual int64_t bytes_received() const = 0;
  // What it holds on its device for the current program: weights, states and working memory.
  virtual int64_t memory_bytes() const = 0;

  // Polled between the steps of a run, unless it is null.
  Interruption* interruption = nullptr;
};

// The ranks of a session, and which of them this process runs.
struct RankSet {
  int count = 1;
  int threads = 1;  // of this process
  double timeout_seconds = 0;
  // With it, this process is one rank; without, every rank is a thread of this process.
  std::shared_ptr<ProcessGroup> processes;

  // The ranks that this process runs, ascending.
  std::vector<int> local() const;
  int threads_of(int rank) const;
  // A link through host memory for each of `local()`.
  std::vector<std::unique_ptr<Communicator>> make_communicators() const;
};

// A kind of device. A model owns one, and with it the loaded weights that its executables share.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const Target& target() const = 0;
  // Binds the program of the rank `*program.rank`, which has been through `fuse`, and loads its weights.
  // Calls never overlap.
  virtual std::unique_ptr<const BoundProgram> bind(Module program, const RankSet& ranks,
                                                   cpu::ThreadPool& load_pool) = 0;
  // One for each of `ranks.local()`. Several threads may call this at once.
  virtual std::vector<std::unique_ptr<Executor>> make_executors(const RankSet& ranks) = 0;
  // Measures what the GPU of this process's first rank can do. Nothing, if the ranks run on the host.
  virtual std::optional<cpu::MachineLimits> measure_gpu_limits(const RankSet& /*ranks*/) {
    return std::nullopt;
  }
};

}  // namespace pirogue
