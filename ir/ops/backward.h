#pragma once

#include "ir/ops/sliding.h"
#include "ir/term.h"

namespace pirogue {

// Of the convolution whose filter's gradient a conv2d_filter_grad gives.
ConvGeometry filter_grad_geometry(const Signature& op);

// `table` plus the `sum_rows` of `ids` and `rows`, in its place. `part` may say which part of the table it
// is.
Term add_rows(Term table, Term ids, Term rows, const Attrs& part = {});

}  // namespace pirogue
