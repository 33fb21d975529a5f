#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "interpreter/compile/executable.h"
#include "ir/support/file_watch.h"
#include "pirogue/model.h"

namespace pirogue {

class Model::Impl {
 public:
  // With `saved`, the programs of the ranks that this process runs, `module` is only their interface.
  Impl(Module module, Machine machine, std::vector<Module> saved = {});

  const Module& module() const { return module_; }
  const Machine& machine() const { return machine_; }
  std::vector<Port> states() const { return state_ports(module_, saved_); }
  bool is_of_saved_ranks() const { return !saved_.empty(); }
  // Fails if a mapped file that holds weights, or one of these inputs, has changed.
  void require_files_unchanged(const Inputs& inputs) const;

  // The types of the inputs, in the program's order. Fails on an input that is missing or unknown.
  std::vector<Type> types_of(const Inputs& inputs) const;
  // The global program for those types, at the end of the stages Specialize and Shard.
  Module specialized(const std::vector<Type>& types, Verify verify = Verify::AtEnd) const;
  Module sharded(const std::vector<Type>& types, Verify verify = Verify::AtEnd) const;
  std::shared_ptr<const Executable> executable_for(const std::vector<Type>& types);
  int64_t plans_compiled() const;

 private:
  Module module_;  // translated and canonical
  Machine machine_;
  std::vector<Module> saved_;
  std::vector<const Op*> inputs_;
  FileWatch files_;

  mutable std::mutex executables_mutex_;
  std::list<std::shared_ptr<const Executable>> executables_;  // the most recently used first
  int64_t executables_compiled_ = 0;
  int64_t kept_bytes_ = 0;
  std::mutex compile_mutex_;  // held for long, so apart from the one that look-ups take

  std::optional<Module> any_size_;  // see passes/fuse/any_size.h; under `compile_mutex_`

  PassContext context_with(const std::vector<Type>& types) const;
  Module global_program(const std::vector<Type>& types, Verify verify);
  std::shared_ptr<const Executable> find_executable(const std::vector<Type>& types);
  void require_saved_types(const std::vector<Type>& types) const;
};

// Those of the ranks that this process runs, in their order.
std::vector<Executor*> executors_of(Session& session);
std::shared_ptr<const Model::Impl> model_of(Session& session);

// Of a global program alone, or of the saved programs of the ranks that this process runs, in order.
std::shared_ptr<Model::Impl> make_model(std::vector<Module> programs, Machine machine);
// As Job::compile.
Model compile_for(const Job& job, const Module& module, CompileOptions options, Outputs outputs);

// Loads the back end that `options` name.
Machine machine_for(const CompileOptions& options);

}  // namespace pirogue
