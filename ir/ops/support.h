#pragma once

// Checks and pieces of rules that several families of ops share.

#include "ir/ops/declare.h"

namespace pirogue {

// The element types that an op takes.
enum class Domain : uint8_t {
  Float,
  Real,     // floats, integers and bool
  Integer,  // and bool
  Index,    // i32 and i64
  Any,
};

// Fails unless the operand is dense and its elements are in `domain`.
void require_domain(const Signature& op, int operand, Domain domain);
// Fails unless every operand that is present is dense.
void require_dense(const Signature& op);
// Fails, saying `what`, unless the operand can have that many elements.
void require_count(const Signature& op, int operand, int64_t count, std::string_view what);

// These fail unless the attribute is constant, at least `least` and fits 32 bits.
int64_t bounded_integer(const Signature& op, std::string_view name, int64_t least);
const Ints& bounded_ints(const Signature& op, std::string_view name, int64_t least);
// Two numbers, for the height and the width.
const Ints& bounded_pair(const Signature& op, std::string_view name, int64_t least);

// The attribute `name` as a dim of operand 0. A tensor of no dims counts as having one.
int axis_of(const Signature& op, std::string_view name = "axis");
// The dim of operand 0 that `data_format` puts the channels in: the last for "NHWC" and its like, or else 1.
int channel_dim_of(const Signature& op);
// Whether batch_norm takes the mean and variance that it is given, and not those of the batch.
bool uses_stored_statistics(const Signature& op);
// `dims` with kUnknown as kDynamic. Fails if one is negative.
Shape shape_from(const Ints& dims);
Ints dims_from(int first, int end);

// A double, since the products of a large model overflow an integer. A dynamic dim counts as 0.
double elements_of(const Shape& shape);
// Where `part`, as the box at `start`, lies in `whole`, if it is one unbroken stretch of it.
std::optional<int64_t> unbroken_offset(const Type& part, const Shape& start, const Type& whole);

// The type in which sums of `dtype` are kept: f32 for the 16-bit floats.
DType accumulator_of(DType dtype);
// `value` itself if it has that type.
ValueId cast_to(Emitter& emitter, ValueId value, DType dtype);
// `value` itself if it has that shape.
ValueId reshape_to(Emitter& emitter, ValueId value, const Shape& shape);

// Says that the op only copies elements of `operands`, so that partial values pass through it.
void mark_as_copying(Rule& rule, std::vector<int> operands);
// Says that the op multiplies each of `operands` by numbers of any size. Only partial sums of integers pass.
void mark_as_multiplying(Rule& rule, const Signature& op, const std::vector<int>& operands);
// The name that `reduction` goes by for `dtype`: the largest of some bools is their Or.
Reduction reduction_for(Reduction reduction, DType dtype);
// Says that the op combines the elements of `operands` by `reduction`, so that such partial values pass.
void mark_as_combining(Rule& rule, const Signature& op, Reduction reduction, std::vector<int> operands);

// An op that reads indices along one dim of operand 0 or of a table can work on a part of that dim. It then
// has these two attributes, and treats the indices that lie in other parts as none of its business.
std::vector<AttrDef> with_part_attrs(std::vector<AttrDef> attrs);
// Sets them for the part of `dim` that a rank holds of `operand`.
void localize_part(Rule& rule, const Signature& op, int operand, int dim);

}  // namespace pirogue
