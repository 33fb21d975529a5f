#pragma once

// The ops that only copy or fill, as the boxes that they copy. Each back end carries these out in its way.

#include <vector>

#include "ir/op_def.h"
#include "ir/sharding/move.h"
#include "kernels/common/box_side.h"

namespace pirogue {

// A box of an operand, and its place in result 0.
struct BoxMove {
  int operand = 0;
  Shape shape;
  BoxSide from;
  BoxSide to;

  void add_dim(int64_t count, int64_t from_stride, int64_t to_stride) {
    shape.push_back(count);
    from.strides.push_back(from_stride);
    to.strides.push_back(to_stride);
  }
};

// Their targets do not overlap.
struct BoxMoves {
  std::vector<BoxMove> moves;
  // What the result holds elsewhere: this scalar, or else operand 0 if the op has kUpdatesFirstOperand.
  std::optional<Tensor> background;
};

const Strings& copying_op_names();
// Of one of those ops, with static types.
BoxMoves box_moves_of(const Signature& op);

// Where a piece lies in its holder, and in a message that holds nothing else.
BoxSide holder_side(const Piece& piece);
BoxSide dense_side(const Piece& piece);
// From its holder to a result of that shape.
BoxMove piece_move(const Piece& piece, const Shape& result_shape);
// Whether the piece is one unbroken stretch on that side.
bool is_unbroken(const Piece& piece, const BoxSide& side);

}  // namespace pirogue
