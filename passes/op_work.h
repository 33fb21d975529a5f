#pragma once

#include <vector>

#include "ir/sharding/rule.h"

namespace pirogue {

// What an op has to do, whichever kernel does it. A tensor whose shape is not known counts as empty.
struct OpWork {
  // Two for each multiply-add of a product, as the direct method takes them. Any other op has one for each
  // element of its largest tensor, or none if it only moves data.
  double flops = 0;
  // Read and written, each element once. A view has none, a look-up or a slice reads only what it gives, and
  // an update in place touches only what it changes.
  double bytes = 0;
};

// Of any op, a fused one or a rank's own included. Structural and communication ops have none.
OpWork op_work(const Signature& op);

// The share of a rank that holds `local`. `rule` is the op's.
OpWork op_work(const Signature& op, const Rule& rule, const LocalShapes& local);

// Whether its rule shows that the op sums products of its operands, as a matrix product and a convolution do.
bool is_bilinear(const Signature& op, const Rule& rule);

}  // namespace pirogue
