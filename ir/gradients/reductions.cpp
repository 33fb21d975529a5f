// The gradients of reductions, scans, softmax, the norms and cross-entropy.

#include <cmath>

#include "ir/gradients/gradients.h"
#include "ir/ops/reduce.h"
#include "ir/ops/support.h"

namespace pirogue::gradients {
namespace {

struct Reduced {
  Ints dims;
  Shape kept;  // the result's shape, with those dims as 1
  double count = 1;

  explicit Reduced(const Signature& op) : kept(op.operand(0).shape) {
    const std::vector<bool> is_reduced = reduced_dims(op);
    for (size_t dim = 0; dim < kept.size(); ++dim) {
      if (!is_reduced[dim]) continue;
      dims.push_back(static_cast<int64_t>(dim));
      count *= static_cast<double>(std::exchange(kept[dim], 1));
    }
  }
};

Ints along_axis(const Backward& b) { return b.x().rank() > 0 ? Ints{axis_of(b.signature)} : Ints{}; }

Term through_softmax(Term softmax, Term g, const Ints& dims) {
  return softmax * (g - (g * softmax).reduced("sum", dims));
}

}  // namespace

Terms of_sum(const Backward& b) { return {b.dy().reshaped(Reduced(b.signature).kept)}; }

Terms of_mean(const Backward& b) {
  const Reduced reduced(b.signature);
  return {b.dy().reshaped(reduced.kept) / std::max(reduced.count, 1.0)};
}

// Elements that tie share it equally.
Terms of_extreme(const Backward& b) {
  const Reduced reduced(b.signature);
  const Term is_it = equal(b.x(), b.y().reshaped(reduced.kept));
  const Term g = b.dy().reshaped(reduced.kept).widened();
  return {where(is_it, g / is_it.cast(g.dtype()).reduced("sum", reduced.dims))};
}

// Each element gets the product of the others, which no division gives for one that is zero.
Terms of_prod(const Backward& b) {
  const Reduced reduced(b.signature);
  const Term x = b.x().widened();
  const Term is_zero = equal(x, x.scalar(0));
  const Term zeros = is_zero.cast(x.dtype());
  const Term factors = x + zeros;
  const Term others_are_not_zero = equal(zeros.reduced("sum", reduced.dims), zeros);
  return {where(others_are_not_zero,
                b.dy().widened().reshaped(reduced.kept) * factors.reduced("prod", reduced.dims) / factors)};
}

// Through its expansion, a norm of zero would give NaN.
Terms of_p_norm(const Backward& b) {
  const double p = b.attrs().number("porder");
  if (p <= 1 || std::isinf(p) || b.x().rank() == 0) return {};
  Shape kept = b.attrs().flag("asvector") ? Shape(b.x().rank(), 1) : b.x().shape();
  kept[axis_of(b.signature)] = 1;
  const Term norm = b.y().reshaped(kept);
  return {where_positive(
      norm, b.dy().reshaped(kept) * b.x().op("sign") * (b.x().op("abs") / norm).op("pow", {{"y", p - 1}}))};
}

Terms of_cumsum(const Backward& b) {
  Attrs attrs = b.attrs();
  attrs.set("reverse", !attrs.flag("reverse"));
  return {b.dy().op("cumsum", attrs).reshaped(b.x().shape())};
}

Terms of_softmax(const Backward& b) {
  return {through_softmax(b.y().widened(), b.dy().widened(), along_axis(b))};
}

Terms of_log_softmax(const Backward& b) {
  const Term g = b.dy().widened();
  return {g - b.y().widened().op("exp") * g.reduced("sum", along_axis(b))};
}

Terms of_layer_norm(const Backward& b) {
  const Term x = b.x().widened(), g = b.dy().widened();
  const int first = b.y(1).rank();
  const Ints inner = dims_from(first, x.rank());
  const Shape terms(x.shape().begin() + first, x.shape().end());
  Shape kept = b.y(1).shape();
  kept.resize(x.rank(), 1);
  const Term inverse = (b.y(2).reshaped(kept) + b.attrs().number("epsilon")).op("rsqrt");
  const Term unit = (x - b.y(1).reshaped(kept)) * inverse;
  const Term scaled = b.x(1) ? g * b.x(1).cast(g.dtype()).reshaped(terms) : g;
  Term dx =
      (scaled - scaled.reduced("mean", inner) - unit * (scaled * unit).reduced("mean", inner)) * inverse;
  const double count = std::max(elements_of(terms), 1.0);
  if (b.gradients[1]) dx = dx + b.dy(1).reshaped(kept) / count;
  if (b.gradients[2]) dx = dx + unit * (b.dy(2).reshaped(kept) / inverse * (2 / count));
  const auto of_term = [&](Term term, Term all) {
    return term ? all.summed_to(terms).reshaped(term.shape()) : Term();
  };
  return {dx, of_term(b.x(1), g * unit), of_term(b.x(2), g)};
}

// With the statistics that it is given. One that takes the batch's expands.
Terms of_batch_norm(const Backward& b) {
  const Term x = b.x().widened(), g = b.dy().widened();
  const int channel = channel_dim_of(b.signature);
  const Shape channels = {x.shape()[channel]};
  Shape kept(x.rank(), 1);
  kept[channel] = channels[0];
  const Term inverse = (b.x(2).cast(x.dtype()) + b.attrs().number("epsilon")).op("rsqrt");
  const Term factor = b.x(3) ? inverse * b.x(3).cast(x.dtype()) : inverse;
  const Term total = g.summed_to(kept).reshaped(channels);
  const Term moment = (g * (x - b.x(1).cast(x.dtype()).reshaped(kept))).summed_to(kept).reshaped(channels);
  return {g * factor.reshaped(kept), -total * factor, moment * factor * inverse * inverse * -0.5,
          moment * inverse, total};
}

Terms of_cross_entropy(const Backward& b) {
  if (!b.attrs().flag("use_softmax")) return {};
  const int axis = axis_of(b.signature);
  const Term softmax = b.y(0).widened(), g = b.dy(1).widened();
  Terms found(2);
  if (b.attrs().flag("soft_label")) {
    const Term labels = b.x(1).cast(g.dtype());
    found = {(softmax * labels.reduced("sum", {axis}) - labels) * g,
             -b.x().widened().op("log_softmax", {{"axis", axis}}) * g};
  } else {
    const Term labels = b.x(1).reshaped(g.shape());
    const int64_t classes = softmax.shape()[axis];
    // 1 at the label, in floats alone, so that all of this is one chain. They hold each class's number
    // exactly.
    const Term number = labels.cast(classes <= 1 << 24 ? g.dtype() : DType::F64);
    const Term is_label = (1 - (number.counting(classes, axis, g.rank()) - number).op("abs")).op("relu");
    const Term counts =
        labels.with("not_equal", {labels.scalar(static_cast<double>(b.attrs().integer("ignore_index")))});
    found[0] = where_positive(counts.cast(g.dtype()), (softmax - is_label.cast(g.dtype())) * g);
  }
  if (b.gradients[0]) found[0] = found[0] + through_softmax(softmax, b.dy(0).widened(), {axis});
  return found;
}

}  // namespace pirogue::gradients
