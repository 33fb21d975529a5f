#pragma once

#include "kernels/kernel.h"

namespace pirogue {

// Runs `op` on a block of its outermost dim at a time, which its sharding rule says is sound. Declines an op
// that is small, or whose blocks are not unbroken stretches of its tensors.
std::optional<Kernel> bind_in_blocks(const KernelLibrary& kernels, const Signature& op, int threads);

}  // namespace pirogue
