#include "ir/move.h"

#include <numeric>

#include "ir/error.h"

namespace pirogue {
namespace {

constexpr size_t kNumbersPerRun = 5;

bool contains(const Axes& axes, int axis) { return std::find(axes.begin(), axes.end(), axis) != axes.end(); }

size_t common_prefix(const Axes& a, const Axes& b) {
  return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
}

int64_t ceil_div(int64_t a, int64_t b) { return a > 0 ? (a + b - 1) / b : a / b; }

// The positions in `run` whose indices lie in `range`.
Range overlap(const Run& run, Range range) {
  const int64_t step = std::abs(run.step);
  const int64_t near = run.step > 0 ? range.begin - run.start : run.start - range.end + 1;
  const int64_t begin = std::max<int64_t>(ceil_div(near, step), 0);
  return {begin, std::max(begin, std::min(ceil_div(near + range.size(), step), run.count))};
}

Window window_of(const Shape& shape, const Layout& layout, size_t dim, int shard) {
  if (layout.has_windows(dim)) return layout.windows[dim][shard];
  const Range range = shard_range(shape[dim], *layout.sharding.mesh, layout.sharding.dims[dim], shard);
  return {{range.begin, range.size()}};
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

// By mesh position, the shard of a dim that lies there.
std::vector<int> shards_by_position(const Mesh& mesh, const Axes& axes) {
  std::vector<int> shards(mesh.size());
  for (const int axis : axes) {
    const int size = mesh.axes()[axis].size;
    int stride = 1;
    for (size_t later = axis + 1; later < mesh.axes().size(); ++later) stride *= mesh.axes()[later].size;
    for (int position = 0; position < mesh.size();) {
      for (int coordinate = 0; coordinate < size; ++coordinate) {
        for (int i = 0; i < stride; ++i, ++position) shards[position] = shards[position] * size + coordinate;
      }
    }
  }
  return shards;
}

std::vector<Range> all_shard_ranges(int64_t size, const Mesh& mesh, const Axes& axes) {
  std::vector<Range> ranges(shard_count(mesh, axes));
  for (size_t shard = 0; shard < ranges.size(); ++shard) {
    ranges[shard] = shard_range(size, mesh, axes, static_cast<int>(shard));
  }
  return ranges;
}

// By position in the target's mesh, how many elements a rank wants and how many of those it holds.
struct Demand {
  std::vector<int64_t> wanted;
  std::vector<int64_t> held;
};

Demand demand_of(const Shape& shape, const Sharding& from, const Layout& to) {
  const Mesh& source = *from.mesh;
  const Mesh& target = *to.sharding.mesh;
  Demand demand{std::vector<int64_t>(target.size(), 1), std::vector<int64_t>(target.size())};
  std::vector<int> source_positions(target.size());
  for (int i = 0; i < target.size(); ++i) {
    source_positions[i] = source.position_of(target.ranks()[i]);
    demand.held[i] = source_positions[i] >= 0 ? 1 : 0;
    source_positions[i] = std::max(source_positions[i], 0);
  }
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const std::vector<int> source_shards = shards_by_position(source, from.dims[dim]);
    const std::vector<int> target_shards = shards_by_position(target, to.sharding.dims[dim]);
    const std::vector<Range> have = all_shard_ranges(shape[dim], source, from.dims[dim]);
    const std::vector<Range> want = all_shard_ranges(shape[dim], target, to.sharding.dims[dim]);
    const bool windowed = to.has_windows(dim);
    for (int i = 0; i < target.size(); ++i) {
      const Range mine = have[source_shards[source_positions[i]]];
      const Range range = want[target_shards[i]];
      int64_t wanted = range.size();
      int64_t held = std::max<int64_t>(std::min(mine.end, range.end) - std::max(mine.begin, range.begin), 0);
      if (windowed) {
        const Window& window = to.windows[dim][target_shards[i]];
        wanted = size_of(window);
        held = 0;
        for (const Run& run : window) held += overlap(run, mine).size();
      }
      demand.wanted[i] *= wanted;
      demand.held[i] *= held;
    }
  }
  return demand;
}

}  // namespace

bool Layout::has_windows() const {
  return std::any_of(windows.begin(), windows.end(), [](const auto& shards) { return !shards.empty(); });
}

Ints Layout::encoded_windows() const {
  Ints numbers;
  for (int64_t dim = 0; dim < static_cast<int64_t>(windows.size()); ++dim) {
    for (int64_t shard = 0; shard < static_cast<int64_t>(windows[dim].size()); ++shard) {
      const Window& window = windows[dim][shard];
      if (window.empty()) numbers.insert(numbers.end(), {dim, shard, 0, 0, 1});
      for (const Run& run : window)
        numbers.insert(numbers.end(), {dim, shard, run.start, run.count, run.step});
    }
  }
  return numbers;
}

Layout Layout::decode(Sharding sharding, const Ints& encoded_windows, const Shape& shape) {
  Layout layout{std::move(sharding)};
  if (encoded_windows.size() % kNumbersPerRun != 0) fail("its windows must come in runs of five numbers");
  for (size_t at = 0; at < encoded_windows.size(); at += kNumbersPerRun) {
    const int64_t dim = encoded_windows[at];
    const int64_t shard = encoded_windows[at + 1];
    const Run run{encoded_windows[at + 2], encoded_windows[at + 3], encoded_windows[at + 4]};
    if (dim < 0 || dim >= static_cast<int64_t>(shape.size()))
      fail("a window is on dim {}, which is not there", dim);
    layout.windows.resize(shape.size());
    layout.windows[dim].resize(shard_count(*layout.sharding.mesh, layout.sharding.dims[dim]));
    if (shard < 0 || shard >= static_cast<int64_t>(layout.windows[dim].size()))
      fail("there is no shard {}", shard);
    if (run.count == 0) continue;
    const int64_t size = shape[dim];
    const bool sane =
        run.start >= 0 && run.start < size && run.step != 0 && run.step >= -size && run.step <= size;
    if (!sane || run.count < 0 || overlap(run, {0, size}).size() != run.count)
      fail("a window leaves dim {}", dim);
    layout.windows[dim][shard].push_back(run);
  }
  return layout;
}

std::optional<Shape> local_shape(const Shape& shape, const Layout& layout, int rank) {
  const Mesh& mesh = *layout.sharding.mesh;
  if (mesh.position_of(rank) < 0) return std::nullopt;
  const Coordinates coordinates = coordinates_at(mesh, mesh.position_of(rank));
  Shape local;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    local.push_back(
        size_of(window_of(shape, layout, dim, shard_index(mesh, layout.sharding.dims[dim], coordinates))));
  }
  return local;
}

