#pragma once

// What the passes of this folder ask about ops and values.

#include <vector>

#include "ir/emitter.h"
#include "ir/target.h"

namespace pirogue {

// With `Open`, the passes work for every size of image at once, and only on convolutions and the ops between
// them. See any_size.h.
enum class Sizes : uint8_t { Known, Open };

bool is_one_of(const Op& op, std::initializer_list<std::string_view> names);

// Whether the op has results, its attributes are all known, and every operand and result is static and not
// empty, but for the open sizes of an image. The passes leave any other op as it is.
bool is_plain(const Module& module, const Op& op, Sizes sizes = Sizes::Known);
// The same, and all of them are f32.
bool is_plain_f32(const Module& module, const Op& op);
// The same for the types that the target's fused ops take: unpacked weights may also be 16-bit floats.
bool is_fusable(const Module& module, const Op& op, const Target& target, Sizes sizes);
bool is_fusable(DType dtype, const Target& target);

// By value, whether it follows from parameters and constants alone, and so is computed once, at load.
std::vector<bool> find_load_time_values(const Module& module);

// Dim i of the result is dim `order[i]` of `value`. A static move of only unit dims is written as a reshape.
ValueId permuted(Emitter& emitter, ValueId value, const Ints& order);

// Emits `op` again on other operands, and returns its first result.
ValueId emit_like(Emitter& emitter, Op op, Values operands);

// Makes `value` fit to replace `old`: the same shape and the same sequence offsets.
ValueId standing_for(Emitter& emitter, ValueId value, ValueId old);

}  // namespace pirogue
