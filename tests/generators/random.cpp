#include "tests/generators/random.h"

#include <numeric>

#include "ir/host_tensor.h"

namespace pirogue::testing {
namespace {

template <class T>
void shuffle(Random& random, std::vector<T>& items) {
  for (size_t i = items.size(); i > 1; --i)
    std::swap(items[i - 1], items[random.between(0, static_cast<int64_t>(i) - 1)]);
}

Mesh random_mesh(Random& random, const std::string& name, bool anywhere) {
  const std::vector<std::vector<int>> shapes = {{2},    {3},    {4},    {5},    {2, 2},
                                                {2, 2}, {2, 3}, {3, 2}, {1, 3}, {2, 2, 2}};
  std::vector<Mesh::Axis> axes;
  int size = 1;
  for (const int length : random.pick(shapes)) {
    axes.push_back({std::string(1, static_cast<char>('a' + axes.size())), length});
    size *= length;
  }
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), anywhere ? static_cast<int>(random.between(0, 3)) : 0);
  if (anywhere || random.one_in(8)) shuffle(random, ranks);
  return Mesh(axes, ranks, name);
}

// What another member may hold, and what is then left for the member that carries the value.
std::pair<double, double> divide_value(Random& random, double value, Reduction reduction) {
  const auto other = static_cast<double>(random.between(0, 3));
  if (reduction == Reduction::Sum) return {other, value - other};
  if (reduction == Reduction::Max) return {value - other, value};
  if (reduction == Reduction::Min) return {value + other, value};
  if (reduction == Reduction::Prod) return other < 2 ? std::pair(1.0, value) : std::pair(-1.0, -value);
  const bool absorbing = (value != 0) == (reduction == Reduction::Or);
  return {absorbing && other < 2 ? 1 - value : value, value};
}

}  // namespace

int64_t Random::between(int64_t low, int64_t high) {
  uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return low + static_cast<int64_t>((mixed ^ (mixed >> 31)) % static_cast<uint64_t>(high - low + 1));
}

Tensor random_tensor(Random& random, const Type& type, double low, double high) {
  const double grain = is_float(type.dtype) || is_complex(type.dtype) ? 8 : 1;
  const bool complex = is_complex(type.dtype);
  Tensor numbers(complex ? DType::C128 : DType::F64, type.shape);
  auto* data = static_cast<double*>(numbers.data());
  const auto first = static_cast<int64_t>(low * grain);
  const auto last = std::max(first, static_cast<int64_t>(high * grain) - 1);
  for (int64_t i = 0; i < numbers.size() * (complex ? 2 : 1); ++i)
    data[i] = static_cast<double>(random.between(first, last)) / grain;
  return converted(numbers, type.dtype);
}

std::vector<Mesh> random_meshes(Random& random) {
  std::vector<Mesh> meshes = {random_mesh(random, "m", false)};
  if (random.one_in(5)) meshes.push_back(random_mesh(random, "n", true));
  return meshes;
}

Sharding random_sharding(Random& random, const std::vector<MeshRef>& meshes, const Type& type,
                         bool may_be_partial) {
  Sharding sharding = Sharding::replicated(random.pick(meshes), type.rank());
  Axes axes(sharding.mesh->axes().size());
  std::iota(axes.begin(), axes.end(), 0);
  shuffle(random, axes);
  for (const int axis : axes) {
    if (may_be_partial && !is_complex(type.dtype) && random.one_in(5)) {
      sharding.partial.push_back(axis);
    } else if (type.rank() > 0 && !random.one_in(4)) {
      sharding.dims[random.between(0, type.rank() - 1)].push_back(axis);
    }
  }
  std::sort(sharding.partial.begin(), sharding.partial.end());
  if (sharding.partial.empty()) return sharding;
  if (type.dtype == DType::Bool) {
    sharding.reduction = random.one_in(2) ? Reduction::And : Reduction::Or;
  } else if (type.dtype != DType::U8 && random.one_in(3)) {
    sharding.reduction = random.pick(std::vector{Reduction::Max, Reduction::Min, Reduction::Prod});
  }
  return sharding;
}

Pieces random_pieces(Random& random, const Tensor& global, const Sharding& sharding) {
  const Mesh& mesh = *sharding.mesh;
  const int members = shard_count(mesh, sharding.partial);
  if (members == 1) return scatter(global, sharding);
  std::vector<Floats> parts(members, to_doubles(global));
  for (int64_t i = 0; i < global.size(); ++i) {
    const int64_t carrier = random.between(0, members - 1);
    for (int member = 0; member < members; ++member) {
      if (member == carrier) continue;
      std::tie(parts[member][i], parts[carrier][i]) =
          divide_value(random, parts[carrier][i], sharding.reduction);
    }
  }
  Pieces pieces{type_of(global), sharding, std::vector<Tensor>(mesh.size())};
  for (int member = 0; member < members; ++member) {
    const Pieces split = scatter(converted(Tensor::of(global.shape(), parts[member]), global.dtype()),
                                 sharding.without_partial());
    for (int position = 0; position < mesh.size(); ++position) {
      if (shard_index(mesh, sharding.partial, coordinates_at(mesh, position)) == member)
        pieces.locals[position] = split.locals[position];
    }
  }
  return pieces;
}

}  // namespace pirogue::testing
