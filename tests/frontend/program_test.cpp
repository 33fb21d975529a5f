#include "pirogue/program.h"

#include <gmock/gmock.h>

#include "frontend/plan_file.h"
#include "ir/host_tensor.h"
#include "ir/sharding/annotations.h"
#include "ir/text.h"
#include "tests/support/bytes.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kText = R"(program {
  %x = data() {name = "image"} : f32[4, 2]
  %w = parameter() {name = "fc.w"} : f32[2]
  %y = assign(%x) : f32[4, 2]
  fetch(%y) {name = "out"}
}
)";

std::string weights_of(const std::string& shape) {
  return safetensors_bytes(R"({"fc.w": {"dtype": "F64", "data_offsets": [0, 16], "shape": )" + shape + "}}",
                           bytes_of<double>({1, 2}));
}

TEST(Program, TellsTheFormatFromTheContent) {
  const Scratch scratch;
  Program program = Program::parse(kText);
  program.set_weight("fc.w", Tensor::of<float>({2}, {3, 4}));
  program.save(scratch.path("a.pirb"));
  program.save(scratch.path("a.pir"));
  EXPECT_EQ(scratch.read("a.pir"), kText);
  const Program binary = Program::load(scratch.write("binary.pir", scratch.read("a.pirb")));
  EXPECT_EQ(binary.text(), kText);
  EXPECT_THAT(to_doubles(binary.module().weights.at("fc.w")), ElementsAre(3, 4));
  EXPECT_EQ(Program::load(scratch.write("text.pdmodel", "\n" + scratch.read("a.pir"))).text(), kText);
  EXPECT_THAT(binary.input_names(), ElementsAre("image"));
  EXPECT_THAT(binary.output_names(), ElementsAre("out"));
  EXPECT_THAT(error_from([&] { Program::load(scratch.write("m", "\x80\x04\x95")); }), HasSubstr(".pdparams"));
  EXPECT_THAT(error_from([&] { Program::load(scratch.write("b.pir", "\n\x1B[1mprogram {}")); }),
              HasSubstr("b.pir:2:1: expected 'mesh' or 'program', but found the byte 0x1b"));
  EXPECT_THAT(error_from([&] { program.save(scratch.path("a.txt")); }), HasSubstr("as .pir or as .pirb"));
}

TEST(Program, FindsWeightsBesideItAndChecksThem) {
  const Scratch scratch;
  scratch.write("a.safetensors", weights_of("[2]"));
  Program program = Program::load(scratch.write("a.pir", kText));
  EXPECT_THAT(program.module().weights.at("fc.w").values<float>(), ElementsAre(1, 2));
  EXPECT_THAT(
      error_from([&] { program.load_weights(scratch.write("b.safetensors", weights_of("[1, 2]"))); }),
      testing::ContainsRegex(R"(b.safetensors: the parameter 'fc.w' .* is f32\[2\], but .* f64\[1, 2\])"));
  EXPECT_THAT(error_from([&] { program.set_weight("fc.v", {}); }), HasSubstr("did you mean 'fc.w'"));
}

TEST(Program, ShardsByValueNameOrPortNameAndLeavesCopiesAlone) {
  const Mesh mesh = Mesh::parse("tp=2");
  const Program original = Program::parse(kText);
  Program program = original;
  program.shard("ima*", mesh, "[tp, _]");
  program.shard("fc.?", mesh, "[tp]");
  program.shard("y", mesh, "[_, tp]");
  EXPECT_THAT(program.text(), HasSubstr("\"image\"} : f32[4, 2] @m[tp, _]"));
  EXPECT_THAT(program.text(), HasSubstr("f32[2] @m[tp]"));
  EXPECT_THAT(program.text(), HasSubstr("assign(%x) : f32[4, 2] @m[_, tp]"));
  EXPECT_EQ(original.text(), kText);
  EXPECT_THAT(error_from([&] { program.shard("z*", mesh, "[tp]"); }), HasSubstr("matches 'z*'"));
  EXPECT_THAT(error_from([&] { program.shard("*", mesh, "[_, _]"); }), HasSubstr("'*' matches %w"));
  EXPECT_THAT(program.text(), Not(HasSubstr("@m[_, _]")));
}

TEST(Plan, TheLastMatchWins) {
  Module module = parse_module(kText, "t.pir");
  annotate(module, read_plan("// Two meshes.\r\nmesh @a = [dp = 2]\nmesh @b = [tp = 2] ranks [2, 3]\n"
                             "* = @a[dp, _]\n\"fc.w\"=@b[tp] // one dim\n[y]=@b[_, _] partial(sum: tp)",
                             "p", module));
  const auto sharding = [&](const char* name) {
    return to_string(*module.value(module.find_value(name)).sharding);
  };
  EXPECT_EQ(sharding("x"), "@a[dp, _]");
  EXPECT_EQ(sharding("w"), "@b[tp]");
  EXPECT_EQ(sharding("y"), "@b[_, _] partial(sum: tp)");
  EXPECT_THAT(error_from([&] { read_plan("\nx = [dp, _]", "p", module); }),
              HasSubstr("p:2:5: expected a mesh's name"));
}

TEST(Plan, ALineMayEndInAComma) {
  const auto annotated = [](std::string_view plan) {
    Module module = parse_module(kText, "t.pir");
    annotate(module, read_plan(plan, "p", module));
    return print_module(module);
  };
  EXPECT_EQ(annotated("mesh @m = [p = 2,],\nx = [p, _,],\n*.w = [p],y = [_, p],"),
            annotated("mesh @m = [p = 2]\nx = [p, _]\n*.w = [p]\ny = [_, p]"));
}

}  // namespace
}  // namespace pirogue
