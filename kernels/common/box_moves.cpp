#include "kernels/common/box_moves.h"

#include "ir/ops/diagonal.h"
#include "ir/ops/selection.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

// What takes `selection` from a tensor of `shape`: one box for each way of choosing a run in every dim.
std::vector<BoxMove> selection_moves(const Shape& shape, const Selection& selection) {
  Shape sizes;
  for (const Window& indices : selection) sizes.push_back(size_of(indices));
  const Shape from_strides = strides_of(shape);
  const Shape to_strides = strides_of(sizes);
  std::vector<BoxMove> moves(1);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    std::vector<BoxMove> longer;
    int64_t place = 0;
    for (const Run& run : selection[dim]) {
      for (BoxMove move : moves) {
        move.from.offset += run.start * from_strides[dim];
        move.to.offset += place * to_strides[dim];
        move.add_dim(run.count, run.step * from_strides[dim], to_strides[dim]);
        longer.push_back(std::move(move));
      }
      place += run.count;
    }
    moves = std::move(longer);
  }
  return moves;
}

BoxMoves slice_moves(const Signature& op) {
  return {selection_moves(op.operand(0).shape, slice_selection(op))};
}

BoxMoves flip_moves(const Signature& op) {
  return {selection_moves(op.operand(0).shape, flip_selection(op))};
}

BoxMoves roll_moves(const Signature& op) {
  const Type& x = op.operand(0);
  return {selection_moves(op.attrs.ints("axis").empty() ? Shape{x.size()} : x.shape, roll_selection(op))};
}

BoxMoves transpose_moves(const Signature& op) {
  const Shape strides = strides_of(op.operand(0).shape);
  const Shape& shape = op.result().shape;
  BoxSide from;
  for (const int64_t axis : op.attrs.ints("perm"))
    from.strides.push_back(strides[wrap_axis(axis, op.result().rank())]);
  return {{{0, shape, from, {0, strides_of(shape)}}}};
}

BoxMoves concat_moves(const Signature& op) {
  const int axis = wrap_axis(op.attrs.integer("axis"), op.result().rank());
  BoxSide to{0, strides_of(op.result().shape)};
  std::vector<BoxMove> moves;
  for (int i = 0; i < op.operand_count(); ++i) {
    const Shape& shape = op.operand(i).shape;
    moves.push_back({i, shape, {0, strides_of(shape)}, to});
    to.offset += shape[axis] * to.strides[axis];
  }
  return {moves};
}

BoxMoves pad_moves(const Signature& op) {
  const Shape& shape = op.operand(0).shape;
  if (op.attrs.has("mode") && op.attrs.string("mode") != "constant")
    return {selection_moves(shape, pad_selection(op))};
  const std::vector<Margin> margins = pad_margins(op);
  const Shape from_strides = strides_of(shape);
  const Shape to_strides = strides_of(op.result().shape);
  BoxMove kept;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const int64_t cropped = std::max<int64_t>(-margins[dim].before, 0);
    const int64_t end = shape[dim] + std::min<int64_t>(margins[dim].after, 0);
    kept.from.offset += cropped * from_strides[dim];
    kept.to.offset += (margins[dim].before + cropped) * to_strides[dim];
    kept.add_dim(std::max<int64_t>(end - cropped, 0), from_strides[dim], to_strides[dim]);
  }
  return {{kept}, scalar_of(op.attrs.at("pad_value"), op.result().dtype)};
}

// Repeats x along each dim until the result is full.
BoxMoves repeat_moves(const Signature& op) {
  const Shape& result = op.result().shape;
  Shape shape = op.operand(0).shape;
  shape.insert(shape.begin(), result.size() - shape.size(), 1);
  const Shape from_strides = strides_of(shape);
  const Shape to_strides = strides_of(result);
  std::vector<BoxMove> moves(1);
  for (size_t dim = 0; dim < result.size(); ++dim) {
    const int64_t rest = shape[dim] == 0 ? 0 : result[dim] % shape[dim];
    const int64_t whole = shape[dim] == 0 ? 0 : result[dim] / shape[dim];
    std::vector<BoxMove> tails = rest > 0 ? moves : std::vector<BoxMove>();
    for (BoxMove& move : moves) {
      move.add_dim(whole, 0, shape[dim] * to_strides[dim]);
      move.add_dim(shape[dim], from_strides[dim], to_strides[dim]);
    }
    for (BoxMove& tail : tails) {
      tail.to.offset += (result[dim] - rest) * to_strides[dim];
      tail.add_dim(rest, from_strides[dim], to_strides[dim]);
      moves.push_back(std::move(tail));
    }
  }
  return {moves};
}

