// The gradients of ops that copy elements to places that their attributes give.

#include <algorithm>

#include "ir/gradients/gradients.h"
#include "ir/host_tensor.h"
#include "ir/ops/selection.h"
#include "ir/ops/support.h"

namespace pirogue::gradients {

Terms unchanged(const Backward& b) { return Terms(b.operands.size(), b.dy()); }
Terms by_same_op(const Backward& b) { return {b.dy().op(b.op.name, b.attrs())}; }
Terms of_view(const Backward& b) { return {b.dy().reshaped(b.x().shape())}; }

Terms of_transpose(const Backward& b) {
  const Ints& perm = b.attrs().ints("perm");
  Ints inverse(perm.size());
  for (size_t dim = 0; dim < perm.size(); ++dim)
    inverse[wrap_axis(perm[dim], b.x().rank())] = static_cast<int64_t>(dim);
  return {b.dy().transposed(inverse)};
}

Terms of_concat(const Backward& b) {
  const int axis = wrap_axis(b.attrs().integer("axis"), b.y().rank());
  Terms parts;
  int64_t begin = 0;
  for (const Term& x : b.operands) {
    const int64_t length = x.rank() == b.y().rank() ? x.shape()[axis] : 0;
    parts.push_back(element_count(x.shape()) > 0 ? b.dy().sliced(axis, begin, begin + length) : Term());
    begin += length;
  }
  return parts;
}

Terms of_slice(const Backward& b) {
  const Shape& shape = b.x().shape();
  if (element_count(b.y().shape()) == 0) return {Term()};
  if (b.op.attr_operands.empty()) {
    const Selection taken = slice_selection(b.signature);
    Ints paddings;
    for (size_t dim = 0; dim < shape.size() && (taken[dim][0].step == 1 || taken[dim][0].count == 1); ++dim)
      paddings.insert(paddings.end(),
                      {taken[dim][0].start, shape[dim] - taken[dim][0].start - taken[dim][0].count});
    if (paddings.size() == 2 * shape.size()) return {b.dy().op("pad", {{"paddings", paddings}})};
  }
  return {b.emit_with_attrs("set_value_with_tensor", {b.x().zeros(shape), b.dy()},
                            {{"steps", Ints(b.attrs().ints("axes").size(), 1)}},
                            {{"axes", "axes"},
                             {"starts", "starts"},
                             {"ends", "ends"},
                             {"strides", "steps"},
                             {"decrease_axis", "decrease_axes"}})};
}

Terms of_set_value(const Backward& b) {
  const Term kept =
      b.emit_with_attrs("set_value_with_tensor", {b.dy(), b.dy().scalar(0)}, {},
                        {{"axes", "axes"}, {"starts", "starts"}, {"ends", "ends"}, {"steps", "steps"}});
  if (!b.x(1)) return {kept};
  const Term part =
      b.emit_with_attrs("strided_slice", {b.dy()}, {},
                        {{"axes", "axes"}, {"starts", "starts"}, {"ends", "ends"}, {"steps", "strides"}});
  // Values of more than one element along a dim say how long a slice at run time is.
  const Assignment assignment = assignment_of(b.signature);
  Ints broadcast;
  for (int dim = 0; dim < part.rank(); ++dim) {
    if (assignment.value_dim[dim] < 0) broadcast.push_back(dim);
  }
  return {kept, part.reduced("sum", broadcast).reshaped(b.x(1).shape())};
}

Terms of_write_slice(const Backward& b) {
  const int axis = axis_of(b.signature);
  const Term update = b.x(1), position = b.x(2);
  const Term kept = b.dy().with("write_slice", {update.zeros(update.shape()), position}, b.attrs());
  const int64_t texts = element_count(position.shape());
  if (texts == 1)
    return {kept, b.dy().with("gather", {position.reshaped({1}) + position.counting(update.shape()[axis])},
                              b.attrs())};
  Shape by_text(update.rank(), 1);
  by_text[0] = texts;
  const Term places =
      position.reshaped(by_text) + position.counting(update.shape()[axis], axis, update.rank());
  return {kept, b.dy().with("take_along_axis", {places.expanded(update.shape())}, b.attrs())};
}

Terms of_roll(const Backward& b) {
  if (!b.op.attr_operands.empty())
    return {b.dy().with("roll", {-Term(b.x().emitter(), b.op.attr_operands[0].value)}, b.attrs())};
  Ints shifts = b.attrs().ints("shifts");
  // Any multiple of the dims' sizes is no shift, and what is left can be negated.
  for (int64_t& shift : shifts) shift = -(shift % std::max<int64_t>(element_count(b.x().shape()), 1));
  return {b.dy().op("roll", {{"shifts", shifts}, {"axis", b.attrs().at("axis")}})};
}

Terms of_tile(const Backward& b) {
  if (element_count(b.y().shape()) == 0) return {Term()};
  Term g = b.dy();
  Shape one = b.x().shape();
  one.insert(one.begin(), g.rank() - one.size(), 1);
  for (int dim = 0; dim < g.rank(); ++dim) {
    Shape parts = g.shape();
    if (parts[dim] == one[dim]) continue;
    parts[dim] /= one[dim];
    parts.insert(parts.begin() + dim + 1, one[dim]);
    g = g.reshaped(parts).op("sum", {{"axis", dim}});
  }
  return {g.reshaped(b.x().shape())};
}

Term spread_back(Term g, int axis, int64_t inputs, const std::vector<Tap>& taps) {
  // Each input gathers the outputs that read it. The lists are filled up from a row of zeros after the last.
  std::vector<std::vector<Tap>> readers(inputs);
  int64_t most = 1;
  for (const Tap& tap : taps) {
    if (tap.weight != 0) readers[tap.input].push_back(tap);
    most = std::max(most, std::ssize(readers[tap.input]));
  }
  Ints outputs;
  Floats weights;
  for (std::vector<Tap>& list : readers) {
    list.resize(most, {.output = g.shape()[axis]});
    for (const Tap& tap : list) {
      outputs.push_back(tap.output);
      weights.push_back(tap.weight);
    }
  }
  Ints paddings(2 * g.rank());
  paddings[2 * axis + 1] = 1;
  Shape lists = g.shape(), along(g.rank() + 1 - axis, 1);
  lists[axis] = along[1] = most;
  lists.insert(lists.begin() + axis, along[0] = inputs);
  Emitter& emitter = g.emitter();
  const Term places(emitter, emitter.constant(Tensor::of({inputs * most}, outputs)));
  const Term factors(emitter, emitter.constant(converted(Tensor::of(along, weights), g.dtype())));
  const Term read = g.op("pad", {{"paddings", paddings}}).with("gather", {places}, {{"axis", axis}});
  return (read.reshaped(lists) * factors).op("sum", {{"axis", axis + 1}});
}

Terms of_pad(const Backward& b) {
  Term g = b.dy();
  if (!b.attrs().has("mode") || b.attrs().string("mode") == "constant") {
    Ints paddings;
    for (const Margin& margin : pad_margins(b.signature))
      paddings.insert(paddings.end(), {-margin.before, -margin.after});
    return {g.op("pad", {{"paddings", paddings}})};
  }
  const Selection taken = pad_selection(b.signature);
  for (int dim = 0; dim < g.rank(); ++dim) {
    std::vector<Tap> taps;
    bool is_unmoved = size_of(taken[dim]) == b.x().shape()[dim];
    for (const Run& run : taken[dim]) {
      for (int64_t i = 0; i < run.count; ++i) {
        taps.push_back({std::ssize(taps), run.start + i * run.step});
        is_unmoved &= taps.back().input == taps.back().output;
      }
    }
    if (!is_unmoved) g = spread_back(g, dim, b.x().shape()[dim], taps);
  }
  return {g};
}

Terms of_fill_diagonal(const Backward& b) {
  const Term values = b.x(1);
  const int dim1 = axis_of(b.signature, "dim1"), dim2 = axis_of(b.signature, "dim2");
  const int64_t rows = b.x().shape()[dim1], columns = b.x().shape()[dim2],
                offset = b.attrs().integer("offset");
  Ints order = dims_from(0, b.x().rank());
  std::erase_if(order, [&](int64_t dim) { return dim == dim1 || dim == dim2; });
  order.insert(order.end(), {dim1, dim2});
  Shape flat = values.shape();
  const int64_t length = std::exchange(flat.back(), rows * columns);
  if (length == 0) return {b.dy()};
  const int64_t first = offset >= 0 ? offset : -offset * columns;
  const Attrs diagonal = {{"axes", -1},
                          {"starts", first},
                          {"ends", first + (length - 1) * (columns + 1) + 1},
                          {"strides", columns + 1}};
  return {b.dy().with("fill_diagonal_tensor", {values.zeros(values.shape())}, b.attrs()),
          b.dy().transposed(order).reshaped(flat).op("strided_slice", diagonal)};
}

}  // namespace pirogue::gradients
