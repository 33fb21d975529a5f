#include "passes/auto/cluster_file.h"

#include <gmock/gmock.h>

#include "tests/support/errors.h"

namespace pirogue {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST(ClusterFile, ReadsUnitsAndWritesThemBack) {
  const Cluster cluster = parse_cluster(
      "\xEF\xBB\xBF// Eight to a host.\r\nflops=1.5PFLOPS\r\nmemory = 2 GiB // each\r\n"
      "ranks_per_host = 2\r\nnetwork = 400 Gb/s, 1.5e1 \u00B5s\r\nlink a = 1kB/s,0s",
      "c");
  EXPECT_EQ(cluster.flops, 1.5e15);
  EXPECT_EQ(cluster.memory, int64_t{1} << 31);
  EXPECT_EQ(cluster.network.bandwidth, 50e9);
  EXPECT_DOUBLE_EQ(cluster.network.latency, 15e-6);
  EXPECT_THAT(cluster.links_of(Mesh::parse("a=2,b=2,c=2")),
              testing::ElementsAre(Link{1000, 0}, cluster.network, Cluster{}.link));
  const std::string text = write_cluster(cluster);
  EXPECT_THAT(text, AllOf(HasSubstr("= 50 GB/s, 15 us\n"), HasSubstr("= 200 ns\n"), Not(HasSubstr("e+"))));
  EXPECT_EQ(write_cluster(parse_cluster(text, "c")), text);
  EXPECT_EQ(parse_bytes("80GB"), 80'000'000'000);
  EXPECT_EQ(parse_bytes("123"), 123);
}

TEST(ClusterFile, NamesThePlaceOfAMistake) {
  const std::pair<const char*, const char*> cases[] = {
      {"// nothing", "c: the cluster file is empty"},
      {"\nflop = 1 GFLOP/s", "c:2:1: there is no setting 'flop'; did you mean 'flops'?"},
      {"flops = 40", "c:1:9: '40' is not a number with a unit, such as 40 GFLOP/s"},
      {"memory = 80 Gb", "c:1:10: '80 Gb' is not a number with a unit"},
      {"memory = 1,5 GB", "c:1:10: '1' is not a number with a unit"},
      {"memory = 0 GB", "must be more than 0"},
      {"memory = 1e30 GB", "is too large"},
      {"op_overhead = nan s", "must be 0 or more"},
      {"memory =\nflops = 1 GFLOP/s", "c:1:1: a value such as 80 GB"},
      {"memory = 1 GB\nmemory = 2 GB", "c:2:1: 'memory' is given twice"},
      {"link = 1 GB/s", "c:1:1: a link takes a bandwidth and a latency"},
      {"link = 1 GB/s, 1 us, 2", "c:1:22: expected the end of the line"},
      {"ranks_per_host = 2.5", "c:1:18: ranks_per_host must be a whole number"},
      {"network = 1 GB/s, 1 us", "but not the ranks_per_host"},
  };
  for (const auto& bad : cases)
    EXPECT_THAT(error_from([&] { parse_cluster(bad.first, "c"); }), HasSubstr(bad.second));
  for (const char* typed : {"80G", "80g", "80 gb", "80000M"})
    EXPECT_EQ(parse_bytes(typed), 80'000'000'000) << typed;
  EXPECT_EQ(parse_bytes("512Mi"), 512 << 20);
  for (const char* bad : {"80Q", "", "-1", "0", "GB", "1 GB/s"}) EXPECT_THROW(parse_bytes(bad), Error) << bad;
}

}  // namespace
}  // namespace pirogue
