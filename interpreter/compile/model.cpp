#include <fmt/ranges.h>
#include <sched.h>

#include "interpreter/compile/loader.h"
#include "interpreter/compile/model_impl.h"
#include "interpreter/compile/saved_ranks.h"
#include "interpreter/pieces.h"
#include "interpreter/plugin.h"
#include "ir/emitter.h"
#include "ir/support/api_call.h"
#include "ir/support/control_groups.h"
#include "passes/fuse/any_size.h"
#include "passes/pipeline.h"
namespace pirogue {
namespace {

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

// The first executable loads the weights that the later ones share, and is not charged for them.
int64_t bytes_to_keep(const Executable& executable, bool is_first) {
  // With its attributes, its values and its bound kernel; the mean over the published image models.
  constexpr int64_t kBytesOfOp = 2048;
  // Kernels also hold tables for an image's sides, which come to about a byte a pixel of each op's.
  constexpr int64_t kLongestSide = 1 << 14;
  int64_t bytes = 0;
  for (const Executable::Rank& rank : executable.ranks) {
    const Module& module = rank.program->module;
    walk(module.body, [&](const Op& op) {
      bytes += kBytesOfOp;
      if (op.results.empty()) return;
      for (const int64_t size : module.type(op.results[0]).shape)
        bytes += std::clamp<int64_t>(size, 0, kLongestSide);
    });
    if (!is_first) bytes += rank.program->unshared_bytes();
  }
  return bytes;
}

}  // namespace

Machine machine_for(const CompileOptions& options) {
  if (options.threads < 0 || options.threads > kMostThreads)
    fail("the number of threads must be from 0 to {}, not {}", kMostThreads, options.threads);
  if (!(options.timeout_seconds >= 0))
    fail("the time-out must be 0 or more seconds, not {}", options.timeout_seconds);
  if (options.cache_bytes < 0) fail("cache_bytes must be 0 or more, not {}", options.cache_bytes);
  Machine machine = cpu_machine(options.reference_kernels ? reference_kernels() : tuned_cpu_kernels(),
                                options.threads > 0 ? options.threads : usable_cores());
  machine.timeout_seconds = options.timeout_seconds;
  machine.cache_bytes = options.cache_bytes;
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
    run_passes(Stage::Import, Stage::Import, module_, machine_.context());
  }
  inputs_ = ops_of(module_, OpKind::Data);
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
  if (machine.context().half_type())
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
    std::erase_if(program.body.ops, [](const Op& op) { return op.is(OpKind::Origin); });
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
  Strings missing;
  for (const Op* op : inputs_) {
    if (!inputs.contains(op->attrs.string("name"))) missing.push_back("'" + op->attrs.string("name") + "'");
  }
  if (missing.size() > 1) fail_at(module_.source, "the inputs {} are missing", fmt::join(missing, ", "));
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
  return machine_.context(std::move(by_name));
}

Module Model::Impl::specialized(const std::vector<Type>& types, Verify verify) const {
  Module module = module_;
  run_passes(Stage::Specialize, Stage::Specialize, module, context_with(types), verify);
  return module;
}

Module Model::Impl::sharded(const std::vector<Type>& types, Verify verify) const {
  Module module = module_;
  run_passes(Stage::Specialize, Stage::Shard, module, context_with(types), verify);
  return module;
}

Module Model::Impl::global_program(const std::vector<Type>& types, Verify verify) {
  if (!saved_.empty()) {
    require_saved_types(types);
    return module_;
  }
  const bool is_first = plans_compiled() == 0;
  if (is_first && !any_size_ && !machine_.job) {
    any_size_ =
        fuse_for_any_size(module_, machine_.context(), [&](const Module& module, const Values& values) {
          return load_values(module, values, machine_.kernels, machine_.threads);
        });
  }
  if (any_size_) {
    if (std::optional<Module> fitted = fit_to_inputs(*any_size_, context_with(types)))
      return std::move(*fitted);
  }
  Module global = sharded(types, verify);
  if (is_first) any_size_.reset();  // it may serve no size at all, and its weights would be held twice

  return global;
}

std::shared_ptr<const Executable> Model::Impl::find_executable(const std::vector<Type>& types) {
  const std::lock_guard lock(executables_mutex_);
  const auto found = std::find_if(executables_.begin(), executables_.end(),
                                  [&](const auto& executable) { return executable->given_types == types; });
  if (found == executables_.end()) return nullptr;
  executables_.splice(executables_.begin(), executables_, found);
  return executables_.front();
}

std::shared_ptr<const Executable> Model::Impl::executable_for(const std::vector<Type>& types) {
  if (std::shared_ptr<const Executable> known = find_executable(types)) return known;
  const std::lock_guard compiling(compile_mutex_);
  if (std::shared_ptr<const Executable> known = find_executable(types)) return known;

  // Later executables are mostly the first with other sizes, and a caller is waiting for each.
  const Verify verify = plans_compiled() == 0 ? Verify::AtEnd : Verify::Never;
  const auto executable =
      std::make_shared<Executable>(compile(global_program(types, verify), machine_, verify, saved_));
  executable->given_types = types;
  executable->kept_bytes = bytes_to_keep(*executable, plans_compiled() == 0);

  const std::lock_guard lock(executables_mutex_);
  ++executables_compiled_;
  executables_.push_front(executable);
  for (kept_bytes_ += executable->kept_bytes; kept_bytes_ > machine_.cache_bytes && executables_.size() > 1;
       executables_.pop_back())
    kept_bytes_ -= executables_.back()->kept_bytes;
  return executable;
}

int64_t Model::Impl::plans_compiled() const {
  const std::lock_guard lock(executables_mutex_);
  return executables_compiled_;
}

Model::Model(const Program& program, CompileOptions options)
    : impl_(api_call([&] { return make_model({program.module()}, machine_for(options)); })) {}

Model Model::of_ranks(const std::vector<Program>& programs, CompileOptions options) {
  return Model(api_call([&] {
    if (programs.empty()) fail("there are no programs to run");
    std::vector<Module> modules;
    for (const Program& program : programs) {
      if (!modules.emplace_back(program.module()).rank)
        fail_at(modules.back().source, "it is a global program, and not that of a rank");
    }
    return make_model(std::move(modules), machine_for(options));
  }));
}

int64_t Model::plans_compiled() const { return impl_ ? impl_->plans_compiled() : 0; }

}  // namespace pirogue
