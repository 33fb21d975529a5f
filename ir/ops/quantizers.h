#pragma once

// The ops that Paddle's quantisers leave in an exported model. Their scales are ranges, not steps, and their
// whole numbers are floats.

#include "ir/term.h"

namespace pirogue {

// 2^(bits - 1) - 1.
double largest_code(int64_t bits);
// With a dim of 1 for each of x's after `axis`. A negative one means that there is one scale.
Term scales_along(Term scales, int64_t axis, Term x);
// The largest magnitude of x, as a list: in each slice along `axis`, or in all of it if that is negative.
Term ranges_of(Term x, int64_t axis);
Term codes_of(Term x, Term range, double largest, int64_t round_type);

}  // namespace pirogue
