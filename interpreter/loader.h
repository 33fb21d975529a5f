#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "kernels/kernel.h"

namespace pirogue {

using LoadedTensor = std::shared_ptr<const Tensor>;

// Identifies a load-time value by how it is computed, so that ranks and plans that need it can share it.
using Recipe = std::pair<uint64_t, uint64_t>;
// A tensor stays as long as some plan holds it.
using LoadCache = std::map<Recipe, std::weak_ptr<const Tensor>>;

// Computes the values of a rank's program that depend only on parameters and constants: its shards of the
// weights, reshaped, folded and packed. What only leads to them is freed at once.
class Loader {
 public:
  Loader(const Module& module, const KernelLibrary& kernels, cpu::ThreadPool& pool, LoadCache& cache);

  LoadedTensor load(ValueId value);

 private:
  Recipe recipe_of(ValueId value);
  LoadedTensor find_or_compute(ValueId value);
  Tensor compute(const Op& op, size_t result);
  Tensor parameter(const Op& op) const;

  const Module& module_;
  const KernelLibrary& kernels_;
  cpu::ThreadPool& pool_;
  LoadCache& cache_;
  std::vector<const Op*> producers_;  // by value
  std::map<ValueId, Recipe> recipes_;
  std::vector<LoadedTensor> intermediates_;  // of the current `load`
};

}  // namespace pirogue
