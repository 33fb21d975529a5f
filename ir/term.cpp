#include "ir/term.h"

#include <algorithm>

#include "ir/ops/support.h"

namespace pirogue {

Term Term::op(std::string_view name, Attrs attrs) const { return with(name, {}, std::move(attrs)); }

Term Term::with(std::string_view name, const Terms& others, Attrs attrs) const {
  Values operands = ids_of(others);
  operands.insert(operands.begin(), id_);
  return {*emitter_, emitter_->emit(name, std::move(operands), std::move(attrs))};
}

Term Term::cast(DType to) const { return {*emitter_, cast_to(*emitter_, id_, to)}; }
Term Term::widened() const { return cast(accumulator_of(dtype())); }

// To `reshape` and `expand`, a size of 0 would mean the operand's.
Term Term::reshaped(const Shape& to) const {
  return to == shape() ? *this : element_count(to) == 0 ? zeros(to) : op("reshape", {{"shape", to}});
}

Term Term::expanded(const Shape& to) const {
  return to == shape() ? *this : element_count(to) == 0 ? zeros(to) : op("expand", {{"shape", to}});
}

Term Term::transposed(const Ints& order) const {
  return std::is_sorted(order.begin(), order.end()) ? *this : op("transpose", {{"perm", order}});
}

Term Term::sliced(int axis, int64_t begin, int64_t end) const {
  if (begin == 0 && end == shape()[axis]) return *this;
  return op("slice", {{"axes", axis}, {"starts", begin}, {"ends", end}});
}

Term Term::summed_to(const Shape& to) const {
  const int extra = rank() - static_cast<int>(to.size());
  Ints dims;
  for (int dim = 0; dim < rank(); ++dim) {
    if (shape()[dim] != 1 && (dim < extra || to[dim - extra] == 1)) dims.push_back(dim);
  }
  return reduced("sum", dims).reshaped(to);
}

Term Term::reduced(std::string_view name, const Ints& dims) const {
  return dims.empty() ? *this : op(name, {{"axis", dims}, {"keepdim", true}});
}

Term Term::scalar(double value) const { return {*emitter_, emitter_->scalar(value, dtype())}; }

Term Term::zeros(const Shape& of) const {
  return {*emitter_, emitter_->emit("full", {}, {{"shape", of}, {"value", 0}, {"dtype", dtype()}})};
}

Term Term::counting(int64_t count, int axis, int dims) const {
  Shape along(dims, 1);
  along[axis] = count;
  return Term(*emitter_, emitter_->emit("arange", {}, {{"end", count}})).cast(dtype()).reshaped(along);
}

Terms terms_of(Emitter& emitter, const Values& values) {
  Terms terms;
  for (const ValueId id : values) terms.emplace_back(emitter, id);
  return terms;
}

Values ids_of(const Terms& terms) {
  Values values;
  for (const Term& term : terms) values.push_back(term.id());
  return values;
}

Term operator-(Term x) { return x * -1; }
Term operator+(Term x, Term y) { return x.with("add", {y}); }
Term operator-(Term x, Term y) { return x.with("subtract", {y}); }
Term operator*(Term x, Term y) { return x.with("multiply", {y}); }
Term operator/(Term x, Term y) { return x.with("divide", {y}); }
Term operator+(Term x, double y) { return y == 0 ? x : x.op("scale", {{"bias", y}}); }
Term operator-(Term x, double y) { return x + -y; }
Term operator-(double x, Term y) { return y.op("scale", {{"scale", -1.0}, {"bias", x}}); }
Term operator*(Term x, double y) { return y == 1 ? x : x.op("scale", {{"scale", y}}); }
Term operator/(Term x, double y) { return x * (1 / y); }

Term equal(Term x, Term y) { return x.with("equal", {y}); }
Term less(Term x, Term y) { return x.with("less_than", {y}); }
Term both(Term x, Term y) { return x.with("logical_and", {y}); }

Term where(Term condition, Term x, Term y) { return condition.with("where", {x, y}); }
Term where(Term condition, Term x) { return where(condition, x, x.scalar(0)); }
Term where_positive(Term test, Term x) { return test.with("where_positive", {x}); }

Term of_all(std::string_view name, const Terms& terms, Attrs attrs) {
  return terms[0].with(name, {terms.begin() + 1, terms.end()}, std::move(attrs));
}

}  // namespace pirogue
