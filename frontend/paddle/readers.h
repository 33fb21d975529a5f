#pragma once

// The parts of read_paddle_model.

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/emitter.h"
#include "ir/support/limits.h"

namespace pirogue {

// `source` names the file in locations.
Module read_legacy_program(std::string_view bytes, const std::string& source);
Module read_pir_program(std::string_view text, const std::string& source);

// An output of a model. Paddle orders them by their `col` attribute, and lets names repeat.
struct Fetch {
  int64_t column = 0;
  std::string name;
  ValueId value = kNoValue;
  Location location;
};
void emit_fetches(Emitter& emitter, std::vector<Fetch> fetches);

// Makes each run start from what the run before left in the persistable variables. `last_values` has, for the
// result of each `parameter` op, that variable's value at the program's end.
void keep_between_runs(Module& module, std::map<ValueId, ValueId> last_values);

}  // namespace pirogue
