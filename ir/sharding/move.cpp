#include "ir/sharding/move.h"

#include "ir/support/error.h"

namespace pirogue {
namespace {

constexpr int64_t kMostPieces = int64_t{1} << 22;

bool contains(const Axes& axes, int axis) { return std::find(axes.begin(), axes.end(), axis) != axes.end(); }

size_t common_prefix(const Axes& a, const Axes& b) {
  return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
}

// The inverse of shard_index.
void set_shard(const Mesh& mesh, const Axes& axes, int shard, Coordinates& coordinates) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    coordinates[*axis] = shard % mesh.axes()[*axis].size;
    shard /= mesh.axes()[*axis].size;
  }
}

// The part of a wanted window that lies in one shard of the source.
struct Segment {
  int shard;
  int64_t shard_size;
  Run in_shard;
  int64_t start;  // in the window
};

std::vector<Segment> segments_of(const Window& window, int64_t size, const Mesh& mesh, const Axes& axes) {
  std::vector<Segment> segments;
  const int shards = shard_count(mesh, axes);
  for (int shard = 0; shard < shards; ++shard) {
    const Range held = shard_range(size, mesh, axes, shard);
    int64_t before = 0;
    for (const Run& run : window) {
      if (const Range part = overlap(run, held); part.size() > 0) {
        const Run local{run.start + part.begin * run.step - held.begin, part.size(), run.step};
        segments.push_back({shard, held.size(), local, before + part.begin});
      }
      before += run.count;
    }
  }
  return segments;
}

}  // namespace

Move::Move(Shape shape, Sharding from, Distribution to)
    : shape_(std::move(shape)),
      from_(std::move(from)),
      to_(std::move(to)),
      same_mesh_(same_mesh(from_.mesh, to_.sharding.mesh)) {
  const bool carries = same_mesh_ && from_.reduction == to_.sharding.reduction;
  for (const int axis : from_.partial) {
    if (!carries || !to_.sharding.is_partial(axis)) reduced_.push_back(axis);
  }
  for (const int axis : to_.sharding.partial) {
    if (!carries || !from_.is_partial(axis)) added_.push_back(axis);
  }
}

Move Move::from_attrs(const Attrs& attrs, DType dtype) {
  const Type type{dtype, attrs.ints("shape")};
  if (!type.is_static() || type.size() < 0) fail("its shape must be known");
  check_sharding(attrs.sharding("from"), type);
  check_sharding(attrs.sharding("to"), type);
  return {type.shape, attrs.sharding("from"),
          Distribution::decode(attrs.sharding("to"), attrs.ints("windows"), type.shape)};
}

bool Move::is_all_reduce() const {
  return same_mesh_ && !reduced_.empty() && added_.empty() && from_.dims == to_.sharding.dims &&
         !to_.has_windows();
}

// Picks the replica that `rank` reads. Callers then set the axes that split or that are reduced.
Coordinates Move::holder_coordinates(int rank) const {
  const Mesh& source = *from_.mesh;
  if (source.position_of(rank) >= 0) return coordinates_at(source, source.position_of(rank));
  Axes replicated;
  for (int axis = 0; axis < static_cast<int>(source.axes().size()); ++axis) {
    if (from_.dim_of(axis) < 0 && !from_.is_partial(axis)) replicated.push_back(axis);
  }
  Coordinates coordinates(source.axes().size());
  set_shard(source, replicated, to_.sharding.mesh->position_of(rank) % shard_count(source, replicated),
            coordinates);
  return coordinates;
}

// Along a new partial axis one rank contributes each element: the one that has it already, else the first.
bool Move::contributes(const Coordinates& target, const Coordinates& holder) const {
  return std::all_of(added_.begin(), added_.end(), [&](int axis) {
    return target[axis] == (same_mesh_ && from_.dim_of(axis) >= 0 ? holder[axis] : 0);
  });
}

std::vector<int> Move::holders_at(Coordinates coordinates) const {
  std::vector<int> holders(shard_count(*from_.mesh, reduced_));
  for (size_t member = 0; member < holders.size(); ++member) {
    set_shard(*from_.mesh, reduced_, static_cast<int>(member), coordinates);
    holders[member] = rank_at(*from_.mesh, coordinates);
  }
  return holders;
}

