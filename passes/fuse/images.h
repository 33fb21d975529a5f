#pragma once

#include <vector>

#include "ir/module.h"

namespace pirogue {

// Whether the op is a convolution, forward or transposed, with its channels first.
bool is_channels_first_convolution(const Op& op);

// By value, whether it is made by such a convolution, or by ops that keep the dims of one that is. All ranks
// must lay an exchange out alike, so `partition` asks this of the global program and notes the answer.
std::vector<bool> find_images(const Module& module);

}  // namespace pirogue
