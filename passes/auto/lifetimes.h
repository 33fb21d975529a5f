#pragma once

#include <unordered_map>
#include <vector>

#include "passes/auto/cost_model.h"

namespace pirogue {

// The steps of a run, from `first` through `last`. Each op is a step, those in regions too.
struct Span {
  int first = 0;
  int last = -1;
};

// When each value of a global program takes memory.
class Lifetimes {
 public:
  explicit Lifetimes(const CostModel& model);

  Span whole_run() const { return {0, steps_ - 1}; }
  int step_of(const Op& op) const { return steps_by_op_.at(&op); }
  // Empty for a view, for a state's update in place, and for a weight that only load-time ops read.
  Span of(ValueId value) const { return spans_[value]; }

 private:
  void visit(const Block& block, const CostModel& model);

  int steps_ = 0;
  std::unordered_map<const Op*, int> steps_by_op_;
  std::vector<Span> spans_;
};

// The bytes that are in use at each step.
class MemoryProfile {
 public:
  explicit MemoryProfile(Span run) : changes_(run.last + 2) {}

  void hold(double bytes, Span span);
  std::vector<double> by_step() const;
  double peak() const;

 private:
  std::vector<double> changes_;
};

}  // namespace pirogue
