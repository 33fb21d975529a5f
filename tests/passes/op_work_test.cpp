#include "passes/op_work.h"

#include <gtest/gtest.h>

#include "ir/text.h"
#include "passes/pipeline.h"
#include "tests/support/ops_named.h"

namespace pirogue {
namespace {

// A program that runs `op` on inputs %a, %b and %c of these types.
Module program_of(const Strings& types, const std::string& op) {
  std::string text = "program {\n";
  for (size_t i = 0; i < types.size(); ++i)
    text += fmt::format("%{0} = data() {{name = \"{0}\"}} : {1}\n", static_cast<char>('a' + i), types[i]);
  return parse_module(text + "%y = " + op + "\nfetch(%y) {name = \"y\"}\n}", "work.pir");
}

OpWork work_of(const Strings& types, const std::string& op) {
  const Module module = program_of(types, op);
  return op_work(signature_of(module, module.body.ops[types.size()]));
}

TEST(OpWork, CountsTheMultiplyAddsOfProducts) {
  const OpWork product = work_of({"f32[7, 2, 3]", "f32[3, 5]"}, "matmul(%a, %b)");
  EXPECT_DOUBLE_EQ(product.flops, 2 * 7 * 2 * 3 * 5);
  EXPECT_DOUBLE_EQ(product.bytes, 4 * (42 + 15 + 70));
  EXPECT_DOUBLE_EQ(
      work_of({"f32[2, 6, 9, 9]", "f32[4, 3, 3, 3]"}, "conv2d(%a, %b) {groups = 2, strides = [2, 2]}").flops,
      2 * (2 * 4 * 4 * 4) * (3 * 3 * 3));
  EXPECT_DOUBLE_EQ(
      work_of({"f32[1, 6, 5, 5]", "f32[6, 4, 2, 2]"}, "conv2d_transpose(%a, %b) {strides = [2, 2]}").flops,
      2 * (6 * 5 * 5) * (4 * 2 * 2));
  // Four queries see 1, 2, 3 and 4 keys.
  const std::string heads = "f32[1, 4, 3, 8]";
  EXPECT_DOUBLE_EQ(work_of({heads, heads, heads}, "attention(%a, %b, %c) {causal = true}").flops,
                   2 * 2 * 10 * 3 * 8);
}

TEST(OpWork, CountsOnlyTheBytesThatAreTouched) {
  EXPECT_DOUBLE_EQ(work_of({"f32[4, 6]", "f32[6]"}, "multiply(%a, %b)").bytes, 4 * (24 + 6 + 24));
  EXPECT_DOUBLE_EQ(work_of({"f32[4, 6]"}, "reshape(%a) {shape = [24]}").bytes, 0);
  EXPECT_DOUBLE_EQ(work_of({"f32[4, 6]"}, "slice(%a) {axes = [1], starts = [1], ends = [3]}").bytes, 4 * 16);
  EXPECT_DOUBLE_EQ(work_of({"i64[2]", "f32[1000, 8]"}, "embedding(%a, %b)").bytes, 16 + 4 * 32);
  EXPECT_DOUBLE_EQ(work_of({"f32[99, 8]", "f32[1, 8]", "i64[]"}, "write_slice(%a, %b, %c) {axis = 0}").bytes,
                   8 + 4 * 16);
}

TEST(OpWork, GivesARankItsShare) {
  const Module module = program_of({"f32[8, 6]", "f32[6, 10]"}, "matmul(%a, %b)");
  const Signature op = signature_of(module, module.body.ops[2]);
  EXPECT_DOUBLE_EQ(op_work(op, rule_of(op), {{{4, 2}, {2, 10}}, {{4, 10}}}).flops, 2 * 4 * 2 * 10);
}

TEST(OpWork, CountsAFusedProductAsThePlainOne) {
  Module module = program_of({"f32[1, 9, 9, 6]", "f32[4, 3, 3, 3]"},
                             R"(conv2d(%a, %b) {groups = 2, data_format = "NHWC"})");
  PassManager({"partition", "fuse"}).run(module, {.target = {.fuses = true, .panel_width = 16}});
  const std::vector<const Op*> fused = ops_named(module, "fused_conv2d");
  ASSERT_EQ(fused.size(), 1);
  EXPECT_DOUBLE_EQ(op_work(signature_of(module, *fused[0])).flops, 2 * (7 * 7 * 4) * (3 * 3 * 3));
}

}  // namespace
}  // namespace pirogue
