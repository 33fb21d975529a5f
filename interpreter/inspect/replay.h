#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>

#include "interpreter/inspect/rounding.h"
#include "interpreter/inspect/tolerances.h"
#include "interpreter/inspect/watched_program.h"
#include "pirogue/inspect.h"

namespace pirogue {

// Goes through a program op by op on the plain kernels, beside the values that a watched run had. Where the
// two part, it runs the op again on the watched run's operands. If that explains the value, it goes on with
// it.
class Replay {
 public:
  Replay(const Module& module, const WatchedProgram& watched, const Tolerances& tolerances,
         const CheckOptions& options, int threads);

  // Takes the inputs and the outputs of the watched program's next run. Does nothing after a fault.
  void follow(const Inputs& inputs, const std::vector<Tensor>& outputs);

  const std::optional<std::string>& fault() const { return fault_; }
  const Strings& notes() const { return notes_; }

 private:
  // A value in the two runs. The watched run's is computed when it is needed, if it was not watched.
  struct Pair {
    Tensor plain;
    std::optional<Tensor> seen;
  };

  void run_block(const Block& block);
  void run_op(const Op& op);
  void run_structural(const Op& op);
  void run_loop(const Op& op);
  Pair first_value(const Op& op) const;
  Pair known(ValueId value);
  void hand_over(std::span<const ValueId> from, const Values& to);
  bool is_true(ValueId condition);

  Computation computation_of(ValueId value) const;
  std::optional<Tensor> next_seen(ValueId value);
  void judge(const Op& op, ValueId value, const Tensor& seen);
  void add_note(const Op& op, ValueId value, const Difference& difference);
  std::string place_of(const Op& op) const;

  const Module& module_;
  const WatchedProgram& watched_;
  const Tolerances& tolerances_;
  const CheckOptions& options_;
  cpu::ThreadPool pool_;
  std::vector<const Op*> ops_;  // in program order
  std::vector<size_t> makers_;  // by value, an index into `ops_`

  std::vector<Pair> values_;
  std::map<std::string, Pair> states_;
  std::map<std::string, Pair> next_states_;
  int runs_ = 0;
  // Of the run at hand.
  const Inputs* inputs_ = nullptr;
  const std::vector<Tensor>* outputs_ = nullptr;
  size_t outputs_judged_ = 0;
  std::unordered_map<ValueId, size_t> times_seen_;  // of the values in regions
  Ints turns_;                                      // of the loops around the op at hand

  std::optional<std::string> fault_;
  Strings notes_;
  std::set<ValueId> noted_;
  std::array<int, 2> note_counts_{};  // of amplified roundings, and of flipped ties
};

}  // namespace pirogue
