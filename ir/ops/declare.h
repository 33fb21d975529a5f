#pragma once

// What the files that declare ops have in common. Each defines one `declare_*_ops`, listed in registry.cpp.

#include <initializer_list>
#include <vector>

#include "ir/emitter.h"
#include "ir/op_def.h"
#include "ir/sharding/rule.h"

namespace pirogue {

using OpDefs = std::vector<OpDef>;
using Types = std::vector<Type>;

// `axis` counted from the front. Fails unless it is in [-rank, rank).
int wrap_axis(int64_t axis, int rank);
// The shape that both broadcast to, aligned at their last dims. Fails if there is none.
Shape broadcast_shapes(const Shape& a, const Shape& b);
// The dim that both must be. Fails, saying `what`, if they differ.
int64_t merge_dims(int64_t a, int64_t b, std::string_view what);

// These fail with a message that names the operand.
void require_rank(const Signature& op, int operand, int rank);
void require_dtype(const Signature& op, int operand, std::initializer_list<DType> allowed);
void require_float(const Signature& op, int operand);
void require_same_dtype(const Signature& op, int first, int second);

}  // namespace pirogue
