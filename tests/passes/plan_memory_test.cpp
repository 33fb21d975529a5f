#include "passes/plan_memory.h"

#include <gtest/gtest.h>

#include "ir/text.h"

namespace pirogue {
namespace {

struct Planned {
  explicit Planned(const std::string& ops)
      : module(parse_module("program {" + ops + "}", "t.pir")), plan(plan_memory(module)) {}
  Storage operator[](const std::string& name) const { return plan.values[module.find_value(name)]; }

  Module module;
  MemoryPlan plan;
};

TEST(PlanMemory, WorksInPlaceOnlyWhereTheOperandDies) {
  const Planned planned(R"(
    %x = data() {name = "x"} : f32[16, 16]
    %a = exp(%x)
    %b = relu(%a)
    %c = add_n(%a, %b)
    %d = sum(%c)
    fetch(%d) {name = "d"})");
  EXPECT_EQ(planned["a"].kind, Storage::Kind::Arena);  // never in the caller's buffer
  EXPECT_NE(planned["b"], planned["a"]);
  EXPECT_EQ(planned["c"], planned["a"]);
  EXPECT_EQ(planned["d"].kind, Storage::Kind::Output);
  EXPECT_EQ(planned.plan.arena_bytes, 2 * 1024);
}

TEST(PlanMemory, AViewKeepsItsOperandAlive) {
  const Planned planned(R"(
    %x = data() {name = "x"} : f32[4, 16]
    %a = exp(%x)
    %row = slice(%a) {axes = [0], starts = [2], ends = [3]}
    %b = add(%a, %row)
    %c = sum(%b)
    fetch(%c) {name = "c"})");
  EXPECT_EQ(planned["row"].offset, planned["a"].offset + 2 * 64);
  EXPECT_NE(planned["b"], planned["a"]);
}

TEST(PlanMemory, UpdatesAStateWhereItLiesAndLoadsWeightsOnce) {
  const Planned planned(R"(
    %at = data() {name = "at"} : i64[]
    %w = parameter() {name = "w"} : f32[4, 1]
    %row = transpose(%w) {perm = [1, 0]}
    %cache = state() {name = "cache"} : f32[100, 4]
    %next = write_slice(%cache, %row, %at) {axis = 0}
    set_state(%next) {name = "cache"})");
  EXPECT_EQ(planned["row"].kind, Storage::Kind::Loaded);
  EXPECT_EQ(planned["next"], planned["cache"]);
  EXPECT_EQ(planned.plan.arena_bytes, 0);
}

}  // namespace
}  // namespace pirogue
