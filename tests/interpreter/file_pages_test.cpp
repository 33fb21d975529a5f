#include "ir/support/file_pages.h"

#include <gtest/gtest.h>

#include <numeric>

#include "frontend/data/npy.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

constexpr int64_t kCount = 1 << 20;

// Of the mapping of that file.
int64_t resident_kib(const std::string& file) {
  std::ifstream maps("/proc/self/smaps");
  std::string word;
  while (maps >> word && !word.ends_with(file)) continue;
  while (maps >> word && word != "Rss:") continue;
  int64_t kib = -1;
  maps >> kib;
  return kib;
}

TEST(FilePages, AreReleasedButWhatWasWrittenStays) {
  Tensor own(DType::I32, {kCount});
  std::iota(own.values<int32_t>().begin(), own.values<int32_t>().end(), 0);
  const Scratch scratch;
  write_npy(own, scratch.path("pages.npy"));
  Tensor mapped = read_npy(MappedFile(scratch.path("pages.npy")));
  const auto sum_of = [](const Tensor& tensor) {
    return std::accumulate(tensor.values<int32_t>().begin(), tensor.values<int32_t>().end(), int64_t{0});
  };
  constexpr int64_t kSum = kCount * (kCount - 1) / 2;
  mapped.values<int32_t>()[kCount / 2] += 5;
  ASSERT_EQ(sum_of(mapped), kSum + 5);
  ASSERT_GE(resident_kib("/pages.npy"), 4096);

  release_file_pages(mapped);
  release_file_pages(own);
  EXPECT_LT(resident_kib("/pages.npy"), 256);
  EXPECT_EQ(sum_of(mapped), kSum + 5);
  EXPECT_EQ(sum_of(own), kSum);
}

}  // namespace
}  // namespace pirogue
