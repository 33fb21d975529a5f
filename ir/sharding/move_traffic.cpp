// Counts what a move sends without listing its pieces: completion asks this of very many moves.

#include "ir/sharding/move.h"

namespace pirogue {
namespace {

// Counts stop here, so that as bytes they still fit 64 bits. No machine could make such a move.
constexpr int64_t kMostCounted = int64_t{1} << 58;

int64_t capped_product(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kMostCounted : std::min(product, kMostCounted);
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
  for (size_t shard = 0; shard < ranges.size(); ++shard)
    ranges[shard] = shard_range(size, mesh, axes, static_cast<int>(shard));
  return ranges;
}

// By position in the target's mesh, how many elements a rank wants, and how many of those it holds.
// Both are products over the dims.
class Demand {
 public:
  // `new_partial` are the target's axes along which each element is wanted by one rank only.
  Demand(const Shape& shape, const Sharding& from, const Distribution& to, const Axes& new_partial)
      : source_(*from.mesh), target_(*to.sharding.mesh), source_positions_(target_.size()) {
    wanted.assign(target_.size(), 1);
    held.resize(target_.size());
    for (int i = 0; i < target_.size(); ++i) {
      const int position = source_.position_of(target_.ranks()[i]);
      held[i] = position >= 0 ? 1 : 0;
      source_positions_[i] = std::max(position, 0);
    }
    // As in Move::contributes: along an axis that splits the source each rank keeps to its own shards.
    std::vector<Axes> own_only(shape.size());
    Axes first_only;
    const bool same = same_mesh(from.mesh, to.sharding.mesh);
    for (const int axis : new_partial)
      (same && from.dim_of(axis) >= 0 ? own_only[from.dim_of(axis)] : first_only).push_back(axis);
    const std::vector<int> members = shards_by_position(target_, first_only);
    for (int i = 0; i < target_.size(); ++i) {
      if (members[i] != 0) wanted[i] = held[i] = 0;
    }
    for (size_t dim = 0; dim < shape.size(); ++dim)
      multiply_by_dim(shape[dim], from.dims[dim], to, dim, own_only[dim]);
  }

  std::vector<int64_t> wanted;
  std::vector<int64_t> held;

 private:
  void multiply_by_dim(int64_t size, const Axes& split, const Distribution& to, size_t dim,
                       const Axes& own_only) {
    if (split.empty() && to.sharding.dims[dim].empty() && !to.has_windows(dim)) {
      for (int i = 0; i < target_.size(); ++i) {
        wanted[i] *= size;
        held[i] *= size;
      }
      return;
    }
    const std::vector<int> source_shards = shards_by_position(source_, split);
    const std::vector<int> target_shards = shards_by_position(target_, to.sharding.dims[dim]);
    const std::vector<Range> have = all_shard_ranges(size, source_, split);
    const std::vector<Range> want = all_shard_ranges(size, target_, to.sharding.dims[dim]);
    const bool windowed = to.has_windows(dim);
    const auto wanted_within = [&](int position, Range range) {
      const Range box = want[target_shards[position]];
      if (!windowed)
        return std::max<int64_t>(std::min(range.end, box.end) - std::max(range.begin, box.begin), 0);
      int64_t count = 0;
      for (const Run& run : to.windows[dim][target_shards[position]]) count += overlap(run, range).size();
      return count;
    };
    for (int i = 0; i < target_.size(); ++i) {
      held[i] *= wanted_within(i, have[source_shards[source_positions_[i]]]);
      if (own_only.empty()) wanted[i] *= wanted_within(i, {0, size});
    }
    if (own_only.empty()) return;
    // The source's shards, grouped by their place along `own_only`.
    const std::vector<int> groups = shards_by_position(source_, own_only);
    std::vector<std::vector<Range>> ranges_by_group(shard_count(source_, own_only));
    std::vector<bool> listed(have.size());
    for (int position = 0; position < source_.size(); ++position) {
      if (!listed[source_shards[position]])
        ranges_by_group[groups[position]].push_back(have[source_shards[position]]);
      listed[source_shards[position]] = true;
    }
    for (int i = 0; i < target_.size(); ++i) {
      int64_t count = 0;
      for (const Range& range : ranges_by_group[groups[source_positions_[i]]])
        count += wanted_within(i, range);
      wanted[i] *= count;
    }
  }

  const Mesh& source_;
  const Mesh& target_;
  std::vector<int> source_positions_;
};

}  // namespace

// Most moves keep or refine a split. Seeing that spares a count over all ranks.
bool Move::is_plainly_local() const {
  if (!same_mesh_ || shard_count(*from_.mesh, reduced_) > 1) return false;
  for (size_t dim = 0; dim < shape_.size(); ++dim) {
    const Axes& split = from_.dims[dim];
    const Axes& wanted = to_.sharding.dims[dim];
    const bool refines =
        std::mismatch(split.begin(), split.end(), wanted.begin(), wanted.end()).first == split.end();
    if (!split.empty() && (to_.has_windows(dim) || !refines)) return false;
  }
  return true;
}

std::vector<int64_t> Move::received_elements() const {
  const Mesh& target = *to_.sharding.mesh;
  std::vector<int64_t> received(target.size());
  if (is_plainly_local()) return received;
  const Demand demand(shape_, from_, to_, added_);
  const int members = shard_count(*from_.mesh, reduced_);
  const std::vector<int> member_at =
      is_all_reduce() ? shards_by_position(target, reduced_) : std::vector<int>();
  for (int position = 0; position < target.size(); ++position) {
    const int64_t wanted = demand.wanted[position];
    if (member_at.empty()) {
      received[position] = capped_product(wanted, members) - demand.held[position];
    } else {
      const int64_t chunk = all_reduce_chunk(wanted, members, member_at[position]).size();
      received[position] = chunk * (members - 1) + wanted - chunk;
    }
  }
  return received;
}

int64_t Move::total_received_elements() const {
  if (is_plainly_local()) return 0;
  int64_t total = 0;
  for (const int64_t elements : received_elements()) total = std::min(total + elements, kMostCounted);
  return total;
}

bool Move::communicates() const { return total_received_elements() > 0; }

}  // namespace pirogue
