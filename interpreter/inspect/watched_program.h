#pragma once

#include <optional>
#include <unordered_map>

#include "interpreter/compile/executable.h"

namespace pirogue {

// A program as a machine runs it, which after its outputs also gives the values on the way to them. It has
// the same shardings and the same fused ops: a value that they leave out is not watched.
class WatchedProgram {
 public:
  WatchedProgram(Module specialized, const Machine& machine);

  // After `insert-reshard`. Its values have the numbers that they had.
  const Module& module() const { return module_; }
  // The output that shows a value. For one in a loop or a branch it is a list, with an item for each time.
  std::optional<size_t> output_of(ValueId value) const;
  // A rank that holds the element at `flat`.
  int holder_of(ValueId value, int64_t flat) const;

 private:
  Module module_;
  std::unordered_map<ValueId, size_t> outputs_;
};

}  // namespace pirogue
