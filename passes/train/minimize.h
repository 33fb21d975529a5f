#pragma once

#include "ir/module.h"
#include "pirogue/train.h"

namespace pirogue {

// Adds the gradients of the output `loss` and the optimiser's steps to a global program with no `legacy.*`
// op.
void add_training_step(Module& module, std::string_view loss, const TrainOptions& options);

}  // namespace pirogue
