// Whatever the sharding, the result is that of one device.

#include <gtest/gtest.h>

#include "ir/schedule.h"
#include "ir/text.h"
#include "tests/suites/case_runner.h"
#include "tests/suites/tested_device.h"
#include "tests/support/ops_named.h"

namespace pirogue::testing {
namespace {

Case random_program(uint64_t seed) {
  ProgramGenerator generator(seed);
  Random random(~seed);
  for (int64_t ops = random.between(1, 30); ops > 0;) ops -= generator.add_any() ? 1 : 0;
  Case generated = generator.finish(static_cast<int>(random.between(2, 6)));
  if (random.one_in(3))
    set_schedule(generated.module, {.micro_batches = static_cast<int>(random.between(2, 5))});
  return generated;
}

// An op is covered by being declared with examples.
TEST(AnySharding, OfEveryOp) {
  const int64_t rounds = setting("PIROGUE_TEST_ROUNDS", tested_share(12));
  const char* only = std::getenv("PIROGUE_TEST_OP");
  for (const OpDef& def : all_ops()) {
    if (def.has(kInternal) || (only != nullptr && def.name != only)) continue;
    for (const std::string& example : def.examples) {
      int64_t done = 0;
      std::string refusal;
      std::string fault;
      const uint64_t first_seed = std::hash<std::string>()(def.name + example);
      for (int64_t attempt = 0; done < rounds && fault.empty() && attempt < rounds * 50; ++attempt) {
        ProgramGenerator generator(first_seed + attempt);
        if (!generator.add(def, example)) {
          refusal = generator.refusal();
          continue;
        }
        Case generated = generator.finish(1 + static_cast<int>(++done % 2));
        if (done % 4 == 0) set_schedule(generated.module, {.micro_batches = 3});
        fault = explain_fault(generated);
      }
      EXPECT_TRUE(fault.empty()) << def.name << ", " << fault;
      EXPECT_GT(done, 0) << def.name << " refuses its example " << example << ": " << refusal;
    }
  }
}

TEST(AnySharding, EveryOpThatCanBeSplitHasAnExample) {
  for (const OpDef& def : all_ops()) {
    if (def.has(kStandsForWeight)) continue;  // it runs at load; see narrow_weights_test.cpp
    if (def.has(kNeedsLod)) continue;         // an example has no offsets; see tests/frontend/paddle_programs
    const bool can_be_split = def.rule != nullptr || def.expand != nullptr;
    EXPECT_FALSE(can_be_split && !def.has(kInternal) && def.examples.empty()) << def.name;
  }
}

TEST(AnySharding, OfRandomPrograms) {
  const int64_t first = setting("PIROGUE_TEST_SEED", 0);
  int faults = 0;
  for (int64_t seed = first; seed < first + setting("PIROGUE_TEST_PROGRAMS", tested_share(300)) && faults < 8;
       ++seed) {
    const std::string fault = explain_fault(random_program(seed));
    EXPECT_TRUE(fault.empty()) << fault;
    faults += fault.empty() ? 0 : 1;
  }
}

TEST(AnySharding, AFailureShrinksToTheOpAtFault) {
  const auto has_softmax = [](const Case& test_case) {
    return !ops_named(test_case.module, "softmax").empty();
  };
  uint64_t seed = 0;
  while (!has_softmax(random_program(seed)) || random_program(seed).module.body.ops.size() < 30) ++seed;
  const Case small = shrink(random_program(seed), has_softmax);
  EXPECT_EQ(small.module.body.ops.size(), 3) << print_module(small.module);  // data, softmax, fetch
}

}  // namespace
}  // namespace pirogue::testing
