#pragma once

#include <cstdint>
#include <vector>

#include "ir/module.h"

namespace pirogue {

// Where a value of a rank's program lies during a run.
struct Storage {
  enum class Kind : uint8_t {
    Unused,
    Arena,    // at `offset`
    Loaded,   // the value `index` is computed once, at load, from parameters and constants
    Input,    // the caller's buffer for the `data` op number `index`, which is only read
    Output,   // the buffer for the `fetch` op number `index`
    State,    // the session's buffer for the `state` op number `index`
    Dynamic,  // sized and allocated as the run goes
  };
  Kind kind = Kind::Unused;
  int index = 0;
  int64_t offset = 0;  // bytes

  bool operator==(const Storage&) const = default;
};

struct BufferAssignment {
  std::vector<Storage> values;
  // By value: its op does nothing in a run, since the value is a view or is computed at load.
  std::vector<bool> is_free;
  int64_t arena_bytes = 0;

  // Whether a loop's body leaves a carried value where the next turn takes it, so that no turn copies it.
  bool is_carried_in_place(const Block& body, size_t index) const {
    const Storage& taken = values[body.arguments[index]];
    return taken.kind != Storage::Kind::Dynamic && taken == values[body.ops.back().operands[index + 1]];
  }

  // A parameter that is not static is loaded too, into dynamic storage.
  bool is_loaded(ValueId id) const {
    return is_free[id] &&
           (values[id].kind == Storage::Kind::Loaded || values[id].kind == Storage::Kind::Dynamic);
  }
};

// Gives each value its place. Values whose lives do not overlap share memory, views share their operand's,
// and an op that can works in place when its operand dies there. With `nests`, an operand that a concat or a
// halo exchange would copy to one stretch of its result is made there, and its copy is onto itself.
BufferAssignment assign_buffers(const Module& module, bool nests = false);

}  // namespace pirogue
