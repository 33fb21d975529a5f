#pragma once

#include "ir/module.h"

namespace pirogue {

// Replaces each group of elementwise ops on floats, whose inner results nothing else reads, with one
// `elementwise_chain`.
void chain_elementwise_ops(Module& module);

}  // namespace pirogue
