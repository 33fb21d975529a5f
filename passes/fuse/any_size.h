#pragma once

// Most of compiling an image model is work on its convolutions that no size of image changes. It is done here
// once, with the images' batch, height and width left open. The pipeline then has little left to do for a
// size.

#include <optional>

#include "passes/pass.h"

namespace pirogue {

// `canonical` with its convolutions laid out and fused, and their packed weights as its parameters. Nothing
// unless it has no mesh, convolves images of several sizes, and stays in f32 on a target that can do this.
std::optional<Module> fuse_for_any_size(const Module& canonical, PassContext context, const LoadValues& load);

// Specializes such a program. Nothing if the inputs break one of its
// assumptions, or are at fault: the canonical program then serves, or gives the error in the user's terms.
std::optional<Module> fit_to_inputs(const Module& any_size, const PassContext& context);

}  // namespace pirogue
