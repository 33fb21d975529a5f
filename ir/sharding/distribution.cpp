#include "ir/sharding/distribution.h"

#include <array>

#include "ir/support/error.h"

namespace pirogue {
namespace {

constexpr size_t kNumbersPerRun = 5;

int64_t ceil_div(int64_t a, int64_t b) { return a > 0 ? (a + b - 1) / b : a / b; }

// Windows may repeat indices, so what a rank holds can be larger than the tensor.
void check_largest_part(const Distribution& distribution, Shape shape) {
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (!distribution.has_windows(dim)) continue;
    shape[dim] = 0;
    for (const Window& window : distribution.windows[dim]) {
      int64_t size = 0;
      for (const Run& run : window) size = element_count(std::array{size + run.count});
      shape[dim] = std::max(shape[dim], size);
    }
  }
  element_count(shape);
}

}  // namespace

Range overlap(const Run& run, Range range) {
  const int64_t step = std::abs(run.step);
  const int64_t near = run.step > 0 ? range.begin - run.start : run.start - range.end + 1;
  const int64_t begin = std::max<int64_t>(ceil_div(near, step), 0);
  return {begin, std::max(begin, std::min(ceil_div(near + range.size(), step), run.count))};
}

Window window_of(const Shape& shape, const Distribution& distribution, size_t dim, int shard) {
  if (distribution.has_windows(dim)) return distribution.windows[dim][shard];
  const Range range =
      shard_range(shape[dim], *distribution.sharding.mesh, distribution.sharding.dims[dim], shard);
  return {{range.begin, range.size()}};
}

bool Distribution::has_windows() const {
  return std::any_of(windows.begin(), windows.end(), [](const auto& shards) { return !shards.empty(); });
}

Ints Distribution::encoded_windows() const {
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

Distribution Distribution::decode(Sharding sharding, const Ints& encoded_windows, const Shape& shape) {
  Distribution distribution{std::move(sharding)};
  if (encoded_windows.size() % kNumbersPerRun != 0) fail("its windows must come in runs of five numbers");
  for (size_t at = 0; at < encoded_windows.size(); at += kNumbersPerRun) {
    const int64_t dim = encoded_windows[at];
    const int64_t shard = encoded_windows[at + 1];
    const Run run{encoded_windows[at + 2], encoded_windows[at + 3], encoded_windows[at + 4]};
    if (dim < 0 || dim >= static_cast<int64_t>(shape.size()))
      fail("a window is on dim {}, which is not there", dim);
    distribution.windows.resize(shape.size());
    distribution.windows[dim].resize(
        shard_count(*distribution.sharding.mesh, distribution.sharding.dims[dim]));
    if (shard < 0 || shard >= static_cast<int64_t>(distribution.windows[dim].size()))
      fail("there is no shard {}", shard);
    if (run.count == 0) continue;
    const int64_t size = shape[dim];
    const bool sane =
        run.start >= 0 && run.start < size && run.step != 0 && run.step >= -size && run.step <= size;
    if (!sane || run.count < 0 || overlap(run, {0, size}).size() != run.count)
      fail("a window leaves dim {}", dim);
    distribution.windows[dim][shard].push_back(run);
  }
  if (distribution.has_windows()) check_largest_part(distribution, shape);
  return distribution;
}

std::optional<Shape> local_shape(const Shape& shape, const Distribution& distribution, int rank) {
  const Mesh& mesh = *distribution.sharding.mesh;
  if (mesh.position_of(rank) < 0) return std::nullopt;
  const Coordinates coordinates = coordinates_at(mesh, mesh.position_of(rank));
  Shape local;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    local.push_back(size_of(window_of(shape, distribution, dim,
                                      shard_index(mesh, distribution.sharding.dims[dim], coordinates))));
  }
  return local;
}

}  // namespace pirogue
