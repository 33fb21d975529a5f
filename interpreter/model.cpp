#include <sched.h>

#include "interpreter/loader.h"
#include "interpreter/model_impl.h"
#include "interpreter/pieces.h"
#include "interpreter/plugin.h"
#include "interpreter/saved_ranks.h"
#include "ir/api_call.h"
#include "ir/control_groups.h"
#include "ir/emitter.h"
#include "passes/fuse/any_size.h"
#include "passes/precision.h"

namespace pirogue {
namespace {

constexpr size_t kPlansKept = 32;
// Each rank is a thread; beyond this a process would run into the system's limits.
constexpr int kMostThreads = 4096;

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? std::min(CPU_COUNT(&cores), cpu_quota()) : 1;
}

// Kernels trust a tensor to be what its type says.
Type type_of_input(const Tensor& tensor) {
  if (is_moved_from(tensor)) fail("it has been moved from");
  for (const Tensor& item : tensor.items()) {
    const Type type = type_of_input(item);
    if (type.kind != ValueKind::Dense || type.dtype != tensor.dtype())
      fail("a list of {} cannot hold {}", to_string(tensor.dtype()), to_string(type));
  }
  return type_of(tensor);
}

}  // namespace

void shard_module(Module& module, Verify verify, Precision precision) {
  if (module.meshes.empty()) return;
  const PassContext context{.widens_partials = precision != Precision::F16 && precision != Precision::BF16};
  run_passes("complete-sharding", "insert-reshard", module, context, verify);
}

Machine machine_for(const CompileOptions& options) {
  if (options.threads < 0 || options.threads > kMostThreads)
    fail("the number of threads must be from 0 to {}, not {}", kMostThreads, options.threads);
  if (!(options.timeout_seconds >= 0))
    fail("the time-out must be 0 or more seconds, not {}", options.timeout_seconds);
  Machine machine = cpu_machine(options.reference_kernels ? reference_kernels() : tuned_cpu_kernels(),
                                options.threads > 0 ? options.threads : usable_cores());
  machine.timeout_seconds = options.timeout_seconds;
  // A CPU has no TF32, and f32 is always close enough to stand in for it.
  if (options.precision != Precision::TF32 || options.device != Device::Cpu)
    machine.precision = options.precision;
  if (options.device == Device::Cuda) {
    const auto make = reinterpret_cast<Backend* (*)(const CompileOptions&)>(
        plugin_symbol("libpirogue_cuda.so", "pirogue_make_cuda_backend", "running on CUDA"));
    machine.backend.reset(make(options));
  }
  return machine;
}

Model::Impl::Impl(Module module, Machine machine, std::vector<Module> saved)
    : module_(std::move(module)), machine_(std::move(machine)), saved_(std::move(saved)) {
  if (module_.rank_count() > kMostThreads && !machine_.job) {
    fail_at(module_.source, "a process can run {} ranks, and the program has {}", kMostThreads,
            module_.rank_count());
  }
  files_.add(module_);
  for (const Module& program : saved_) files_.add(program);
  if (saved_.empty()) {
    verify(module_);
    run_passes("translate-legacy", "canonicalize", module_, context_for(machine_.kernels, {}), Verify::Yes);
  }
  inputs_ = ops_named(module_, "data");
}

std::shared_ptr<Model::Impl> make_model(std::vector<Module> programs, Machine machine) {
  if (!programs[0].rank) return std::make_shared<Model::Impl>(std::move(programs[0]), std::move(machine));
  Module interface = interface_of(programs[0]);
  const std::string expected = saved_fingerprint(programs[0]);
  const std::vector<int> ranks = machine.ranks(interface.rank_count()).local();
  if (programs.size() != ranks.size()) {
    fail_at(interface.source, "this is the program of rank {} alone, and needs a job of {} processes",
            *programs[0].rank, interface.rank_count());
  }
  if (machine.precision == Precision::F16 || machine.precision == Precision::BF16)
    fail_at(interface.source, "the precision of a rank's saved program cannot be changed");
  for (size_t i = 0; i < programs.size(); ++i) {
    Module& program = programs[i];
    if (program.rank != ranks[i]) {
      fail_at(program.source, "rank {} cannot run it: it is {}", ranks[i],
              program.rank ? fmt::format("the program of rank {}", *program.rank) : "a global program");
    }
    if (saved_fingerprint(program) != expected) {
      fail_at(program.source, "it was saved from another program (fingerprint {}) than {} (fingerprint {})",
              saved_fingerprint(program), interface.source, expected);
    }
    check_against_interface(program, interface);
    std::erase_if(program.body.ops, [](const Op& op) { return op.name == "origin"; });
  }
  return std::make_shared<Model::Impl>(std::move(interface), std::move(machine), std::move(programs));
}

void Model::Impl::require_files_unchanged(const Inputs& inputs) const {
  files_.require_unchanged();
  for (const auto& [name, input] : inputs) {
    if (const auto* whole = std::get_if<Tensor>(&input)) require_file_unchanged(*whole);
  }
}

