#include <cstdlib>

#include "interpreter/compile/model_impl.h"
#include "interpreter/compile/saved_ranks.h"
#include "interpreter/fingerprint.h"
#include "interpreter/pieces.h"
#include "interpreter/plugin.h"
#include "ir/support/api_call.h"
#include "ir/text.h"

namespace pirogue {
namespace {

std::optional<int> first_set(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (const char* text = std::getenv(variable)) return std::atoi(text);
  }
  return std::nullopt;
}

std::string describe_meshes(const Module& module) {
  std::string text;
  for (const MeshRef& mesh : module.meshes) {
    std::string axes;
    for (const Mesh::Axis& axis : mesh->axes())
      axes += fmt::format("{}{}={}", axes.empty() ? "" : ",", axis.name, axis.size);
    text += (text.empty() ? "" : " and ") + axes;
  }
  return text.empty() ? "no mesh" : text;
}

Claim hashed(std::string subject, const std::string& key, std::string_view what) {
  return {std::move(subject), key, fmt::format("{} (fingerprint {})", what, key)};
}

std::string text_without_shardings(Module module) {
  module.meshes.clear();
  for (Value& value : module.values) value.sharding.reset();
  return print_module(module);
}

std::vector<Claim> claims_about(const Module& module, const CompileOptions& options) {
  const std::string device = options.device == Device::Cuda ? "cuda" : "cpu";
  if (module.rank)
    return {hashed("program", saved_fingerprint(module), module.source), {"device", device, device}};
  return {
      hashed("program", fingerprint(text_without_shardings(module)), module.source),
      {"device", device, device},
      hashed("mesh or annotations", fingerprint(print_module(module)), describe_meshes(module)),
      hashed("weights", fingerprint_of_weights(module), fmt::format("{} of them", module.weights.size()))};
}

}  // namespace

Job join_job(const JobOptions& options) {
  if (!(options.timeout_seconds >= 0))
    fail("the time-out must be 0 or more seconds, not {}", options.timeout_seconds);
  std::shared_ptr<Job::Impl> job;
  reinterpret_cast<JoinJob*>(plugin_symbol("libpirogue_mpi.so", "pirogue_join_job", "running under MPI"))(
      options, job);
  return Job(std::move(job));
}

// Open MPI's own variables come first, then those of Hydra and PMI, Slurm, and any PMIx launcher.
std::optional<Job> launched_job(JobUser user, double timeout_seconds) {
  const char* alone = std::getenv("PIROGUE_NO_MPI");
  if (alone != nullptr && *alone != '\0' && std::string_view(alone) != "0") return std::nullopt;
  const std::optional<int> size = first_set({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"});
  const std::optional<int> rank = first_set({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"});
  if (!size && !rank) return std::nullopt;
  // A step of one task is how Slurm runs any command.
  if (size == 1 && first_set({"SLURM_STEP_ID"}) && !first_set({"OMPI_COMM_WORLD_SIZE"})) return std::nullopt;

  Job job = join_job({.timeout_seconds = timeout_seconds,
                      .launcher_rank = rank.value_or(first_set({"SLURM_PROCID"}).value_or(0)),
                      .user = user});
  if (size > job.size()) {
    fail(
        "the launcher started {} processes, but MPI joined {}; use the launcher of the MPI that Pirogue was "
        "built with, or srun --mpi=pmix",
        *size, job.size());
  }
  return job;
}

std::optional<Job> Job::launched(double timeout_seconds) {
  return api_call([&] { return launched_job(JobUser::Library, timeout_seconds); });
}

Job Job::of_communicator(int64_t fortran_handle, double timeout_seconds) {
  return api_call(
      [&] { return join_job({.communicator = fortran_handle, .timeout_seconds = timeout_seconds}); });
}

int Job::rank() const { return impl_->rank(); }
int Job::size() const { return impl_->size(); }

Model compile_for(const Job& job, const Module& module, CompileOptions options, Outputs outputs) {
  if (options.threads == 0) options.threads = job.impl()->own_cores();
  std::shared_ptr<Model::Impl> model;
  agree(*job.impl(), "comparing programs", [&] {
    if (module.rank_count() != job.size()) {
      fail_at(module.source,
              "the job has {} process{}, but the program has {} rank{} ({}); each process is one rank",
              job.size(), job.size() == 1 ? "" : "es", module.rank_count(),
              module.rank_count() == 1 ? "" : "s", describe_meshes(module));
    }
    Machine machine = machine_for(options);
    machine.job = job.impl();
    machine.outputs = outputs;
    job.impl()->set_timeout(options.timeout_seconds);
    model = make_model({module}, std::move(machine));
    return claims_about(module, options);
  });
  if (module.rank) require_same_weights(*job.impl(), module);
  return Model(std::move(model));
}

Model Job::compile(const Program& program, CompileOptions options) const {
  return api_call([&] { return compile_for(*this, program.module(), options, Outputs::Everywhere); });
}

ShardedTensor Job::sharded(const Tensor& local, const Shape& shape, const Mesh& mesh,
                           std::string_view dims) const {
  return api_call([&] {
    const Type type{local.dtype(), shape};
    const Sharding sharding = checked_sharding(mesh, dims, type);
    const std::optional<Box> box = box_of(shape, sharding, rank());
    if (box && type_of(local) != Type{type.dtype, shape_of(*box)}) {
      fail("rank {}'s piece of {} {} is {}, not {}", rank(), to_string(type), dims_string(sharding),
           to_string(Type{type.dtype, shape_of(*box)}), to_string(type_of(local)));
    }
    return ShardedTensor(std::make_shared<Pieces>(pieces_on_job(type, sharding, aligned(local), impl_)));
  });
}

void Job::abort(const std::exception& error) const {
  impl_->abort(as_error(error));
  std::abort();  // the compiler cannot know that an override does not return
}

}  // namespace pirogue
