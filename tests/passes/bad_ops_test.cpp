// Programs that no exporter would write. Each must be refused with its cause, or be planned at once.

#include <gmock/gmock.h>

#include <numeric>

#include "ir/ops/limits.h"
#include "ir/sharding/move.h"
#include "ir/text.h"
#include "kernels/kernel.h"
#include "passes/pipeline.h"
#include "pirogue/model.h"
#include "tests/support/errors.h"

namespace pirogue {
namespace {

struct BadProgram {
  std::string ops;
  std::string message;
};

std::string data_op(const std::string& name, const std::string& type) {
  return fmt::format("%{0} = data() {{name = \"{0}\"}} : {1}\n", name, type);
}

// The error on the way to the program of rank 0, with `%y` as the output.
std::string planning_error(const std::string& ops,
                           const Strings& passes = PassManager::names_of(Stage::Import, Stage::Partition)) {
  PassContext context;
  context.evaluate = [](const Signature& op, const std::vector<Tensor>& operands) {
    cpu::ThreadPool pool(1);
    return evaluate(reference_kernels(), op, operands, pool);
  };
  return error_from([&] {
    Module module = parse_module(
        "mesh @m = [tp = 2] mesh @one = [a = 1] ranks [1] program {" + ops + "\nfetch(%y) {name = \"y\"}}",
        "t.pir");
    PassManager(passes).run(module, context);
  });
}

void expect_refusals(const std::vector<BadProgram>& cases) {
  for (const BadProgram& bad : cases) {
    EXPECT_THAT(planning_error(bad.ops),
                testing::AllOf(testing::StartsWith("t.pir:"), testing::HasSubstr(bad.message)))
        << bad.ops;
  }
}

TEST(BadOps, AnAttributeOutOfRangeIsRefused) {
  const std::string x = data_op("x", "f32[1, 1, 4, 4]");
  const std::string tall = data_op("x", "f32[1, 1, 1099511627776, 1]");
  std::string operands = "%x";
  for (int i = 0; i < 64; ++i) operands += ", %x";
  expect_refusals({
      {"%y = full() {shape = [-9223372036854775808], value = 0}", "'shape' must lie between -2^48 and 2^48"},
      {"%y = arange() {end = 4, skip = 9223372036854775807}", "'skip' must lie between"},
      {x + "%e = full() {shape = [1], value = inf} %y = slice(%x) {axes = 0, starts = 0, ends = %e}",
       "'ends' must hold integers, not inf"},
      {R"(%y = data() {name = "x", lod_level = -1} : f32[2])", "lod_level must be from 0 to 12"},
      {tall + "%y = pool2d(%x) {kernel_size = [2000000000, 1], adaptive = true}", "is too large"},
      {tall + data_op("w", "f32[1, 1, ?, 1]") + "%y = conv2d_transpose(%x, %w) {strides = [2000000000, 1]}",
       "is too large"},
      {x + "%y = nearest_interp(%x) {out_size = [9, 9], scale = 1e-44, align_corners = false}",
       "is too small"},
      {data_op("x", "f32[1, 1, 4, 0]") + "%y = nearest_interp(%x) {scale = [1.0, inf]}", "cannot be scaled"},
      {x + "%y = nearest_interp(%x) {out_size = [2000000000, 4], part_of = [4, 0, 2000000000, 4, 0, 4]}",
       "does not fit"},
      {tall + "%y = unfold(%x) {kernel_sizes = [2000000000, 1]}", "may be 8192 at most"},
      {tall + "%y = unbind(%x) {axis = 2}", "1 to 8192 parts"},
      {tall + "%y = prior_box(%x, %x) {min_sizes = [2.0]}", "more than 16777216 numbers"},
      {data_op("x", "f32[1, 1, 1, 1, 2]") +
           R"(%y = pad3d(%x) {paddings = [2000000000, 0, 0, 0, 0, 0], mode = "circular"})",
       "may be 65536 wide"},
      {data_op("x", "f32[]") + "%y = meshgrid(" + operands + ")", "at most 12 operands"},
      {data_op("x", "f32[]") + "%y = einsum(" + operands + R"() {equation = ""})", "at most 64 operands"},
  });
}

TEST(BadOps, AValueOfTheWrongKindIsRefused) {
  const std::string x = data_op("x", "f32[1, 1, 4, 4]");
  const std::string state = R"(%s = state() {name = "s"} : f32[4] @m[tp] )";
  expect_refusals({
      {x + data_op("s", "i64[0]") + "%y = conv2d(%x, %x) {strides = %s}", "strides must be constant"},
      {x + data_op("k", "bool[]") + "%y = sum(%x) {keepdim = %k}", "'keepdim' must be constant"},
      {x + data_op("a", "i64[]") + "%y = stack(%x) {axis = %a}", "its axis must be constant"},
      {x + data_op("s", "i64[1]") + "%y = reshape(%x, %s) {shape = %s}", "'shape' is given twice"},
      {x + data_op("s", "list<i64[1]>") + "%y = reshape(%x, %s)", "cannot come from a tensor of type list<"},
      {data_op("n", "i64[]") + R"(%y = data() {name = "x", lod_level = %n} : f32[2])", "must be constant"},
      {data_op("y", "list<bool[]>") + "if(%y) then { yield() } else { yield() }", "must be a single bool"},
      {data_op("y", "f32[]") + state + R"(set_state(%y) {name = "s"})", "the state 's' is f32[4], not f32[]"},
      // The length of the shape is known only after folding.
      {x + state + R"(%e = numel(%x) %d = arange() {end = %e, start = 14} %z = full() {shape = %d, value = 0}
          %y = assign(%x) set_state(%z) {name = "s"})",
       "the state 's' is f32[4], not f32[14, 15]"},
  });
}

TEST(BadOps, AMalformedLegacyOpIsRefused) {
  const std::string x = data_op("x", "f32[2, 2]");
  const auto slots = [](const std::string& inputs) {
    return "input_slots = [" + inputs + R"(], output_slots = ["Out"]} : f32[2, 2] )";
  };
  expect_refusals({
      {x + R"(%y = legacy.fc(%x, %x) {activation_type = "legacy.a", )" + slots(R"("Input", "W")"),
       "there is no activation 'legacy.a'"},
      {x + "%y = legacy.scale(%x) {bias = %x, " + slots(R"("X")"), "'bias' must be constant"},
      {x + "%y = legacy.scale(%x, none) {" + slots(R"("X", "ScaleTensor")") + "region {}",
       "it takes no regions"},
      {R"(%y = legacy.assign_value() {shape = [1099511627776], dtype = "f32", values = [1.0], )" + slots(""),
       "1 values do not fill"},
      {data_op("x", "f32[2]") + "%r = legacy.relu(%x) {" + slots(R"("X")") + "%y = exp(%r)",
       "%y is f32[2], not f32[2, 2]"},
  });
}

TEST(BadOps, LoopsWhoseTypesSettleOnlyAfterVeryManyTurnsAreRefused) {
  std::string loop = "%r0 = assign(%x)";
  for (int level = 1; level <= 40; ++level) {
    loop = fmt::format(
        "%r{0} = while(%c, %x) do (%a{0}: f32[?]) {{ {1} %n{0} = concat(%a{0}, %r{2}) yield(%c, %n{0}) }}",
        level, loop, level - 1);
  }
  const std::string inputs = data_op("c", "bool[]") + data_op("x", "f32[1]");
  expect_refusals({{inputs + loop + "%y = assign(%r40)", "too deeply nested"}});
}

TEST(BadOps, VastTensorsArePlannedWithoutTablesOfTheirSize) {
  const std::string tall = data_op("x", "f32[1, 1, 1099511627776, 2] @m[_, _, tp, _]");
  for (const std::string& ops : {
           tall + "%y = pool2d(%x) {kernel_size = [2, 1], strides = [3, 1]}",
           data_op("x", "f32[2, 1099511627776] @m[_, tp]") + "%y = roll(%x) {shifts = 1}",
           data_op("x", "f32[1, 1, 2000000000, 1] @m[_, _, tp, _]") +
               "%y = max_pool2d_with_index(%x) {kernel_size = [1, 1]}",
           data_op("x", "f32[1, 1, 4, 4] @m[_, _, tp, _]") +
               "%y = bicubic_interp(%x) {out_size = [2000000000, 4]}",
           data_op("x", "f32[1, 1, 1099511627776, 0]") + "%y = prior_box(%x, %x) {min_sizes = [2.0]}",
           std::string("%x = full() {shape = [1099511627776, 0], value = 1} %y = sum(%x)"),
           // The stated size is wrong, which only the run may find.
           std::string("%x = full() {shape = [2], value = 1} %y = nonzero(%x) : i64[5, 1]"),
       }) {
    EXPECT_EQ(planning_error(ops), "no error") << ops;
  }
}

// Beyond kLongestListedDim a rank also fetches the gaps between its windows.
TEST(BadOps, AVeryLongPoolingWithGapsIsStillRight) {
  std::vector<float> ramp(3 * (kLongestListedDim + 1));
  std::iota(ramp.begin(), ramp.end(), 0.0F);
  const Program program =
      Program::parse("mesh @m = [tp = 2] program {" + data_op("x", "f32[1, 1, ?, 1] @m[_, _, tp, _]") + R"(
      %y = pool2d(%x) {kernel_size = [2, 1], strides = [3, 1]} : @m[_, _, tp, _]
      fetch(%y) {name = "y"} })");
  const Tensor y = Session(Model(program)).run({{"x", Tensor::of({1, 1, std::ssize(ramp), 1}, ramp)}})[0];
  ASSERT_EQ(y.size(), kLongestListedDim + 1);
  for (int64_t i = 0; i < y.size(); ++i) ASSERT_EQ(y.values<float>()[i], 3 * i + 1);
}