Move::Move(Shape shape, Sharding from, Layout to)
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
          Layout::decode(attrs.sharding("to"), attrs.ints("windows"), type.shape)};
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

// Most moves keep or refine a split. Seeing that spares a count over all ranks.
bool Move::is_plainly_local() const {
  if (!same_mesh_ || shard_count(*from_.mesh, reduced_) > 1) return false;
  for (size_t dim = 0; dim < shape_.size(); ++dim) {
    const Axes& axes = from_.dims[dim];
    if (!axes.empty() &&
        (to_.has_windows(dim) || common_prefix(axes, to_.sharding.dims[dim]) < axes.size())) {
      return false;
    }
  }
  return true;
}

std::vector<int64_t> Move::received_elements() const {
  const Mesh& target = *to_.sharding.mesh;
  std::vector<int64_t> received(target.size());
  if (is_plainly_local()) return received;
  if (adds_partial()) {
    for (int position = 0; position < target.size(); ++position) {
      const int rank = target.ranks()[position];
      for (const Piece& piece : pieces_for(rank)) {
        const auto others =
            piece.holders.size() - std::count(piece.holders.begin(), piece.holders.end(), rank);
        received[position] += element_count(piece.extent) * static_cast<int64_t>(others);
      }
    }
    return received;
  }
  const Demand demand = demand_of(shape_, from_, to_);
  const int members = shard_count(*from_.mesh, reduced_);
  const std::vector<int> member_at =
      is_all_reduce() ? shards_by_position(target, reduced_) : std::vector<int>();
  for (int position = 0; position < target.size(); ++position) {
    const int64_t wanted = demand.wanted[position];
    if (member_at.empty()) {
      received[position] = wanted * members - demand.held[position];
    } else {
      const int64_t chunk = all_reduce_chunk(wanted, members, member_at[position]).size();
      received[position] = chunk * (members - 1) + wanted - chunk;
    }
  }
  return received;
}

int64_t Move::total_received_elements() const {
  if (is_plainly_local()) return 0;
  const std::vector<int64_t> received = received_elements();
  return std::accumulate(received.begin(), received.end(), int64_t{0});
}

bool Move::communicates() const { return total_received_elements() > 0; }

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
