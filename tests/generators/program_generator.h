#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "ir/emitter.h"
#include "ir/op_def.h"
#include "tests/generators/random.h"

namespace pirogue::testing {

// A program with the right value of everything in it, computed op by op on whole tensors.
struct Case {
  Module module;
  std::map<ValueId, Tensor> values;
  uint64_t seed = 0;  // for the choices made when it is run
};

// Builds programs from the examples in the op declarations.
class ProgramGenerator {
 public:
  // With `in_f64`, that type stands for each f32 of the examples.
  explicit ProgramGenerator(uint64_t seed, bool in_f64 = false);

  // Adds the op, on earlier values where they fit and otherwise on new inputs. Adds nothing and returns false
  // if the op refuses those sizes, or if rounding in earlier ops could change its result visibly.
  bool add(const OpDef& def, const std::string& example);
  bool add_any();
  // Fetches what nothing reads, and annotates each value with a chance of one in `one_in`.
  Case finish(int one_in);

  // Why the last `add` refused.
  const std::string& refusal() const { return refusal_; }

 private:
  struct Operand;
  // A value, and two runs in which every float result is nudged by a rounding error, in opposite ways.
  using Versions = std::array<Tensor, 3>;

  ValueId operand_value(const Operand& operand, std::map<std::string, int64_t>& sizes);
  std::optional<std::vector<Versions>> compute(const Op& op);
  void nudge(Versions& versions);

  Random random_;
  uint64_t seed_;
  bool in_f64_;
  Module module_;
  Emitter emitter_;
  std::map<ValueId, Versions> values_;
  std::string refusal_;
};

}  // namespace pirogue::testing
