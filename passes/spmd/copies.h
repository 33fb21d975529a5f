#pragma once

#include <unordered_map>
#include <vector>

#include "passes/spmd/distribution_table.h"

namespace pirogue {

// Emits the moves that bring values into the distributions that their readers need, each move only once.
class Copies {
 public:
  Copies(Module& module, DistributionTable& table) : module_(module), table_(table) {}

  DistributionId distribution_of(ValueId value) { return table_.id_of({*module_.value(value).sharding}); }
  // Announces that some op will ask for this, so that smaller needs can be cut from it for free.
  void expect(ValueId value, DistributionId distribution);
  // What `obtain` would cost, counting on the moves announced so far.
  Cost expected_cost(ValueId value, DistributionId distribution);

  // `value` in `distribution`, after any moves that it appends to `block`.
  ValueId obtain(ValueId value, DistributionId distribution, Block& block, const Location& location);
  // Appends the moves that make `result`, which has its sharding, from `value`.
  void define(ValueId result, ValueId value, Block& block, const Location& location);

  // Copies made in a region are forgotten when it ends.
  size_t mark() const { return made_.size(); }
  void forget_since(size_t mark);

 private:
  struct Copy {
    DistributionId distribution;
    ValueId value;
  };

  struct Need {
    DistributionId distribution;
    int readers;
  };

  Copy nearest(ValueId value, DistributionId distribution, Block& block, const Location& location);
  Copy nearest_made(ValueId value, DistributionId distribution);
  bool is_worth_skipping(ValueId result, ValueId value);
  ValueId travel(ValueId value, Copy from, DistributionId to, ValueId result, Block& block,
                 const Location& location);

  Module& module_;
  DistributionTable& table_;
  std::unordered_map<ValueId, std::vector<Need>> expected_;  // each distribution once
  std::unordered_map<ValueId, std::vector<Copy>> copies_;
  std::unordered_map<ValueId, ValueId>
      stands_for_;  // a reduced value whose readers take from the partial one
  Values made_;     // the original of each copy, in order
};

// Ends the name of the value that an op gives before it is moved to the user's annotation.
inline constexpr std::string_view kAsProduced = ".produced";

}  // namespace pirogue
