#pragma once

#include "ir/module.h"

namespace pirogue {

// Whether the op sums products, which is the work that a lower precision speeds up.
bool is_product(const Op& op);

// The states that attention reads as its keys or values. Ask before `specialize`, which may drop a branch: a
// state must have one type in all of a model's plans.
Strings attention_caches(const Module& module);

// Converts a specialized program's f32 work to `half`, which is f16 or bf16: products, the states `caches`,
// and the ops after them that keep their operands' range. Inputs, outputs and loop-carried values keep their
// types.
void convert_precision(Module& module, DType half, const Strings& caches);

}  // namespace pirogue