void Model::Impl::require_saved_types(const std::vector<Type>& types) const {
  for (size_t i = 0; i < types.size(); ++i) {
    const Type& saved = module_.type(inputs_[i]->results[0]);
    if (compatible(saved, types[i]) && types[i].lod.empty()) continue;
    fail_at(module_.source, "it was saved for the input '{}' as {}, and cannot take {}{}",
            inputs_[i]->attrs.string("name"), to_string(saved), to_string(types[i]),
            types[i].lod.empty() ? "" : " with sequence offsets");
  }
}

std::vector<Type> Model::Impl::types_of(const Inputs& inputs) const {
  std::string names;
  if (inputs.size() != inputs_.size()) {
    for (const Op* op : inputs_) names += (names.empty() ? "" : ", ") + op->attrs.string("name");
  }
  std::vector<Type> types;
  for (const Op* op : inputs_) {
    const std::string& name = op->attrs.string("name");
    const auto given = inputs.find(name);
    if (given == inputs.end()) fail_at(op->location, "the input '{}' is missing", name);
    const auto* whole = std::get_if<Tensor>(&given->second);
    types.push_back(whole != nullptr ? located(op->location, fmt::format("the input '{}'", name),
                                               [&] { return type_of_input(*whole); })
                                     : std::get<ShardedTensor>(given->second).pieces().type);
  }
  for (const auto& given : inputs) {
    const auto is_it = [&](const Op* op) { return op->attrs.string("name") == given.first; };
    if (inputs.size() == inputs_.size() || std::any_of(inputs_.begin(), inputs_.end(), is_it)) continue;
    fail_at(module_.source, "there is no input '{}'; the inputs are: {}", given.first,
            names.empty() ? "none" : names);
  }
  return types;
}

PassContext Model::Impl::context_with(const std::vector<Type>& types) const {
  std::map<std::string, Type> by_name;
  for (size_t i = 0; i < types.size(); ++i) by_name[inputs_[i]->attrs.string("name")] = types[i];
  return context_for(machine_.kernels, std::move(by_name));
}

Module Model::Impl::specialized(const std::vector<Type>& types, Verify verify) const {
  Module module = module_;
  run_passes("specialize", "fold-constants", module, context_with(types), verify);
  if (machine_.precision == Precision::F16 || machine_.precision == Precision::BF16) {
    convert_precision(module, machine_.precision == Precision::F16 ? DType::F16 : DType::BF16,
                      attention_caches(module_));
  }
  return module;
}

Module Model::Impl::global_program(const std::vector<Type>& types, Verify verify) {
  if (!saved_.empty()) {
    require_saved_types(types);
    return module_;
  }
  const bool is_first = plans_compiled() == 0;
  const bool packs_f32 = machine_.backend->target().panel_width > 0 && machine_.precision == Precision::F32;
  if (is_first && !any_size_ && packs_f32 && !machine_.job) {
    any_size_ = fuse_for_any_size(module_, context_for(machine_.kernels, {}),
                                  [&](const Module& module, const Values& values) {
                                    return load_values(module, values, machine_.kernels, machine_.threads);
                                  });
  }
  if (any_size_) {
    if (std::optional<Module> fitted = fit_to_inputs(*any_size_, context_with(types)))
      return std::move(*fitted);
  }
  Module global = specialized(types, verify);
  if (is_first) any_size_.reset();  // it may serve no size at all, and its weights would be held twice
  shard_module(global, verify, machine_.precision);
  return global;
}

std::shared_ptr<const Plan> Model::Impl::find_plan(const std::vector<Type>& types) {
  const std::lock_guard lock(plans_mutex_);
  const auto found = std::find_if(plans_.begin(), plans_.end(),
                                  [&](const auto& plan) { return plan->given_types == types; });
  if (found == plans_.end()) return nullptr;
  plans_.splice(plans_.begin(), plans_, found);
  return plans_.front();
}

std::shared_ptr<const Plan> Model::Impl::plan_for(const std::vector<Type>& types) {
  if (std::shared_ptr<const Plan> known = find_plan(types)) return known;
  const std::lock_guard compiling(compile_mutex_);
  if (std::shared_ptr<const Plan> known = find_plan(types)) return known;

  // Later plans are mostly the first with other sizes, and a caller is waiting for each.
  const Verify verify = plans_compiled() == 0 ? Verify::Yes : Verify::No;
  const auto plan =
      std::make_shared<Plan>(make_plan(global_program(types, verify), machine_, verify, saved_));
  plan->given_types = types;

  const std::lock_guard lock(plans_mutex_);
  ++plans_compiled_;
  plans_.push_front(plan);
  if (plans_.size() > kPlansKept) plans_.pop_back();
  return plan;
}

int64_t Model::Impl::plans_compiled() const {
  const std::lock_guard lock(plans_mutex_);
  return plans_compiled_;
}

Model::Model(const Program& program, CompileOptions options)
    : impl_(api_call([&] { return make_model({program.module()}, machine_for(options)); })) {}

int64_t Model::plans_compiled() const { return impl_ ? impl_->plans_compiled() : 0; }

}  // namespace pirogue
