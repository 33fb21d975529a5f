#pragma once

#include "ir/sharding/rule.h"
#include "passes/schedule/def_use.h"

namespace pirogue {

// The size that most inputs have in dim 0, or of equally many the first. A single row is taken to be
// broadcast. 0 if there is none.
int64_t batch_size(const Module& module);

// Which ops of the top level run once for each micro-batch, and when. It follows the batch through the factor
// rules, as completion follows a mesh axis.
struct BatchDims {
  static constexpr int kWhole = -1;

  struct Split {
    int factor = kWhole;
    Rule rule;

    bool repeats() const { return factor != kWhole; }
    // Whether each micro-batch gives a term of the results.
    bool reduces() const { return repeats() && rule.factors[factor].kind == FactorKind::Reduced; }
    // The dim of a tensor that has the batch, or kWhole.
    int dim_of(const TensorFactors& dims) const;
  };

  // Under GPipe, the backward pass waits for the whole forward pass.
  BatchDims(const Module& module, const DefUse& uses, bool waits_for_forward_pass);

  int64_t rows = 0;           // of the batch; each dim that has it is a multiple
  Values inputs;              // that have it
  std::vector<Split> splits;  // by op
  std::vector<int> dims;      // by value, the dim along which it is made in parts
  // By op. One that needs all micro-batches of a value, as a batch norm does, is in a later phase than that
  // value's op. Each is as late as it can be. An op that does not repeat comes with the first micro-batch of
  // its phase, or if it is `is_final`, with the last of the last phase.
  std::vector<int> phases;
  std::vector<bool> is_final;
  int phase_count = 1;
};

}  // namespace pirogue
