#pragma once

// Ops whose result takes, along each dim, a list of the operand's indices: slices, flips, rolls and the like.

#include <vector>

#include "ir/sharding/rule.h"

namespace pirogue {

// For each dim of operand 0, the indices that the result takes, in order. Unlike in a rule's window, a step
// may be zero.
using Selection = std::vector<Window>;

Selection select_all(const Shape& shape);
// The places `range` of a list of indices, with no zero step.
Window part_of(const Window& indices, Range range);
// `count` indices from `first`, which wrap round at `size`.
Window cyclic_indices(int64_t first, int64_t count, int64_t size);
// Dims taken whole are parallel. The others are windowed, so that a rank is left with a copy.
Rule selection_rule(const Signature& op, const Selection& selection);
// For indices that come at run time: the dims `worked_on` of operand 0 are whole, and the others parallel,
// factor i being dim i. The result lacks the dims `dropped`.
Rule rule_apart_from(const Signature& op, const std::vector<int>& worked_on,
                     const std::vector<int>& dropped = {});

// What Python's [start:end:step] takes from `size` items.
Run python_slice(int64_t start, int64_t end, int64_t step, int64_t size);
// Wraps each axis, and fails if one comes twice.
std::vector<int> distinct_axes(const Ints& axes, int rank);
// Fails unless the list attribute `name` has `length` items, or comes at run time.
void require_length(const Signature& op, std::string_view name, size_t length);

// The runs, one a dim, that `slice`, `strided_slice` or `set_value` takes. `steps` names the attribute that
// holds them, if any; a dim that is listed in `dropped` must be left with one item. A count that is not known
// yet is kDynamic.
std::vector<Run> sliced_runs(const Signature& op, std::string_view steps, const Ints& dropped);

// These need static types.
Selection slice_selection(const Signature& op);  // of `strided_slice` too
Selection flip_selection(const Signature& op);
// With no axis, of x as one dim.
Selection roll_selection(const Signature& op);
// Of `pad3d`, in any mode but "constant".
Selection pad_selection(const Signature& op);

// What `pad` or `pad3d` adds to each dim.
struct Margin {
  int64_t before = 0;
  int64_t after = 0;
};
std::vector<Margin> pad_margins(const Signature& op);

// Where `set_value_with_tensor` writes.
struct Assignment {
  std::vector<Run> runs;       // by dim of x
  std::vector<int> value_dim;  // by dim of x: the dim of the values that goes there, or -1 if they broadcast
};
Assignment assignment_of(const Signature& op);

}  // namespace pirogue
