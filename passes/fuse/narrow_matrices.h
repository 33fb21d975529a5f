#pragma once

#include "ir/emitter.h"
#include "ir/target.h"
#include "passes/weight_view.h"

namespace pirogue {

// Finds the matrices that a program makes at load by widening narrow weights, and packs those weights
// instead.
class NarrowMatrices {
 public:
  NarrowMatrices(const Module& module, const Target& target);

  struct Packed {
    ValueId weights;
    Attrs attrs;  // `format`, `lead` and `panel_width`
  };
  // Nothing if `matrix` is no such one. `factors`, if it is given, has an f32 to multiply each column by.
  std::optional<Packed> pack(Emitter& emitter, ValueId matrix, int column_dim,
                             ValueId factors = kNoValue) const;

 private:
  std::optional<WeightView> narrow_view_of(ValueId matrix) const;

  const Module& module_;
  const Target& target_;
  WeightViews views_;
};

// The op on a packed table, if `op` is a lookup in a narrow one. A product that reads the same table shares
// it.
std::optional<Values> narrow_embedding_for(const Op& op, const NarrowMatrices& matrices, Emitter& emitter);

}  // namespace pirogue
