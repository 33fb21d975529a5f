#pragma once

#include <map>

#include "passes/schedule/def_use.h"

namespace pirogue {

// Rebuilds the top level of a program in which some values are dropped, and made again where they are next
// read. Activations and gathered weights differ only in when they are dropped.
class Remaker {
 public:
  Remaker(Module& module, const DefUse& uses);

  // What is read after this is a new copy.
  void drop(ValueId value);
  // Appends the op at `place`, after those that make its dropped operands again.
  void append(size_t place);
  // Appends it with the operands that it has.
  void append_as_it_is(size_t place) { ops_.push_back(module_.body.ops[place]); }
  // Gives the program its new ops.
  void finish();

 private:
  void remake(const Op& reader);

  Module& module_;
  const DefUse& uses_;
  std::vector<Op> ops_;
  std::map<ValueId, ValueId> first_copies_;
  Values current_;  // by value: itself, its latest copy, or kNoValue
};

}  // namespace pirogue
