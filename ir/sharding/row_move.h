#pragma once

#include "ir/sharding/distribution.h"

namespace pirogue {

// An exchange whose messages are sized in the run, by ids that every rank of the mesh has. The rows of the
// operand are split along `axis`, and each goes only to the ranks that need it, once.
struct RowMove {
  // From the attributes of `exchange_rows`, which it checks.
  static RowMove from_attrs(const Attrs& attrs);
  Attrs attrs() const;

  // With a table, row i goes to the rank that has row ids[i] of it, and stays row i of a result that is
  // otherwise not set. Without, row i of the result, which is split as the operand is, is the operand's row
  // ids[i].
  bool sends() const { return table_rows >= 0; }
  int shards() const { return shard_count(*from.mesh, from.dims[axis]); }
  Sharding to() const;
  // Nothing if the rank is not in the mesh.
  std::optional<Shape> result_shape(int rank) const;
  // What a rank receives if the ids differ and are spread evenly.
  double expected_bytes() const;

  Shape shape;  // of the operand
  DType dtype = DType::F32;
  Sharding from;
  int axis = 0;
  int dims = 1;       // from `axis` on, so many count the rows
  int64_t count = 0;  // of the ids
  int64_t table_rows = -1;
};

}  // namespace pirogue
