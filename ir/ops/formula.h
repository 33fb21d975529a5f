#pragma once

// For declaring the ops that are a formula over others.

#include "ir/ops/support.h"
#include "ir/term.h"

namespace pirogue {

// An OpDef's `expand`, from a function of the operands that gives one Term or several. One that is left out
// is none.
template <auto kFormula>
Values by_formula(Emitter& emitter, const Signature& op, const Values& operands) {
  Terms given = terms_of(emitter, operands);
  given.resize(std::max(given.size(), op.def->operands.size()));
  return ids_of({kFormula(given, op)});
}

// The same, with 16-bit floats computed in f32.
template <auto kFormula>
Values by_wide_formula(Emitter& emitter, const Signature& op, const Values& operands) {
  Values wide = operands;
  for (ValueId& id : wide) id = id == kNoValue ? id : Term(emitter, id).widened().id();
  Values results = by_formula<kFormula>(emitter, op, wide);
  for (size_t i = 0; i < results.size(); ++i) results[i] = cast_to(emitter, results[i], op.results[i].dtype);
  return results;
}

// Fails unless the operands that are there, of the first `count`, are floats of one type.
void require_like_floats(const Signature& op, int count = std::numeric_limits<int>::max());
// For such operands: the type of the first, what all broadcast to, or a scalar.
Types like_first_float(const Signature& op);
Types broadcast_floats(const Signature& op);
Types float_scalar(const Signature& op);

// `a * b + c`, or kDynamic if a or b is. Fails if it is too large for a size.
int64_t scaled_dim(int64_t a, int64_t b, int64_t c = 0);
Shape without_dim(Shape shape, int dim);

// An i64 of no dims, and a list of them.
Term an_integer(Term any, int64_t value);
Term integer_list(Term any, const Ints& values);
// All the results of an op whose first operand is x.
Terms results_of(std::string_view name, Term x, Attrs attrs = {});
// Fails the run with `message` unless the condition holds everywhere.
void assert_all(Term condition, const char* message);

// A list of i64 for `gather`: first + i * outer_step + j * inner_step, for each i and, within that, each j.
Term index_grid(Term any, int64_t first, int64_t outer, int64_t outer_step, int64_t inner,
                int64_t inner_step);
// With so many zeros, or `value`s, before and after it along `dim`.
Term padded(Term x, int dim, int64_t before, int64_t after, double value = 0);
// Sums the slices of x along `dim` into `size`, each at its place.
Term summed_at(Term x, int dim, Term places, int64_t size);
// An index outside [0, size) fails the run, where most ops count a negative one from the end.
Term checked_within(Term indices, int64_t size);
// With the dim `from` moved to be the dim `to`.
Term with_dim_moved(Term x, int from, int to);

}  // namespace pirogue
