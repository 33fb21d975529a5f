#pragma once

#include <map>
#include <optional>

#include "interpreter/compile/executable.h"
#include "interpreter/pieces.h"

namespace pirogue {

// The states of the ranks that this process runs: where each lies, and what those that lie nowhere yet start
// from.
class States {
 public:
  States(std::vector<int> ranks, std::vector<Executor*> executors, std::shared_ptr<Job::Impl> job)
      : ranks_(std::move(ranks)), executors_(std::move(executors)), job_(std::move(job)) {}

  // Starts a state, or moves it to where the next executable wants it.
  void place(const Port& port);

  void reset();
  void set_seed(uint64_t seed);
  uint64_t seed() const { return seed_; }
  // It is read when it is placed. It has as many elements as the state, if there is one of that name.
  void set(const std::string& name, Tensor global);

  // `declared`, and after them the random key and whatever else has been set.
  std::vector<Port> with_extras(std::vector<Port> declared) const;
  // In the port's type, and not partial. The pieces may be the ranks' own memory. The processes of a job all
  // call it.
  Pieces pieces(const Port& port) const;
  // A copy, under the outer shape.
  Tensor global(const Port& port) const;

 private:
  Pieces held(const Port& placed) const;
  std::optional<Tensor> first_value(const Port& port) const;

  std::vector<int> ranks_;
  std::vector<Executor*> executors_;
  std::shared_ptr<Job::Impl> job_;
  uint64_t seed_ = 0;
  std::map<std::string, Port> placed_;
  std::map<std::string, Tensor> given_;  // and not yet placed
};

// Whether a session keeps a tensor of that name though the program has no such state.
bool is_extra_state(std::string_view name);

}  // namespace pirogue
