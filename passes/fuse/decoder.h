#pragma once

// The steps of `fuse-layers` and `fuse` that turn a transformer's layers into the ops of ir/ops/decoder.cpp.
// They go by the arithmetic, so they serve any program.

#include "ir/module.h"
#include "ir/target.h"

namespace pirogue {

// Finds RMS norms and rotary positions among elementwise ops.
void fuse_norms_and_rotations(Module& module);
// Joins the two writes that fill an attention's cache, and the rotations before them.
void fuse_cache_writes(Module& module);
// Has attention read a 16-bit cache as it is, where the program widens it first.
void read_narrow_caches(Module& module);
// Joins the fused products of a few rows that share their input, with the norm before them and the gate
// after.
void join_products(Module& module, const Target& target);

}  // namespace pirogue
