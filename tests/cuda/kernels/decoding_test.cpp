// What `fuse` makes of a transformer's layers, against the same programs as they are written.

#include "tests/cuda/kernels/fused_programs.h"

namespace pirogue::device_test {
namespace {

class Decoding : public DeviceTest {
 protected:
  void expect_fused(const std::string& body, const Strings& ops) {
    for (const Placement placement : {Placement::Aligned, Placement::Unaligned, Placement::InPlace}) {
      const KernelLibrary kernels = on_device(placement);
      for (const DType dtype : {DType::F32, DType::F16, DType::BF16})
        EXPECT_EQ(difference_when_fused({body, ops}, dtype, kernels), "") << to_string(dtype) << " of\n"
                                                                          << body;
    }
  }
};

TEST_F(Decoding, FindsAnRmsNormHoweverItIsWritten) {
  for (const auto& [rows, width] : {std::pair{"2, 3", "40"}, {"5", "7"}, {"1", "8200"}}) {
    const std::string x = input("x", fmt::format("{}, {}", rows, width)) + weight("g", width);
    expect_fused(x + "%y = rms_norm(%x, %g) {begin_norm_axis = -1, epsilon = 0.25}", {"fused_rms_norm"});
    expect_fused(x + "%y = rms_norm(%x) {begin_norm_axis = -1}", {"fused_rms_norm"});
  }
  // As transformers writes it.
  expect_fused(input("x", "3, 24") + weight("g", "24") + R"(
      %wide = cast(%x) {dtype = "f32"}
      %squares = pow(%wide) {y = 2.0}
      %mean = mean(%squares) {axis = [-1], keepdim = true}
      %epsilon = full() {shape = [1], value = 0.5, dtype = "f32"}
      %sum = add(%mean, %epsilon)
      %inverse = rsqrt(%sum)
      %unit = multiply(%wide, %inverse)
      %narrow = cast(%unit) {dtype = "T"}
      %y = multiply(%g, %narrow))",
               {"fused_rms_norm"});
}

TEST_F(Decoding, LeavesANormOfOtherDimsAlone) {
  expect_fused(input("x", "4, 4") + R"(
      %squares = square(%x)
      %mean = mean(%squares) {axis = [0], keepdim = true}
      %sum = scale(%mean) {bias = 1.0}
      %inverse = rsqrt(%sum)
      %y = multiply(%x, %inverse))",
               {"square", "mean", "scale", "rsqrt", "multiply"});
}

std::string turned(const std::string& x, const std::string& result, int shift) {
  return fmt::format(
      "%{1}_a = multiply(%{0}, %cos)\n%{1}_r = roll(%{0}) {{shifts = [{2}], axis = [-1]}}\n"
      "%{1}_b = multiply(%sin, %{1}_r)\n%{1} = add(%{1}_a, %{1}_b)\n",
      x, result, shift);
}

TEST_F(Decoding, FindsRotaryPositionsInEitherLayout) {
  for (const char* angles : {"3, 1, 16", "2, 3, 1, 16", "5, 16", "1, 3, 5, 16", "16"}) {
    expect_fused(
        input("x", "2, 3, 5, 16") + weight("cos", angles) + weight("sin", angles) + turned("x", "y", 8),
        {"fused_rotary"});
  }
  const std::string narrow = input("x", "2, 3, 6") + weight("cos", "3, 6") + weight("sin", "3, 6");
  expect_fused(narrow + R"(
      %low = slice(%x) {axes = [2], starts = [0], ends = [3]}
      %high = slice(%x) {axes = [2], starts = [3], ends = [6]}
      %negated = scale(%high) {scale = -1.0}
      %swapped = concat(%negated, %low) {axis = -1}
      %a = multiply(%x, %cos)
      %b = multiply(%swapped, %sin)
      %y = add(%b, %a))",
               {"fused_rotary"});
  const Strings unfused = {"multiply", "roll", "multiply", "add"};
  expect_fused(narrow + turned("x", "y", 2), unfused);
  expect_fused(input("x", "2, 3, 5, 6") + weight("cos", "2, 1, 5, 6") + weight("sin", "2, 1, 5, 6") +
                   turned("x", "y", 3),
               unfused);
}

