#include "passes/buffer_assignment.h"

#include <gtest/gtest.h>

#include "ir/text.h"

namespace pirogue {
namespace {

struct Planned {
  explicit Planned(const std::string& ops)
      : module(parse_module("program {" + ops + "}", "t.pir")),
        plan(assign_buffers(module, /*nests=*/true)) {}
  Storage operator[](const std::string& name) const { return plan.values[module.find_value(name)]; }

  Module module;
  BufferAssignment plan;
};

TEST(AssignBuffers, WorksInPlaceOnlyWhereTheOperandDies) {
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

TEST(AssignBuffers, AViewKeepsItsOperandAlive) {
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

TEST(AssignBuffers, MakesAConcatsOperandsInItsResult) {
  const Planned planned(R"(
    %x = data() {name = "x"} : f32[4, 16]
    %a = exp(%x)
    %b = sin(%x)
    %rows = concat(%a, %x, %b, %a) {axis = 0}
    %c = cos(%a)
    %d = cos(%x)
    %columns = concat(%c, %d) {axis = 1}
    %s = sum(%rows)
    %t = sum(%columns)
    fetch(%s) {name = "s"}
    fetch(%t) {name = "t"})");
  EXPECT_EQ(planned["a"], planned["rows"]);
  EXPECT_EQ(planned["b"].offset, planned["rows"].offset + 2 * 256);
  EXPECT_NE(planned["c"], planned["a"]);  // it is still a part of %rows
  EXPECT_NE(planned["c"], planned["columns"]);
}

TEST(AssignBuffers, MakesAShardBesideItsHalo) {
  const Module module = parse_module(R"(
    mesh @m = [sp = 2]
    program rank 1 {
      %x = data() {name = "x"} : f32[4, 16] @m[sp, _] global_shape [8, 16]
      %a = exp(%x)
      %b = send_recv(%a) {shape = [8, 16], dtype = "f32", from = @m[sp, _], to = @m[sp, _],
                          windows = [0, 0, 0, 5, 1, 0, 1, 3, 5, 1]} : f32[5, 16]
    })",
                                     "t.pir");
  const BufferAssignment plan = assign_buffers(module, /*nests=*/true);
  EXPECT_EQ(plan.values[module.find_value("a")].offset, 64);
  EXPECT_EQ(plan.arena_bytes, 5 * 64);
  EXPECT_EQ(assign_buffers(module).arena_bytes, 9 * 64);
}

TEST(AssignBuffers, UpdatesAStateWhereItLiesAndLoadsWeightsOnce) {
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
