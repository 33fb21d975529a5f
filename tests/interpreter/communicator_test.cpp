// What every communicator must do. It runs with threads, and with MPI.

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>

#include "ir/host_tensor.h"
#include "ir/text.h"
#include "tests/generators/random.h"
#include "tests/interpreter/transport.h"

namespace pirogue::testing {
namespace {

using Numbers = std::vector<float>;

MeshRef mesh_of(std::string_view axes, std::vector<int> ranks = {}) {
  return std::make_shared<Mesh>(Mesh::parse(axes).axes(), std::move(ranks));
}

Move move_on(const MeshRef& mesh, Shape shape, std::string_view from, std::string_view to) {
  return {std::move(shape), parse_sharding(from, mesh), {parse_sharding(to, mesh)}};
}

// `operands` and `results` are by rank.
void expect_move(const Move& move, std::string_view kind, const std::vector<Numbers>& operands,
                 const std::vector<Numbers>& results) {
  EXPECT_EQ(move.kind(), kind);
  on_ranks(static_cast<int>(operands.size()), [&](int rank, Communicator& communicator) {
    cpu::ThreadPool pool(1);
    const Exchange exchange(move, DType::F32, rank);
    for (int run = 0; run < 2; ++run) {
      Numbers result(results[rank].size(), -1);
      communicator.run(exchange, operands[rank].data(), result.data(), pool);
      EXPECT_EQ(result, results[rank]) << "rank " << rank;
    }
  });
}

TEST(Communicator, GathersUnevenRowsAndColumns) {
  const MeshRef mesh = mesh_of("p=3");
  const Numbers all = {1, 2, 3, 4, 5, 6, 7, 8};
  expect_move(move_on(mesh, {4, 2}, "[p, _]", "[_, _]"), "all_gather", {{1, 2, 3, 4}, {5, 6}, {7, 8}},
              {all, all, all});
  expect_move(move_on(mesh, {4, 2}, "[_, p]", "[_, _]"), "all_gather", {{1, 3, 5, 7}, {2, 4, 6, 8}, {}},
              {all, all, all});
}

// Rank 0 finishes them in the other order, and there are more than a rank has slots for.
TEST(Communicator, FinishesExchangesInAnyOrder) {
  constexpr int kCount = 300;
  const MeshRef mesh = mesh_of("p=3");
  on_ranks(3, [&](int rank, Communicator& communicator) {
    cpu::ThreadPool pool(1);
    std::vector<Exchange> exchanges;
    std::vector<Numbers> operands, results(kCount, Numbers(3));
    for (int i = 0; i < kCount; ++i) {
      exchanges.emplace_back(move_on(mesh, {3}, i % 3 == 0 ? "[_] partial(sum: p)" : "[p]", "[_]"),
                             DType::F32, rank);
      operands.emplace_back(i % 3 == 0 ? 3 : 1, static_cast<float>(i + rank));
    }
    for (int i = 0; i < kCount; ++i)
      communicator.start(exchanges[i], operands[i].data(), results[i].data(), pool);
    for (int turn = 0; turn < kCount; ++turn) {
      const int i = rank == 0 ? kCount - 1 - turn : turn;
      communicator.finish(exchanges[i], pool);
      const auto first = static_cast<float>(i);
      EXPECT_EQ(results[i], i % 3 == 0 ? Numbers(3, 3 * first + 3) : (Numbers{first, first + 1, first + 2}));
    }
  });
}

TEST(Communicator, TurnsRowsIntoColumns) {
  expect_move(move_on(mesh_of("p=2"), {3, 3}, "[p, _]", "[_, p]"), "all_to_all",
              {{1, 2, 3, 4, 5, 6}, {7, 8, 9}}, {{1, 2, 4, 5, 7, 8}, {3, 6, 9}});
}

TEST(Communicator, TurnsColumnsIntoRowsOnThreeRanks) {
  expect_move(move_on(mesh_of("p=3"), {2, 4}, "[_, p]", "[p, _]"), "all_to_all",
              {{1, 2, 5, 6}, {3, 7}, {4, 8}}, {{1, 2, 3, 4}, {5, 6, 7, 8}, {}});
}

TEST(Communicator, KeepsEachGroupOfAMeshToItself) {
  const MeshRef mesh = mesh_of("a=2,b=2", {3, 1, 0, 2});
  expect_move(move_on(mesh, {2}, "[b] partial(sum: a)", "[b]"), "all_reduce", {{1}, {20}, {300}, {4000}},
              {{4001}, {320}, {320}, {4001}});
}

// In f32, 1e8 + 1 is 1e8. So only the order 0, 1, 2, 3 gives these sums.
TEST(Communicator, ReducesInRankOrder) {
  const MeshRef mesh = mesh_of("p=4");
  const std::vector<Numbers> terms = {{1e8, 1, 1}, {1, 1e8, 2}, {-1e8, -1e8, 1e8}, {1, 2, -1e8}};
  const Numbers sums = {1, 2, 0};
  expect_move(move_on(mesh, {3}, "[_] partial(sum: p)", "[_]"), "all_reduce", terms,
              {sums, sums, sums, sums});
  expect_move(move_on(mesh, {3}, "[_] partial(sum: p)", "[p]"), "reduce_scatter", terms, {{1}, {2}, {0}, {}});
}

TEST(Communicator, BroadcastsToAnotherMesh) {
  const Move move({2}, Sharding::replicated(mesh_of("one=1", {2}), 1),
                  {Sharding::replicated(mesh_of("p=2", {0, 3}), 1)});
  expect_move(move, "broadcast", {{}, {}, {5, 6}, {}}, {{5, 6}, {}, {}, {5, 6}});
}

TEST(Communicator, FetchesWindowsBackwardAndInSeveralRuns) {
  const Sharding split = parse_sharding("[p]", mesh_of("p=2"));
  const std::vector<Window> windows = {{{5, 3, -1}, {0, 1, 1}}, {{0, 2, 2}, {1, 1, 1}}};
  expect_move({{6}, split, {split, {windows}}}, "send_recv", {{0, 1, 2}, {3, 4, 5}},
              {{5, 4, 3, 0}, {0, 2, 1}});
}

// Numbers whose sums round, so that another order would show.
Tensor rough_tensor(Random& random, DType dtype, const Shape& shape) {
  Numbers numbers(element_count(shape));
  for (float& number : numbers) number = static_cast<float>(random.between(-9999, 9999)) / 997;
  return converted(Tensor::of(shape, numbers), dtype);
}

// The expected pieces are put together on one thread, with no communicator and in one round.
TEST(Communicator, GivesTheSameBitsAndCountsForAnyMove) {
  for (uint64_t seed = 0; seed < (PIROGUE_SLOW_BUILD ? 100 : 400); ++seed) {
    Random random(seed);
    Type type{random.pick(std::vector{DType::F32, DType::F16, DType::F64, DType::I8, DType::Bool})};
    for (int64_t dims = random.between(0, 3); dims > 0; --dims) type.shape.push_back(random.between(0, 13));
    Module module;
    for (const Mesh& mesh : random_meshes(random)) module.add_mesh(mesh);
    Pieces before{type, random_sharding(random, module.meshes, type, true)};
    const Move move(type.shape, before.sharding, {random_sharding(random, module.meshes, type, true)});
    for (const int rank : before.sharding.mesh->ranks())
      before.locals.push_back(
          rough_tensor(random, type.dtype, shape_of(*box_of(type.shape, move.from(), rank))));
    const Pieces after = rearrange(before, move.to().sharding);
    const Ints received = move.received_elements();

    on_ranks(module.rank_count(), [&](int rank, Communicator& communicator) {
      const int source = before.sharding.mesh->position_of(rank);
      const int target = after.sharding.mesh->position_of(rank);
      const Tensor expected = target >= 0 ? after.locals[target] : Tensor();
      std::string result(expected.byte_size(), '?');
      cpu::ThreadPool pool(1);
      communicator.run(Exchange(move, type.dtype, rank), source >= 0 ? before.locals[source].data() : nullptr,
                       target >= 0 ? result.data() : nullptr, pool);
      SCOPED_TRACE(fmt::format("seed {}, rank {}: {} from {} to {}", seed, rank, to_string(type),
                               to_string(move.from()), to_string(after.sharding)));
      EXPECT_TRUE(result.empty() || std::memcmp(result.data(), expected.data(), result.size()) == 0);
      EXPECT_EQ(communicator.bytes_received(), target >= 0 ? received[target] * byte_size(type.dtype) : 0);
    });
  }
}

// Too large to be sent before the receiver asks, and overwritten as soon as each call returns.
TEST(Communicator, IsDoneWithTheOperandWhenItReturns) {
  constexpr int kRanks = 3;
  constexpr int64_t kCount = 10'001;
  const Move move = move_on(mesh_of("p=3"), {kCount}, "[_] partial(sum: p)", "[_]");
  on_ranks(kRanks, [&](int rank, Communicator& communicator) {
    cpu::ThreadPool pool(1);
    const Exchange exchange(move, DType::I32, rank);
    std::vector<int32_t> terms(kCount);
    std::vector<int32_t> sums(kCount);
    for (int run = 0; run < 5; ++run) {
      std::iota(terms.begin(), terms.end(), run * rank);
      communicator.run(exchange, terms.data(), sums.data(), pool);
      int wrong = 0;
      for (int i = 0; i < kCount; ++i) wrong += sums[i] != kRanks * i + run * (0 + 1 + 2) ? 1 : 0;
      EXPECT_EQ(wrong, 0);
    }
  });
}

}  // namespace
}  // namespace pirogue::testing
