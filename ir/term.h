#pragma once

#include <vector>

#include "ir/emitter.h"

namespace pirogue {

class Term;
using Terms = std::vector<Term>;

// A value with the emitter that made it, so that a formula reads as one. The default one stands for none.
class Term {
 public:
  Term() = default;
  Term(Emitter& emitter, ValueId id) : emitter_(&emitter), id_(id) {}

  explicit operator bool() const { return id_ != kNoValue; }
  ValueId id() const { return id_; }
  Emitter& emitter() const { return *emitter_; }
  DType dtype() const { return emitter_->type(id_).dtype; }
  const Shape& shape() const { return emitter_->type(id_).shape; }
  int rank() const { return static_cast<int>(shape().size()); }

  // The first result of an op whose first operand this is.
  Term op(std::string_view name, Attrs attrs = {}) const;
  Term with(std::string_view name, const Terms& others, Attrs attrs = {}) const;

  // These give the term itself if they would change nothing.
  Term cast(DType dtype) const;
  Term reshaped(const Shape& shape) const;
  Term expanded(const Shape& shape) const;
  Term transposed(const Ints& order) const;
  Term sliced(int axis, int64_t begin, int64_t end) const;
  // The reverse of broadcasting to this term's shape.
  Term summed_to(const Shape& shape) const;
  // In f32 if it is a 16-bit float.
  Term widened() const;
  // `sum`, `mean` and their like over some dims, which stay with size 1.
  Term reduced(std::string_view name, const Ints& dims) const;

  // Tensors of its element type: of no dims, of zeros, and of 0, 1, 2 and so on along `axis` of `rank` dims.
  Term scalar(double value) const;
  Term zeros(const Shape& shape) const;
  Term counting(int64_t count, int axis = 0, int rank = 1) const;

 private:
  Emitter* emitter_ = nullptr;
  ValueId id_ = kNoValue;
};

Terms terms_of(Emitter& emitter, const Values& values);
Values ids_of(const Terms& terms);

Term operator-(Term x);
Term operator+(Term x, Term y);
Term operator-(Term x, Term y);
Term operator*(Term x, Term y);
Term operator/(Term x, Term y);
Term operator+(Term x, double y);
Term operator-(Term x, double y);
Term operator-(double x, Term y);
Term operator*(Term x, double y);
Term operator/(Term x, double y);

// These give tensors of bool.
Term equal(Term x, Term y);
Term less(Term x, Term y);
Term both(Term x, Term y);

Term where(Term condition, Term x, Term y);
// x where the condition holds, and 0 elsewhere, even if x is not finite.
Term where(Term condition, Term x);
// The same where `test` is positive. It has floats alone, so it fuses with its neighbours.
Term where_positive(Term test, Term x);
// An op that takes a list, such as `concat`, `stack` or `einsum`.
Term of_all(std::string_view name, const Terms& terms, Attrs attrs = {});

}  // namespace pirogue
