#pragma once

// What the binders of every back end read from an op whose types are static.

#include "ir/op_def.h"
#include "kernels/common/axis_view.h"

namespace pirogue {

// Whether the first `count` operands, where present, have result 0's element type.
bool has_one_dtype(const Signature& op, int count);

// Whether every operand of an add_n is dense, and has the result's shape.
bool adds_whole_tensors(const Signature& op);

// Whether a reduction casts nothing first. One that does is left to its expansion.
bool reduces_without_cast(const Signature& op);
// What a reduction divides its totals of `terms` elements by: 1, but for a mean.
int64_t total_divisor(const Signature& op, int64_t terms);

// The lines that layer_norm normalises.
AxisView normalized_rows(const Signature& op);

// The lines that argmax or argmin searches.
AxisView searched_lines(const Signature& op);
// Of argsort or topk.
bool sorts_descending(const Signature& op);

// In row 0, the first column that tril clears or that triu keeps.
int64_t triangle_edge(const Signature& op);

double attention_scale(const Signature& op);
// Whether an `attention` or a `write_slice` has one position at most, in a whole dim. The others are
// expanded.
bool has_one_position(const Signature& op);

// Where the `held` indices of a rank's part lie in an indexed dim.
struct IndexedPart {
  int64_t offset;
  int64_t global_size;
};
// From the attributes `part_offset` and `global_size`. Fails if the part does not fit.
IndexedPart indexed_part(const Signature& op, int64_t held);

// The indices that shard_index keeps, of which the last may lie beyond `index_num`.
struct KeptIndices {
  int64_t first;
  int64_t count;
};
KeptIndices kept_indices(const Signature& op);

// The result of full_int_array.
Tensor int_array_of(const Signature& op);

}  // namespace pirogue
