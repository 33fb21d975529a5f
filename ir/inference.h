#pragma once

// The parts of op_def.h's checks, for those who make them on every op and cannot afford the copies.

#include "ir/op_def.h"

namespace pirogue {

// Fails unless a value can have this type.
void check_type(const Type& type);

// Whether `coerce` would leave `value` as it is.
bool is_coerced(const AttrDef& attr, const Attribute& value);

// Gives `signature` the declaration and the operands' types of `op`, in the memory that it has. Its
// attributes are the op's already; those that operands give at run time are added.
void describe_operands(const Module& module, const Op& op, Signature& signature);

}  // namespace pirogue
