// Who sends how much to whom, as the report draws it.

#include <gmock/gmock.h>

#include <numeric>

#include "interpreter/inspect/report/traffic.h"
#include "ir/text.h"

namespace pirogue {
namespace {

// By sender.
std::vector<int64_t> elements_to(const Move& move, int rank, int ranks) {
  std::vector<int64_t> elements(ranks);
  for (const Senders& run : senders_to(move, rank)) {
    for (int64_t i = 0; i < run.ranks.count; ++i)
      elements.at(run.ranks.start + i * run.ranks.step) += run.elements;
  }
  return elements;
}

TEST(Senders, AnAllReduceTakesTwoChunksFromEachOtherMember) {
  // The 10 elements make chunks of 4, 3 and 3, in the groups 0, 2, 4 and 1, 3, 5.
  const MeshRef mesh = std::make_shared<Mesh>(Mesh::parse("a=3,b=2"));
  const Move move({10}, parse_sharding("[_] partial(sum: a)", mesh), {parse_sharding("[_]", mesh)});
  EXPECT_THAT(elements_to(move, 0, 6), testing::ElementsAre(0, 0, 4 + 3, 0, 4 + 3, 0));
  EXPECT_THAT(elements_to(move, 3, 6), testing::ElementsAre(0, 3 + 4, 0, 0, 0, 3 + 3));
}

TEST(Senders, AddsUpToWhatEachRankReceives) {
  const MeshRef mesh = std::make_shared<Mesh>(Mesh::parse("a=3,b=2"));
  const MeshRef other =
      std::make_shared<Mesh>(std::vector<Mesh::Axis>{{"a", 2}, {"b", 2}}, std::vector{7, 0, 6, 3}, "n");
  std::vector<Sharding> shardings;
  for (const char* dims : {"[_, _]", "[a, _]", "[b, a]", "[_, (b, a)]", "[(a, b), _]",
                           "[b, _] partial(sum: a)", "[_, _] partial(sum: b)", "[_, _] partial(max: a, b)"}) {
    for (const MeshRef& on : {mesh, other}) shardings.push_back(parse_sharding(dims, on));
  }
  for (const Sharding& from : shardings) {
    for (const Sharding& to : shardings) {
      const Move move({5, 2}, from, {to});
      std::vector<int64_t> totals;
      for (const int rank : to.mesh->ranks()) {
        const std::vector<int64_t> elements = elements_to(move, rank, 8);
        EXPECT_EQ(elements[rank], 0);
        totals.push_back(std::accumulate(elements.begin(), elements.end(), int64_t{0}));
      }
      EXPECT_EQ(totals, move.received_elements()) << to_string(from) << " -> " << to_string(to);
    }
  }
}

}  // namespace
}  // namespace pirogue
