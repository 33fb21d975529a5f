#pragma once

// Tests of ops, and ways to emit them, that the passes of this folder share.

#include <vector>

#include "ir/emitter.h"
#include "passes/load_time.h"
#include "passes/pass.h"

namespace pirogue {

// Whether the op has results, its attributes are all known, and every operand and result is static and not
// empty, but for the open sizes of an image. The passes leave any other op as it is.
bool is_plain(const Module& module, const Op& op, Sizes sizes = Sizes::Known);
// The same, and all of them are f32.
bool is_plain_f32(const Module& module, const Op& op);
// The same for the types that the target's fused ops take.
bool is_fusable(const Module& module, const Op& op, const Target& target, Sizes sizes);
bool is_fusable(DType dtype, const Target& target);

// Whether any value is of f16 or bf16.
bool holds_halves(const Module& module);

// Dim i of the result is dim `order[i]` of `value`. A static move of only unit dims is written as a reshape.
ValueId permuted(Emitter& emitter, ValueId value, const Ints& order);

// Emits `op` again on other operands, and returns its first result.
ValueId emit_like(Emitter& emitter, Op op, Values operands);

// Makes `value` fit to replace `old`: the same shape and the same sequence offsets.
ValueId as_replacement_of(Emitter& emitter, ValueId value, ValueId old);

}  // namespace pirogue