std::vector<Piece> Move::pieces_for(int rank) const {
  const Mesh& target = *to_.sharding.mesh;
  if (target.position_of(rank) < 0) return {};
  const Coordinates place = coordinates_at(target, target.position_of(rank));
  std::vector<std::vector<Segment>> segments;
  int64_t combinations = 1;
  for (size_t dim = 0; dim < shape_.size(); ++dim) {
    const Window window = window_of(shape_, to_, dim, shard_index(target, to_.sharding.dims[dim], place));
    segments.push_back(segments_of(window, shape_[dim], *from_.mesh, from_.dims[dim]));
    combinations *= static_cast<int64_t>(segments.back().size());
    if (combinations > kMostPieces) fail("a rank may take a tensor in {} pieces at most", kMostPieces);
  }
  std::vector<Piece> pieces;
  Coordinates holder = holder_coordinates(rank);
  for (int64_t combination = 0; combination < combinations; ++combination) {
    Piece piece;
    int64_t rest = combination;
    for (size_t dim = 0; dim < shape_.size(); ++dim) {
      const Segment& segment = segments[dim][rest % segments[dim].size()];
      rest /= static_cast<int64_t>(segments[dim].size());
      set_shard(*from_.mesh, from_.dims[dim], segment.shard, holder);
      piece.extent.push_back(segment.in_shard.count);
      piece.holder_shape.push_back(segment.shard_size);
      piece.holder_start.push_back(segment.in_shard.start);
      piece.holder_step.push_back(segment.in_shard.step);
      piece.start.push_back(segment.start);
    }
    if (!contributes(place, holder)) continue;
    piece.holders = holders_at(holder);
    pieces.push_back(std::move(piece));
  }
  return pieces;
}

std::vector<int> Move::readers_of(int rank) const {
  const std::optional<Box> held = box_of(shape_, from_, rank);
  if (!held) return {};
  const Coordinates mine = coordinates_at(*from_.mesh, from_.mesh->position_of(rank));
  const Mesh& target = *to_.sharding.mesh;
  const auto reads = [&](int position) {
    const Coordinates replica = holder_coordinates(target.ranks()[position]);
    for (int axis = 0; axis < static_cast<int>(mine.size()); ++axis) {
      if (replica[axis] != mine[axis] && from_.dim_of(axis) < 0 && !contains(reduced_, axis)) return false;
    }
    const Coordinates place = coordinates_at(target, position);
    for (size_t dim = 0; dim < shape_.size(); ++dim) {
      const Window window = window_of(shape_, to_, dim, shard_index(target, to_.sharding.dims[dim], place));
      const auto misses = [&](const Run& run) { return overlap(run, (*held)[dim]).size() == 0; };
      if (std::all_of(window.begin(), window.end(), misses)) return false;
    }
    return contributes(place, mine);
  };
  std::vector<int> readers;
  for (int position = 0; position < target.size(); ++position) {
    if (target.ranks()[position] != rank && reads(position)) readers.push_back(target.ranks()[position]);
  }
  return readers;
}

std::optional<int64_t> Move::view_offset(int rank) const {
  const std::vector<Piece> pieces = pieces_for(rank);
  if (pieces.size() != 1 || pieces[0].holders != std::vector{rank}) return std::nullopt;
  const Piece& piece = pieces[0];
  if (piece.extent != local_shape(shape_, to_, rank)) return std::nullopt;
  const Shape strides = strides_of(piece.holder_shape);
  const Shape dense = strides_of(piece.extent);
  int64_t offset = 0;
  for (size_t dim = 0; dim < shape_.size(); ++dim) {
    if (piece.extent[dim] > 1 && strides[dim] * piece.holder_step[dim] != dense[dim]) return std::nullopt;
    offset += piece.holder_start[dim] * strides[dim];
  }
  return offset;
}

Axes Move::moving_axes() const {
  Axes axes = reduced_;
  for (size_t dim = 0; dim < shape_.size(); ++dim) {
    const Axes& split = from_.dims[dim];
    const size_t kept =
        same_mesh_ && !to_.has_windows(dim) ? common_prefix(split, to_.sharding.dims[dim]) : 0;
    axes.insert(axes.end(), split.begin() + static_cast<int64_t>(kept), split.end());
  }
  std::sort(axes.begin(), axes.end());
  return axes;
}

std::string_view Move::kind() const {
  if (!communicates()) return "local_part";
  if (is_all_reduce()) return "all_reduce";
  if (to_.has_windows() || adds_partial()) return "send_recv";
  if (!same_mesh_) return from_.mesh->size() == 1 && to_.sharding.is_replicated() ? "broadcast" : "send_recv";
  Axes gained;
  bool a_dim_swaps = false;
  for (size_t dim = 0; dim < shape_.size(); ++dim) {
    const Axes& split = to_.sharding.dims[dim];
    const size_t kept = common_prefix(from_.dims[dim], split);
    gained.insert(gained.end(), split.begin() + static_cast<int64_t>(kept), split.end());
    a_dim_swaps |= kept < split.size() && kept < from_.dims[dim].size();
  }
  std::sort(gained.begin(), gained.end());
  if (!reduced_.empty())
    return gained == reduced_ && moving_axes() == reduced_ ? "reduce_scatter" : "send_recv";
  if (gained.empty()) return "all_gather";
  return gained == moving_axes() && !a_dim_swaps ? "all_to_all" : "send_recv";
}

Range all_reduce_chunk(int64_t count, int members, int index) {
  const int64_t begin = index * (count / members) + std::min<int64_t>(index, count % members);
  return {begin, begin + count / members + (index < count % members ? 1 : 0)};
}

}  // namespace pirogue
