#include "ir/sharding/row_move.h"

#include <algorithm>

#include "ir/support/error.h"

namespace pirogue {

RowMove RowMove::from_attrs(const Attrs& attrs) {
  const Type type{attrs.dtype("dtype"), attrs.ints("shape")};
  if (!type.is_static() || type.size() < 0) fail("its shape must be known");
  const Sharding& from = attrs.sharding("from");
  check_sharding(from, type);
  const int64_t axis = attrs.integer("axis"), dims = attrs.integer("dims");
  if (axis < 0 || dims < 1 || axis + dims > type.rank())
    fail("its axis and dims do not fit {}", to_string(type));
  RowMove move{type.shape,
               type.dtype,
               from,
               static_cast<int>(axis),
               static_cast<int>(dims),
               attrs.integer("count"),
               attrs.integer("table_rows")};
  const int64_t rows = element_count(std::span(type.shape).subspan(axis, dims));
  const bool splits_inside = std::any_of(from.dims.begin() + axis + 1, from.dims.begin() + axis + dims,
                                         [](const Axes& axes) { return !axes.empty(); });
  if (rows == 0 || splits_inside || move.count < 1 || (move.sends() ? move.count != rows : dims != 1))
    fail("{} ids do not fit {} {}", move.count, to_string(type), to_string(from));
  return move;
}

Attrs RowMove::attrs() const {
  return {{"shape", shape}, {"dtype", dtype},          {"from", from}, {"axis", axis}, {"dims", dims},
          {"count", count}, {"table_rows", table_rows}};
}

Sharding RowMove::to() const {
  Sharding sharding = from;
  if (sends()) sharding.dims[axis].clear();
  return sharding;
}

std::optional<Shape> RowMove::result_shape(int rank) const {
  Shape result = shape;
  if (!sends()) result[axis] = count;
  return local_shape(result, {to()}, rank);
}

double RowMove::expected_bytes() const {
  const auto wide =
      static_cast<double>(element_count(result_shape(from.mesh->ranks()[0]).value()) * byte_size(dtype));
  return wide / (sends() ? shards() : 1) * (shards() - 1) / shards();
}

}  // namespace pirogue
