#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/sharding/distribution.h"

namespace pirogue {

// A box that a rank takes from one holder, or reduces from several.
struct Piece {
  Shape extent;
  std::vector<int> holders;  // in the order of reduction; they hold boxes of one shape
  Shape holder_shape;
  Shape holder_start;  // in the holder's local tensor
  Shape holder_step;
  Shape start;  // in the rank's local result
};

// One step between two distributions of a global tensor, on any meshes. Each rank wants a box, and takes each
// part of it from a rank that holds the part: from itself if it can, else from replicas in turn.
class Move {
 public:
  Move(Shape shape, Sharding from, Distribution to);
  // From the attributes of a communication op or of `local_part`, which it checks.
  static Move from_attrs(const Attrs& attrs, DType dtype);

  const Shape& shape() const { return shape_; }
  const Sharding& from() const { return from_; }
  const Distribution& to() const { return to_; }
  // The partial axes of the source that the move reduces.
  const Axes& reduced_axes() const { return reduced_; }
  // Whether it makes a value partial. Ranks then fill what no piece covers with the reduction's identity.
  bool adds_partial() const { return !added_.empty(); }
  // Whether it only reduces, in groups whose ranks hold the same box and all want the result.
  bool is_all_reduce() const;

  // What `rank` takes. It does no work for the other ranks.
  std::vector<Piece> pieces_for(int rank) const;
  // The other ranks that take something from `rank`.
  std::vector<int> readers_of(int rank) const;
  // If the result on `rank` is one unbroken stretch of its own source, the offset in elements.
  std::optional<int64_t> view_offset(int rank) const;

  // The elements that each rank of the target mesh gets from other ranks, in mesh order.
  std::vector<int64_t> received_elements() const;
  int64_t total_received_elements() const;
  bool communicates() const;
  // The op that does it in a rank's program: a collective where one fits, else send_recv; or local_part.
  std::string_view kind() const;
  // The source mesh's axes along which data moves.
  Axes moving_axes() const;

 private:
  bool is_plainly_local() const;
  Coordinates holder_coordinates(int rank) const;
  bool contributes(const Coordinates& target, const Coordinates& holder) const;
  std::vector<int> holders_at(Coordinates coordinates) const;

  Shape shape_;
  Sharding from_;
  Distribution to_;
  bool same_mesh_;
  Axes reduced_;
  Axes added_;  // the target's partial axes that do not carry over from the source
};

// The part of `count` elements that member `index` of `members` reduces in an all-reduce.
Range all_reduce_chunk(int64_t count, int members, int index);

}  // namespace pirogue
