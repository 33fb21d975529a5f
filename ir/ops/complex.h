#pragma once

#include "ir/term.h"

namespace pirogue {

// f32 for c64 and f64 for c128, and the reverse. Any other type stays as it is, or becomes c64.
DType real_type_of(DType dtype);
DType complex_type_of(DType dtype);
// The absolute values of complex numbers.
Term modulus_of(Term x);

}  // namespace pirogue
