#pragma once

#include "passes/pass.h"

namespace pirogue {

// Every op is checked as it is made, so verifying a whole program only guards against faults in the passes.
// It takes as long as they do.
enum class Verify : bool { No, Yes };

// Runs the pipeline from `first` through `last`, and verifies at most once, at the end.
void run_passes(std::string_view first, std::string_view last, Module& module, const PassContext& context,
                Verify verify);

}  // namespace pirogue