TEST_F(Decoding, WritesBothCachesAtOnce) {
  const std::string operands =
      input("q", "2, 3, 4, 16") + input("k", "2, 3, 2, 16") + input("v", "2, 3, 2, 16") +
      input("keys", "2, 9, 2, 16") + input("values", "2, 9, 2, 16") + weight("cos", "3, 1, 16") +
      weight("sin", "3, 1, 16") + "%position = constant() {value = dense<i64[]>[5]}\n";
  const auto attend = [](const char* q, const char* k) {
    return fmt::format(
        "%all_k = write_slice(%keys, %{1}, %position) {{axis = 1}}\n"
        "%all_v = write_slice(%values, %v, %position) {{axis = 1}}\n"
        "%y = attention(%{0}, %all_k, %all_v, %position) {{causal = true}}",
        q, k);
  };
  expect_fused(operands + attend("q", "k"), {"fused_cache_write", "attention"});
  expect_fused(operands + turned("q", "tq", 8) + turned("k", "tk", 8) + attend("tq", "tk"),
               {"fused_cache_write", "attention"});
  expect_fused(operands + turned("k", "tk", 8) + attend("q", "tk"),
               {"fused_rotary", "fused_cache_write", "attention"});
}

TEST_F(Decoding, JoinsProductsWithTheirNormAndGate) {
  for (const auto& [rows, depth] : {std::pair{1, 72}, {3, 2120}, {2, 67}}) {
    const std::string terms = std::to_string(depth);
    const std::string operands =
        input("x", fmt::format("1, {}, {}", rows, depth)) + weight("g", terms) + weight("h", terms) +
        weight("u", terms + ", 40") + weight("w", terms + ", 40") + weight("z", terms + ", 35") +
        weight("b", "40") + fmt::format("%small = scale(%g) {{scale = {}}}\n", 1.0 / 64);
    for (const std::string norm : {"%n = rms_norm(%x, %small) {begin_norm_axis = 2}\n",
                                   "%n, %m, %s = layer_norm(%x, %small) {begin_norm_axis = 2}\n"}) {
      const std::string two =
          operands + norm + "%p = matmul(%n, %u)\n%q = matmul(%n, %w)\n%r = add(%q, %b)\n";
      expect_fused(two + "%a = silu(%r)\n%y = multiply(%p, %a)", {"fused_products"});
      expect_fused(two + "%t = matmul(%n, %z)\n%y = concat(%p, %r, %t) {axis = 2}",
                   {"fused_products", "concat"});
    }
    expect_fused(
        operands +
            "%n, %m, %s = layer_norm(%x, %g, %h) {begin_norm_axis = 2}\n%p = matmul(%n, %z)\n%y = gelu(%p)",
        {"fused_products"});
  }
}

TEST_F(Decoding, LeavesTheGateOfManyRowsToOneElementwiseKernel) {
  expect_fused(input("x", "5, 8") + weight("u", "8, 8") + weight("w", "8, 8") +
                   "%p = matmul(%x, %u)\n%a = silu(%p)\n%q = matmul(%x, %w)\n%y = multiply(%a, %q)",
               {"fused_matmul", "silu", "fused_matmul", "multiply"});
}

TEST_F(Decoding, JoinsNothingThatOthersRead) {
  const std::string two =
      input("x", "1, 64") + weight("u", "64, 64") + weight("w", "64, 64") +
      "%n = rms_norm(%x) {begin_norm_axis = 1, epsilon = 16.0}\n%p = matmul(%n, %u)\n%q = matmul(%n, %w)\n"
      "%g = multiply(%p, %q)\n";
  expect_fused(two + "%y = concat(%g, %n) {axis = 1}", {"fused_rms_norm", "fused_products", "concat"});
  expect_fused(two + "%y = concat(%g, %p) {axis = 1}", {"fused_products", "multiply", "concat"});
}

}  // namespace
}  // namespace pirogue::device_test
