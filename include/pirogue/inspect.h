#pragma once

// Looking into a program and its runs, as pir-run and pir-opt do.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pirogue/model.h"

namespace pirogue {

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;  // of selected rows, that of the dense tensor
  Lod lod;
};

// By name. An input with no entry keeps its declared type.
using InputTypes = std::map<std::string, TensorType>;
InputTypes input_types(const Inputs& inputs);

// In fetch order. A dim is kDynamic if it depends on data, or on a size that is not given.
std::vector<TensorType> output_types(const Program& program, const InputTypes& inputs = {});

// What `pir-run --info` prints.
struct ProgramInfo {
  using NamedTypes = std::vector<std::pair<std::string, TensorType>>;

  NamedTypes inputs;
  NamedTypes outputs;
  NamedTypes parameters;
  int64_t parameter_bytes = 0;
  std::map<std::string, int64_t> op_counts;
  std::vector<Mesh> meshes;
  int ranks = 1;
};
// The types are as declared, or with `inputs` as they follow from those. With none, it also serves a legacy
// model that has ops which Pirogue lacks.
ProgramInfo describe(const Program& program, const InputTypes& inputs = {});
std::string to_string(const ProgramInfo& info);

// A program with the shardings and the moves that a Model gives it for these inputs, in the precision of
// `options`. It needs no weights and no device.
class ShardedProgram {
 public:
  explicit ShardedProgram(const Program& program, const InputTypes& inputs = {},
                          const CompileOptions& options = {});

  // By rank, what it receives in a run. A move in a branch or a loop counts once.
  std::vector<int64_t> bytes_received() const;

  // As pir-opt's `--report text`, `--report json --explain`, `--report html` and `--explain`.
  std::string report_text() const;
  std::string report_json() const;
  std::string report_html() const;
  std::string explanation() const;

  // What one rank runs, with only its shards of the weights. Save it as .pirb, and give it to `Job::compile`,
  // or with those of the other ranks to `Model::of_ranks`.
  Program rank_program(int rank) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

struct CheckOptions {
  std::optional<double> tolerance;  // with none, it follows the element type
  // The outputs are those of a session's run number `steps`, from this seed.
  uint64_t seed = 0;
  int steps = 1;
  // The inputs of each step, from 0 on, if they differ. They have the types of the given ones.
  std::function<Inputs(int step)> inputs_of_step;
  // By name, the states that the session was given before its first run, and any that it had after its last.
  // The change in those is compared too, which covers a training step's gradients.
  std::map<std::string, Tensor> first_states;
  std::map<std::string, Tensor> last_states;
};

struct CheckResult {
  bool passed = true;
  double max_abs_error = 0;
  std::string message;  // on a fault: the op, with its location, rank and index
  // Where rounding was amplified or a tie flipped, if the outputs differ and no op is at fault.
  std::vector<std::string> notes;
};

// Compares `outputs`, which `model` gave on `inputs`, with those of one rank on the plain kernels. If they
// differ, it looks for an op that is wrong on its own operands. In a job, one process may call it alone.
CheckResult check_against_one_device(const Model& model, const Inputs& inputs,
                                     const std::vector<Tensor>& outputs, const CheckOptions& options = {});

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
  // What one thread, or one GPU, does in a second.
  struct Limits {
    double flops = 0;
    double bytes = 0;
    double cached_bytes = 0;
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
    std::string kind;
    std::string value;  // its first result's name and type
    std::string type;
    std::string location;
    Cost cost;
  };

  int runs = 0;
  double run_ms = 0;
  bool on_gpus = false;
  Limits thread_limits;
  std::vector<Rank> ranks;
  std::vector<Kind> kinds;  // summed over the ranks; the slowest first
  std::vector<Op> ops;      // rank by rank, in the order in which they ran
};

// As `pir-run --profile` prints it.
std::string to_string(const Profile& profile);

// When each op of each rank ran, in some runs. In a job, every process makes it, and calls `profile`.
class Recording {
 public:
  // Warms the session up, and then records. These runs change its states as any other does.
  Recording(Session& session, const Inputs& inputs, int runs = 5);

  // Also measures the machine's limits.
  Profile profile() const;
  // In the Trace Event Format, which Perfetto opens, piece by piece. It gives false if it has left out the
  // end of a rank's track, which holds about a million spans.
  bool write_trace(const std::function<void(std::string_view)>& write) const;

  // For the library's own use.
  struct Impl;
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

}  // namespace pirogue
