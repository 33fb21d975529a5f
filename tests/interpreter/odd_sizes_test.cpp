// Each op's examples with one number made odd: an empty dim, or an attribute that is zero, negative or huge.
// The op must refuse it with an error, or give the same under any sharding.

#include <gtest/gtest.h>

#include "tests/suites/case_runner.h"

namespace pirogue::testing {
namespace {

Strings odd_variants(const std::string& example) {
  const size_t attrs = std::min(example.find('{'), example.size());
  Strings variants;
  for (size_t at = 1; at < example.size(); ++at) {
    const bool starts_item = example[at - 1] == '[' || example[at - 1] == ' ';
    const size_t end = example.find_first_of(",]} .", at);
    if (!starts_item || (example[at] != '$' && std::isdigit(example[at]) == 0)) continue;
    if (end == std::string::npos || example[end] == '.') continue;
    if (at > attrs) {
      for (const char* odd : {"0", "-1", "4611686018427387904", "-9223372036854775807"})
        variants.push_back(std::string(example).replace(at, end - at, odd));
      continue;
    }
    // A size with a name is emptied wherever it stands.
    const std::string size = example.substr(at, end - at);
    std::string emptied = std::string(example).replace(at, size.size(), "0");
    for (size_t next = 0; size[0] == '$' && (next = emptied.find(size)) != std::string::npos;)
      emptied.replace(next, size.size(), "0");
    if (emptied.find("..0") == std::string::npos) variants.push_back(emptied);
  }
  std::sort(variants.begin(), variants.end());
  variants.erase(std::unique(variants.begin(), variants.end()), variants.end());
  return variants;
}

TEST(OddSizes, AreRefusedOrComputedRightly) {
  const char* only = std::getenv("PIROGUE_TEST_OP");
  int accepted = 0;
  int variants = 0;
  for (const OpDef& def : all_ops()) {
    if (def.has(kInternal) || (only != nullptr && def.name != only)) continue;
    for (const std::string& example : def.examples) {
      for (const std::string& variant : odd_variants(example)) {
        if (PIROGUE_SLOW_BUILD && ++variants % 7 != 0) continue;
        ProgramGenerator generator(std::hash<std::string>()(def.name + variant));
        if (!generator.add(def, variant)) continue;
        ++accepted;
        EXPECT_EQ(explain_fault(generator.finish(1)), "") << def.name << " " << variant;
      }
    }
  }
  EXPECT_GT(accepted, 0);
}

}  // namespace
}  // namespace pirogue::testing
