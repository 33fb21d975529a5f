// Fails each test that has misused a double and has not taken note of it.

#include <gtest/gtest.h>

#include "tests/cuda/doubles/simulator.h"

namespace pirogue::simulated {
namespace {

class MisuseListener final : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    for (const std::string& misuse : take_misuses()) ADD_FAILURE() << "CUDA was misused: " << misuse;
    set_machine({});
  }
};

[[maybe_unused]] const bool kListens = [] {
  testing::UnitTest::GetInstance()->listeners().Append(new MisuseListener);
  return true;
}();

}  // namespace
}  // namespace pirogue::simulated
