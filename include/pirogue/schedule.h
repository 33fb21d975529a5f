#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace pirogue {

// How a run spends memory and time. None of it changes the result; docs/scaling.md says what each part saves
// and costs.
struct Schedule {
  enum class Order : uint8_t { OneForwardOneBackward, GPipe };

  // Splits dim 0 of the inputs in time, into this many parts at most.
  int micro_batches = 1;
  Order order = Order::OneForwardOneBackward;
  // Over the axes that split the batch, 1 splits the optimiser's moments, 2 also the gradients, and 3 also
  // the parameters.
  int zero = 0;
  // Globs for the values that the backward pass makes again, so that they need not be kept.
  std::vector<std::string> recompute;

  bool operator==(const Schedule&) const = default;
};

}  // namespace pirogue
