#pragma once

// Follows a weight from where it is stored, through the reshapes, transposes, slices and scaling that a
// program or its sharding does to it, without making any of those.

#include <optional>
#include <unordered_map>

#include "ir/module.h"

namespace pirogue {

// `count` indices that are `stride` elements apart in the source, and `scale_stride` in the scales.
struct StridedRun {
  int64_t count;
  int64_t stride;
  int64_t scale_stride = 0;
};
// The outermost first. None has a count of 1, and no two could be one.
using StridedRuns = std::vector<StridedRun>;

// A value as source[offset + ...] * scales[scales_offset + ...] * scale.
struct WeightView {
  ValueId source = kNoValue;
  int64_t offset = 0;
  std::vector<StridedRuns> dims;
  ValueId scales = kNoValue;
  int64_t scales_offset = 0;
  double scale = 1;

  // Of all of a tensor.
  WeightView(ValueId whole, const Shape& shape);
  // These dims as one.
  StridedRuns joined(const std::vector<int>& some) const;
};

class WeightViews {
 public:
  // Notes an op, whose result may then be followed back through it.
  void add(const Module& module, const Op& op);
  // The op that makes `value`, if it has been noted.
  const Op* maker(ValueId value) const;
  // The value that `value` is made from by one of the ops that a view can follow, or kNoValue.
  ValueId step_back(ValueId value) const;
  // `value` as a view of what `first`, one of the values behind it, is a view of. Nothing if strides cannot
  // say that.
  std::optional<WeightView> follow(const Module& module, WeightView view, ValueId first, ValueId value) const;

 private:
  struct Step {
    Op op;
    ValueId from;
  };
  std::unordered_map<ValueId, Step> steps_;
};

}  // namespace pirogue
