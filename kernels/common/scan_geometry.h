#pragma once

#include "ir/op_def.h"

namespace pirogue {

// What cumsum, cumprod or cumsum_segments does along its axis, in places of the global axis.
struct ScanGeometry {
  struct Segment {
    Range places;
    Range earlier;  // the items of the totals whose sum it starts from
  };

  // The op does not flatten.
  explicit ScanGeometry(const Signature& op);

  bool product;
  bool exclusive;
  bool reverse;
  int64_t axis;
  int64_t x_begin = 0;  // the places at which x and the result start
  int64_t out_begin = 0;
  std::vector<Segment> segments;
};

}  // namespace pirogue
