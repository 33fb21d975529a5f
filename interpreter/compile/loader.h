#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "kernels/kernel.h"

namespace pirogue {

using LoadedTensor = std::shared_ptr<const Tensor>;

// Identifies a load-time value by how it is computed, so that ranks and executables that need it can share
// it.
using Recipe = std::pair<uint64_t, uint64_t>;
// A tensor stays as long as some executable holds it.
using LoadCache = std::map<Recipe, std::weak_ptr<const Tensor>>;

// Computes the values of a rank's program that depend only on parameters and constants: its shards of the
// weights, reshaped, folded and packed. What only leads to them is freed at once.
class Loader {
 public:
  Loader(const Module& module, const KernelLibrary& kernels, cpu::ThreadPool& pool, LoadCache& cache);

  LoadedTensor load(ValueId value);
  Recipe recipe(ValueId value) const { return sources_[value].recipe; }

 private:
  Recipe recipe_of(const Op& op, size_t result) const;
  Values missing_for(ValueId value, std::unordered_map<ValueId, LoadedTensor>& known);
  Tensor compute(const Op& op, size_t result, std::vector<Tensor> operands, bool is_kept);
  Tensor room_for(const Type& type);
  Tensor parameter(const Op& op) const;

  const Module& module_;
  const KernelLibrary& kernels_;
  cpu::ThreadPool& pool_;
  LoadCache& cache_;
  Tensor slab_;
  int64_t slab_used_ = 0;
  int64_t kept_bytes_ = 0;
  struct Source {
    const Op* op = nullptr;
    size_t result = 0;
    size_t position = 0;  // in the program
    Recipe recipe;
  };
  std::vector<Source> sources_;  // by value, of those that are computed at load
};

// Computes some of a program's load-time values, apart from any executable.
std::vector<Tensor> load_values(const Module& module, const Values& values, const KernelLibrary& kernels,
                                int threads);

}  // namespace pirogue
