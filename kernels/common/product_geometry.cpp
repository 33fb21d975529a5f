#include "kernels/common/product_geometry.h"

#include "ir/ops/subscripts.h"

namespace pirogue {
namespace {

using enum ProductGeometry::Tensor;

// Subscripts that play one part in the product: the batch, the rows, the columns or the depth.
struct Group {
  Shape sizes;
  std::array<Shape, 3> strides;  // in x, y and the result; 0 where one lacks the subscript

  int64_t count() const { return element_count(sizes); }
  // The one stride that steps through the whole group in a tensor, or 0 if there is none.
  int64_t merged_stride(int tensor) const {
    const Shape& own = strides[tensor];
    for (size_t dim = 1; dim < sizes.size(); ++dim) {
      if (own[dim - 1] != own[dim] * sizes[dim]) return 0;
    }
    return own.empty() ? 1 : own.back();
  }
};

struct Groups {
  Group batch, rows, columns, depth;
};

Groups group_subscripts(const Signature& op) {
  Subscripts subscripts = subscripts_of(op);
  subscripts.operands.resize(2);
  const std::array<std::string, 3> terms = {subscripts.operands[0], subscripts.operands[1],
                                            subscripts.result};
  const std::array<Shape, 3> shapes = {op.operand(0).shape, op.has(1) ? op.operand(1).shape : Shape{},
                                       op.result().shape};
  const std::string names = terms[kOut] + terms[kX] + terms[kY];
  Groups groups;
  for (size_t at = 0; at < names.size(); ++at) {
    if (names.find(names[at]) != at) continue;
    int64_t size = 1;
    std::array<int64_t, 3> strides{};
    for (const int tensor : {kX, kY, kOut}) {
      for (size_t dim = 0; dim < terms[tensor].size(); ++dim) {
        if (terms[tensor][dim] != names[at] || shapes[tensor][dim] == 1) continue;
        size = shapes[tensor][dim];
        strides[tensor] += strides_of(shapes[tensor])[dim];
      }
    }
    if (size == 1) continue;
    Group& group = at >= terms[kOut].size() ? groups.depth
                   : strides[kY] == 0       ? groups.rows
                   : strides[kX] == 0       ? groups.columns
                                            : groups.batch;
    group.sizes.push_back(size);
    for (const int tensor : {kX, kY, kOut}) group.strides[tensor].push_back(strides[tensor]);
  }
  return groups;
}

ProductGeometry::Matrices as_matrices(int tensor, const Group& batch, const Group& rows, const Group& columns,
                                      bool evenly_spaced) {
  if (!evenly_spaced || batch.merged_stride(tensor) > 0) {
    const int64_t down = rows.merged_stride(tensor);
    const int64_t across = columns.merged_stride(tensor);
    if (across == 1 && down > 0) return {batch.strides[tensor], rows.count() == 1 ? columns.count() : down};
    if (down == 1 && across > 0 && tensor != kOut) return {batch.strides[tensor], across, true};
  }
  Shape shape;
  BoxSide own;
  for (const Group* group : {&batch, &rows, &columns}) {
    shape.insert(shape.end(), group->sizes.begin(), group->sizes.end());
    own.strides.insert(own.strides.end(), group->strides[tensor].begin(), group->strides[tensor].end());
  }
  const BoxSide packed{0, strides_of(shape)};
  ProductGeometry::Matrices matrices{{packed.strides.begin(), packed.strides.begin() + batch.sizes.size()},
                                     columns.count()};
  matrices.staging = {shape, tensor == kOut ? packed : own, tensor == kOut ? own : packed};
  return matrices;
}

}  // namespace

ProductGeometry product_geometry(const Signature& op, bool evenly_spaced) {
  const auto [batch, rows, columns, depth] = group_subscripts(op);
  return {batch.sizes,
          rows.count(),
          columns.count(),
          depth.count(),
          {as_matrices(kX, batch, rows, depth, evenly_spaced),
           as_matrices(kY, batch, depth, columns, evenly_spaced),
           as_matrices(kOut, batch, rows, columns, evenly_spaced)}};
}

}  // namespace pirogue
