// Runs the fuzz targets without libFuzzer: on a sample of their seeds, and on every input that has ever
// broken one.

#include <gmock/gmock.h>

#include <filesystem>

#include "frontend/files/mapped_file.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/targets.h"

namespace pirogue::fuzz {
namespace {

namespace fs = std::filesystem;

const fs::path kFindings = PIROGUE_SOURCE_DIR "/tests/fuzz/findings";

// Fuzzing from seeds that are refused would reach little.
TEST(FuzzSeeds, MostAreTakenAndNoneIsAFault) {
  constexpr size_t kMostReplayed = 100;
  for (const FuzzTarget& target : fuzz_targets()) {
    const std::vector<std::string> seeds = seeds_of(target.name);
    const size_t step = 1 + seeds.size() / kMostReplayed;
    size_t taken = 0;
    for (size_t i = 0; i < seeds.size(); i += step) taken += target.refusal_of(seeds[i]).empty() ? 1 : 0;
    EXPECT_GT(2 * taken * step, seeds.size()) << target.name;
  }
}

// The text form's findings say on their first line how they end: `// taken` or `// refused: MESSAGE`.
void expect_stated_outcome(std::string_view text, const std::string& refusal) {
  constexpr std::string_view kRefused = "// refused: ";
  const std::string_view line = text.substr(0, text.find('\n'));
  if (line.starts_with(kRefused)) {
    EXPECT_THAT(refusal, testing::HasSubstr(std::string(line.substr(kRefused.size()))));
  } else {
    EXPECT_EQ(line, "// taken");
    EXPECT_EQ(refusal, "");
  }
}

TEST(FuzzFindings, StayFixed) {
  int count = 0;
  for (const fs::directory_entry& folder : fs::directory_iterator(kFindings)) {
    const FuzzTarget* target = find_fuzz_target(folder.path().filename().string());
    ASSERT_NE(target, nullptr) << folder.path();
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      SCOPED_TRACE(entry.path());
      const MappedFile file(entry.path());
      std::string refusal;
      EXPECT_NO_THROW(refusal = target->refusal_of(file.bytes()));
      if (target->name == "text") expect_stated_outcome(file.bytes(), refusal);
      ++count;
    }
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace pirogue::fuzz
