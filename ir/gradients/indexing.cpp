// The gradients of ops that read or write at indices that a tensor gives.

#include <algorithm>

#include "ir/gradients/gradients.h"
#include "ir/ops/support.h"

namespace pirogue::gradients {
namespace {

Term added_along(Term into, Term indices, Term values, int axis) {
  return into.with("put_along_axis", {indices, values}, {{"axis", axis}, {"reduce", "add"}});
}

// With zeros after its end, up to `shape`.
Term padded_to(Term part, const Shape& shape) {
  Ints paddings;
  for (int dim = 0; dim < part.rank(); ++dim)
    paddings.insert(paddings.end(), {0, shape[dim] - part.shape()[dim]});
  return part.shape() == shape ? part : part.op("pad", {{"paddings", paddings}});
}

}  // namespace

Terms of_embedding(const Backward& b) {
  const int64_t count = element_count(b.x().shape());
  const int64_t padding = b.attrs().integer("padding_idx");
  Term ids = b.x();
  if (padding != -1) ids = where(equal(ids, ids.scalar(static_cast<double>(padding))), ids.scalar(-1), ids);
  if (count == 0) return {Term(), Term()};
  return {Term(),
          ids.with("sum_rows", {b.dy()}, {{"rows", b.x(1).shape()[0]}, {"sparse", b.attrs().at("sparse")}})};
}

Terms of_gather(const Backward& b) {
  const int axis = axis_of(b.signature), rank = b.x().rank();
  const int64_t count = element_count(b.x(1).shape());
  Shape taken = b.x().shape();
  taken[axis] = count;
  Ints to_front = dims_from(0, rank), back = to_front;
  std::rotate(to_front.begin(), to_front.begin() + axis, to_front.begin() + axis + 1);
  std::rotate(back.begin(), back.begin() + 1, back.begin() + axis + 1);
  const Term slices = b.dy().reshaped(taken).transposed(to_front);
  Shape table = slices.shape();
  table[0] = b.x().shape()[axis];
  return {slices.zeros(table).with("scatter_nd_add", {b.x(1).reshaped({count, 1}), slices}).transposed(back)};
}

Terms of_gather_nd(const Backward& b) {
  return {b.x().zeros(b.x().shape()).with("scatter_nd_add", {b.x(1), b.dy()})};
}

Terms of_take_along_axis(const Backward& b) {
  return {added_along(b.x().zeros(b.x().shape()), b.x(1), b.dy(), axis_of(b.signature))};
}

Terms of_sort(const Backward& b) {
  if (b.x().rank() == 0) return {b.dy()};
  return {added_along(b.x().zeros(b.x().shape()), b.y(1), b.dy(), axis_of(b.signature))};
}

Terms of_scatter_nd_add(const Backward& b) { return {b.dy(), Term(), b.dy().with("gather_nd", {b.x(1)})}; }

Terms of_scatter(const Backward& b) {
  const Term index = b.x(1), updates = b.x(2);
  Term taken = b.dy().with("gather", {index});
  if (b.attrs().flag("overwrite") && index.rank() > 0) {
    // Where an index repeats, only the last update counts. Scattering their numbers shows which that is.
    const Term numbers = index.counting(index.shape()[0]);
    const Term last =
        index.zeros({b.x().shape()[0]}).with("scatter", {index, numbers}).with("gather", {index});
    Shape by_row(taken.rank(), 1);
    by_row[0] = index.shape()[0];
    taken = where(equal(last, numbers).reshaped(by_row), taken);
  }
  return {b.dy().with("scatter", {index, updates.zeros(updates.shape())}), Term(),
          padded_to(taken, updates.shape())};
}

Terms of_put_along_axis(const Backward& b) {
  const std::string& reduce = b.attrs().string("reduce");
  if (reduce != "assign" && reduce != "add" && reduce != "mean")
    fail("it has no gradient with reduce = {}", reduce);
  const Term index = b.x(1);
  const Attrs along = {{"axis", axis_of(b.signature)}};
  const Term zeros = b.x().zeros(index.shape());
  const bool keeps_self = reduce != "assign" && b.attrs().flag("include_self");
  Term g = b.dy();
  if (reduce == "mean") {
    const Term counts = added_along(g.zeros(g.shape()), index, zeros + 1, axis_of(b.signature));
    g = g / (keeps_self ? counts + 1 : counts.with("maximum", {g.scalar(1)}));
  }
  Term taken = g.with("take_along_axis", {index}, along);
  if (reduce == "assign") {  // as for `scatter`
    const int axis = axis_of(b.signature);
    const Term numbers = index.counting(index.shape()[axis], axis, index.rank()).expanded(index.shape());
    const Term last = index.zeros(g.shape()).with("put_along_axis", {index, numbers}, along);
    taken = where(equal(last.with("take_along_axis", {index}, along), numbers), taken);
  }
  return {keeps_self ? g : g.with("put_along_axis", {index, zeros}, along), Term(),
          padded_to(taken, b.x(2).shape())};
}

}  // namespace pirogue::gradients