TEST(BadOps, TheCountOfAVastMoveDoesNotOverflow) {
  const MeshRef mesh = std::make_shared<Mesh>(Mesh::parse("a=65536"));
  const MeshRef other = std::make_shared<Mesh>(Mesh::parse("b=65536", "other"));
  const Move move({int64_t{1} << 48}, {mesh, {{}}, {0}}, {Sharding::replicated(other, 1)});
  EXPECT_EQ(move.total_received_elements(), int64_t{1} << 58);
}

TEST(BadOps, PartitionNamesThePassThatWasLeftOut) {
  EXPECT_THAT(planning_error(data_op("x", "f32[4] @m[tp]") + "%y = reshard(%x)", {"partition"}),
              testing::HasSubstr("%y has no sharding"));
  EXPECT_THAT(planning_error(data_op("x", "f32[4] @one[_]") + "%y = exp(%x) : @m[tp]", {"partition"}),
              testing::HasSubstr("rank 0 holds nothing of %x"));
}

TEST(BadOps, ARanksProgramMustHaveExactTypes) {
  const std::string x = data_op("x", "f32[2]");
  const std::string gather = R"({shape = [4], dtype = "f32", from = @m[tp], to = @m[_])";
  const std::vector<BadProgram> cases = {
      {data_op("x", "f32[2] @m[tp] global_shape [4, 4]"), "has 1 dims, but f32[4, 4] has 2"},
      {data_op("x", "f32[2] @m[tp] global_shape [9]"), "not what rank 0 holds of f32[9] @m[tp]"},
      {x + "%y = all_gather(%x) " + gather + "} : f32[3]", "its result must be f32[4], not f32[3]"},
      {data_op("x", "i8[2]") + "%y = all_gather(%x) " + gather + "} : f32[4]", "its operand must be f32[2]"},
      {"%y = all_gather() " + gather + "} : f32[4]", "it must have one operand"},
      {x + R"(%y = send_recv(%x) {shape = [281474976710656], dtype = "f32", from = @m[tp], to = @m[_],
          windows = [0, 0, 0, 281474976710656, 1, 0, 0, 0, 1, 1]} : f32[4])",
       "is too large"},
      {x + "%y = reshard(%x)", "has communication ops instead"},
      {x + data_op("c", "bool[]") +
           "%y = while(%c, %x) do (%a: f32[2]) { %n = concat(%a, %a) yield(%c, %n) }",
       "%n is f32[4], and cannot become %a"},
  };
  for (const BadProgram& bad : cases) {
    EXPECT_THAT(
        error_from([&] { parse_module("mesh @m = [tp = 2] program rank 0 {" + bad.ops + "}", "t.pir"); }),
        testing::HasSubstr(bad.message));
  }
}

}  // namespace
}  // namespace pirogue