BoxMoves set_value_moves(const Signature& op) {
  const Assignment assignment = assignment_of(op);
  const Shape from_strides = strides_of(op.operand(1).shape);
  const Shape to_strides = strides_of(op.result().shape);
  BoxMove move{.operand = 1};
  for (size_t dim = 0; dim < to_strides.size(); ++dim) {
    const Run& run = assignment.runs[dim];
    const int value_dim = assignment.value_dim[dim];
    move.to.offset += run.start * to_strides[dim];
    move.add_dim(run.count, value_dim < 0 ? 0 : from_strides[value_dim], run.step * to_strides[dim]);
  }
  return {{move}};
}

BoxMoves diagonal_moves(const Signature& op) {
  const Type& x = op.operand(0);
  const int dim1 = axis_of(op, "dim1");
  const int dim2 = axis_of(op, "dim2");
  const Diagonal diagonal(x.shape[dim1], x.shape[dim2], op.attrs.integer("offset"));
  const Shape strides = strides_of(x.shape);
  BoxSide to{diagonal.first_row * strides[dim1] + diagonal.first_column * strides[dim2]};
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (dim != dim1 && dim != dim2) to.strides.push_back(strides[dim]);
  }
  to.strides.push_back(strides[dim1] + strides[dim2]);
  Shape shape = op.operand(1).shape;
  const BoxSide from{std::max<int64_t>(op.attrs.integer("skip"), 0), strides_of(shape)};
  shape.back() = diagonal.length;
  return {{{1, shape, from, to}}};
}

BoxMoves full_moves(const Signature& op) {
  return {.background = scalar_of(op.attrs.at("value"), op.result().dtype)};
}

BoxMoves local_part_moves(const Signature& op) {
  const DType dtype = op.operand(0).dtype;
  const auto rank = static_cast<int>(op.attrs.integer("rank"));
  const Move move = Move::from_attrs(op.attrs, dtype);
  BoxMoves boxes;
  if (move.adds_partial()) boxes.background = identity_of(move.to().sharding.reduction, dtype);
  for (const Piece& piece : move.pieces_for(rank)) {
    if (element_count(piece.extent) > 0 && piece.holders != std::vector{rank})
      fail("it needs data from other ranks");
    boxes.moves.push_back(piece_move(piece, op.result().shape));
  }
  return boxes;
}

struct CopyingOp {
  const char* name;
  BoxMoves (*moves)(const Signature&);
};

constexpr CopyingOp kCopyingOps[] = {
    {"concat", concat_moves},
    {"expand", repeat_moves},
    {"fill_diagonal_tensor", diagonal_moves},
    {"flip", flip_moves},
    {"full", full_moves},
    {"local_part", local_part_moves},
    {"pad", pad_moves},
    {"pad3d", pad_moves},
    {"roll", roll_moves},
    {"set_value_with_tensor", set_value_moves},
    {"slice", slice_moves},
    {"strided_slice", slice_moves},
    {"tile", repeat_moves},
    {"transpose", transpose_moves},
};

BoxSide side_at(const Shape& start, const Shape& shape) {
  BoxSide side{0, strides_of(shape)};
  for (size_t dim = 0; dim < shape.size(); ++dim) side.offset += start[dim] * side.strides[dim];
  return side;
}

}  // namespace

const Strings& copying_op_names() {
  static const Strings names = [] {
    Strings all;
    for (const CopyingOp& op : kCopyingOps) all.emplace_back(op.name);
    return all;
  }();
  return names;
}

BoxMoves box_moves_of(const Signature& op) {
  for (const CopyingOp& known : kCopyingOps) {
    if (op.def->name == known.name) return known.moves(op);
  }
  fail_run("{} does more than copy elements", op.def->name);
}

BoxSide holder_side(const Piece& piece) {
  BoxSide side = side_at(piece.holder_start, piece.holder_shape);
  for (size_t dim = 0; dim < side.strides.size(); ++dim) side.strides[dim] *= piece.holder_step[dim];
  return side;
}

BoxSide dense_side(const Piece& piece) { return {0, strides_of(piece.extent)}; }

BoxMove piece_move(const Piece& piece, const Shape& result_shape) {
  return {0, piece.extent, holder_side(piece), side_at(piece.start, result_shape)};
}

bool is_unbroken(const Piece& piece, const BoxSide& side) {
  const Shape dense = strides_of(piece.extent);
  for (size_t dim = 0; dim < dense.size(); ++dim) {
    if (piece.extent[dim] > 1 && side.strides[dim] != dense[dim]) return false;
  }
  return true;
}

}  // namespace pirogue
