#pragma once

// Most of planning an image model is work on its convolutions that no size of image changes. It is done here
// once, with the images' batch, height and width left open. The pipeline then has little left to do for a
// size.

#include <optional>

#include "passes/pass.h"

namespace pirogue {

// `canonical` with its convolutions laid out and fused, and their packed weights as its parameters. Nothing
// unless it is an imported program with no mesh, which takes images and convolves.
std::optional<Module> fuse_for_any_size(const Module& canonical, const PassContext& context,
                                        const LoadValues& load);

// Specializes such a program. Nothing if the inputs break one of its
// assumptions, or are at fault: the canonical program then serves, or gives the error in the user's terms.
std::optional<Module> fit_to_inputs(const Module& any_size, const PassContext& context);

}  // namespace pirogue
