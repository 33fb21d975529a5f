// Moves between any two shardings, as the communicator carries them out.

#include <gtest/gtest.h>

#include <set>

#include "interpreter/inspect/compare.h"
#include "ir/emitter.h"
#include "ir/text.h"
#include "tests/generators/random.h"
#include "tests/suites/tested_device.h"

namespace pirogue::testing {
namespace {

struct Reshard {
  Type type{DType::I32};
  Module module;
  Sharding from;
  Sharding to;
};

Reshard random_reshard(Random& random, bool may_be_partial) {
  Reshard reshard;
  for (int64_t dims = random.between(0, 3); dims > 0; --dims)
    reshard.type.shape.push_back(random.between(0, 11));
  if (may_be_partial)
    reshard.type.dtype = random.pick(std::vector{DType::F32, DType::I64, DType::Bool, DType::F16, DType::I8});
  Module& module = reshard.module;
  for (const Mesh& mesh : random_meshes(random)) module.add_mesh(mesh);
  reshard.from = random_sharding(random, module.meshes, reshard.type, may_be_partial);
  reshard.to = random_sharding(random, module.meshes, reshard.type, may_be_partial);

  Emitter emitter(module, module.body);
  Op data;
  data.name = "data";
  data.attrs = {{"name", "x"}};
  const ValueId x = emitter.add(data, {reshard.type})[0];
  const ValueId y = emitter.emit("reshard", {x});
  emitter.emit("fetch", {y}, {{"name", "y"}});
  module.value(x).sharding = reshard.from;
  module.value(y).sharding = reshard.to;
  return reshard;
}

// The indices of a dim that `rank` holds, found by dealing them out axis by axis.
Ints indices_on(int64_t size, const Axes& axes, const Mesh& mesh, int rank) {
  Ints indices;
  for (int64_t i = 0; i < size; ++i) indices.push_back(i);
  const Coordinates place = coordinates_at(mesh, mesh.position_of(rank));
  for (const int axis : axes) {
    Ints counts(mesh.axes()[axis].size);
    for (size_t i = 0; i < indices.size(); ++i) ++counts[i % counts.size()];
    for (int before = 0; before < place[axis]; ++before)
      indices.erase(indices.begin(), indices.begin() + counts[before]);
    indices.resize(counts[place[axis]]);
  }
  return indices;
}

// The flat indices that `rank` holds, in row-major order.
std::vector<int32_t> elements_on(const Shape& shape, const Sharding& sharding, int rank) {
  if (sharding.mesh->position_of(rank) < 0) return {};
  std::vector<int32_t> elements = {0};
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    std::vector<int32_t> finer;
    const Ints indices = indices_on(shape[dim], sharding.dims[dim], *sharding.mesh, rank);
    for (const int32_t outer : elements) {
      for (const int64_t index : indices) finer.push_back(static_cast<int32_t>(outer * shape[dim] + index));
    }
    elements = std::move(finer);
  }
  return elements;
}

TEST(Reshard, EachRankReceivesExactlyWhatItLacks) {
  for (int64_t seed = 0; seed < tested_share(600); ++seed) {
    Random random(seed);
    const Reshard reshard = random_reshard(random, false);
    SCOPED_TRACE(print_module(reshard.module));
    const Shape& shape = reshard.type.shape;
    Session session(Model(Program(reshard.module), on_tested_device({.threads = 1}, seed)));
    const Tensor numbered = Tensor::of(shape, elements_on(shape, on_first_rank(reshard.type.rank()), 0));
    const ShardedTensor result = session.run_sharded({{"x", numbered}})[0];

    for (int rank = 0; rank < reshard.module.rank_count(); ++rank) {
      const std::vector<int32_t> had = elements_on(shape, reshard.from, rank);
      const std::vector<int32_t> wants = elements_on(shape, reshard.to, rank);
      std::set<int32_t> lacks(wants.begin(), wants.end());
      for (const int32_t element : had) lacks.erase(element);
      ASSERT_EQ(session.bytes_received()[rank], lacks.size() * sizeof(int32_t)) << "rank " << rank;
      if (result.mesh().position_of(rank) < 0) continue;
      const std::span<const int32_t> got = result.local(rank).values<int32_t>();
      ASSERT_EQ(std::vector(got.begin(), got.end()), wants) << "rank " << rank;
    }
  }
}

TEST(Reshard, KeepsTheValueOfPartialTensorsOfEveryKind) {
  for (int64_t seed = 0; seed < tested_share(1000); ++seed) {
    Random random(seed);
    const Reshard reshard = random_reshard(random, true);
    SCOPED_TRACE(print_module(reshard.module));
    const Tensor x = random_tensor(random, reshard.type, reshard.type.dtype == DType::Bool ? 0 : -2, 2);
    const ShardedTensor pieces(std::make_shared<Pieces>(random_pieces(random, x, reshard.from)));
    Session session(Model(Program(reshard.module), on_tested_device({.threads = 1}, seed)));
    const ShardedTensor result = session.run_sharded({{"x", pieces}})[0];
    ASSERT_EQ(compare(result.gather(), x).max_abs_error, 0);
    // Every replica must be right, not only the one that a gather reads.
    const Pieces everywhere =
        rearrange(result.pieces(), Sharding::replicated(reshard.to.mesh, reshard.type.rank()));
    for (const Tensor& replica : everywhere.locals) ASSERT_EQ(compare(replica, x).max_abs_error, 0);
  }
}

TEST(Reshard, AnAllReduceMovesAsMuchAsAReduceScatterAndAnAllGather) {
  const Program program = Program::parse(R"(
    mesh @m = [p = 64]
    program {
      %x = data() {name = "x"} : f32[64, 10] @m[_, _] partial(sum: p)
      %y = reshard(%x) : f32[64, 10] @m[_, _]
      fetch(%y) {name = "y"}
    })");
  Random random(1);
  const Tensor x = random_tensor(random, {DType::F32, {64, 10}}, -2, 2);
  Session session{Model(program, on_tested_device({}, 1))};
  EXPECT_EQ(compare(session.run({{"x", x}})[0], x).max_abs_error, 0);
  EXPECT_EQ(session.bytes_received(), Ints(64, 2 * 63 * 10 * sizeof(float)));
}

}  // namespace
}  // namespace pirogue::testing
