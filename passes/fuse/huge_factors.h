#pragma once

#include <vector>

#include "passes/pass.h"

namespace pirogue {

// (a + b) * f is not a * f + b * f where f is infinite, or so large that a term overflows. So such a factor
// must be applied where the program has it. By result, this marks those of the ops of `roles` that multiply
// by one, and the batch norms that may. It reads the factors with `load`, if there is one and the weights are
// at hand.
std::vector<bool> find_huge_factors(const Module& module, std::initializer_list<FusesAs> roles,
                                    const LoadValues& load);

}  // namespace pirogue
