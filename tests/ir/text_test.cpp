#include "ir/text.h"

#include <gmock/gmock.h>

namespace pirogue {
namespace {

using testing::HasSubstr;

std::string reprinted(std::string_view text) { return print_module(parse_module(text, "t.pir")); }

std::string error_of(std::string_view text) {
  try {
    parse_module(text, "t.pir");
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::BadInput);
    return error.what();
  }
  return "no error";
}

// `op` stands on line 4, from column 1.
std::string error_of_op(const std::string& op) {
  return error_of("mesh @m = [dp = 2, tp = 2]\nprogram {\n%x = data() {name = \"x\"} : f32[4, 6]\n" + op +
                  "\n}");
}

constexpr std::string_view kPlain = R"(mesh @m = [dp = 2, tp = 2]
mesh @n = [tp = 2] ranks [5, 4]

program {
  %x = data() {name = "x"} : f32[?, 6] @m[(dp, tp), _]
  %w = parameter() {name = "fc.w"} : f32[6] @m[_] partial(max: dp, tp)
  %s = data() {name = "s"} : i64[2]
  %r = reshape(%x) {shape = %s} : f32[?, ?]
  %y = reshard(%w) : f32[6] @n[tp]
  fetch(%y) {name = "y"}
}
)";

TEST(TextForm, PrintsWhatItReads) { EXPECT_EQ(reprinted(kPlain), kPlain); }

TEST(TextForm, KeepsRegionsOddNamesAndEveryKindOfAttribute) {
  constexpr std::string_view kText = R"(mesh @m = [tp = 2]

program {
  %c = data() {name = "c"} : bool[]
  %a/b.0@GRAD = data() {name = "x", lod_level = 1} : f32[4]
  %"a b\"c", %größe = legacy.odd(none, %c) {i = -9223372036854775808, f = 1e-05, z = -0.0, l = [nan, inf, -inf], e = [], "a-b" = ["q\\", "\x0a"], s = @m[tp], t = dense<c64[1]>[1.5, -2.0], u = dense<bool[2]>[1, 0], h = dense<f16[]>[0.5]} : selected_rows<f32[10, 4]>, list<i32[?]> region {
    yield()
  }
  %r = if(%c) : f32[4] then {
    %w = while(%c, %a/b.0@GRAD) : f32[4] do (%i : f32[4] @m[tp]) {
      yield(%c, %i)
    }
    yield(%w)
  } else {
    yield(%a/b.0@GRAD)
  }
}
)";
  EXPECT_EQ(reprinted(kText), kText);
}

TEST(TextForm, KeepsARanksProgram) {
  constexpr std::string_view kText = R"(mesh @m = [tp = 2]

program rank 1 {
  %x = data() {name = "x"} : f32[2] @m[tp] global_shape [5]
  %y = all_gather(%x) {shape = [5], dtype = "f32", from = @m[tp], to = @m[_], windows = [], image = false} : f32[5] @m[_] global_shape [5]
  fetch(%y) {name = "y"}
}
)";
  EXPECT_EQ(reprinted(kText), kText);
}

TEST(TextForm, InfersTypesAndTurnsConstantOperandsIntoAttributes) {
  EXPECT_THAT(reprinted(R"(mesh @m = [tp = 2] program {
    %x = data() {name = "x"} : f32[4, 6]
    %s = full_int_array() {value = [3, -1]}
    %y = reshape(%x, %s) : @m[_, tp] })"),
              HasSubstr("%y = reshape(%x) {shape = [3, -1]} : f32[3, 8] @m[_, tp]\n"));
}

TEST(TextForm, AnUnboundResultGivesUpItsNumber) {
  const Module module = parse_module(R"(program {
    %a = legacy.two() : f32[1], f32[2]
    %1 = legacy.one() : f32[3] })",
                                     "t.pir");
  EXPECT_EQ(module.type(module.find_value("1")).shape, Shape{3});
  EXPECT_EQ(module.body.ops[1].location, "t.pir:3");
}

TEST(TextForm, TakesFilesAsEditorsSaveThem) {
  const auto replaced = [](std::string_view from, std::string_view to) {
    std::string text(kPlain);
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
      text.replace(at, from.size(), to);
    }
    return text;
  };
  EXPECT_EQ(reprinted("\xEF\xBB\xBF" + replaced("\n", " // note\r\n")), kPlain);
  EXPECT_EQ(reprinted(replaced("\n", "//\r")), kPlain);
  EXPECT_EQ(reprinted(replaced(" ", "\t")), kPlain);
  EXPECT_EQ(reprinted(replaced(" ", "\u00A0")), kPlain);
  EXPECT_EQ(reprinted(replaced("]", ",]")), kPlain);
  EXPECT_EQ(reprinted(replaced("\"}", "\",}")), kPlain);
  std::string utf16 = "\xFF\xFE";
  for (const char c : kPlain) utf16 += {c, '\0'};
  EXPECT_EQ(reprinted(utf16), kPlain);
}

TEST(TextForm, ErrorsNameTheLineTheColumnAndTheCause) {
  const std::pair<std::string, std::string> cases[] = {
      {"%y = assign(%x %x)", "t.pir:4:16: expected ',' or ')', but found '%x'"},
      {"%y = reshap(%x)", "t.pir:4:6: unknown op 'reshap'; did you mean 'reshape'?"},
      {"%é = assign(%q)", "t.pir:4:13: %q is not defined here"},
      {"%x = assign(%x)", "t.pir:4:1: %x is defined twice"},
      {"%y, %z = assign(%x)", "t.pir:4:5: assign: it has 1 results, not 2"},
      {"%y = assign(%x) : f32[4, 7]", "t.pir:4: assign: its result is f32[4, 6], not f32[4, 7]"},
      {"%y = assign(%x) : f33[4]", "t.pir:4:19: expected an element type"},
      {"%y = assign(%x) : @m[dp, dp]", "t.pir:4:26: the mesh axis 'dp' is used twice"},
      {"%y = assign(%x) : @m[pp, _]", "t.pir:4:22: the mesh @m has no axis 'pp'"},
      {"%y = assign(%x) : @k[dp, _]", "t.pir:4:19: there is no mesh @k"},
      {"%y = assign(%x) : @m[dp]", "t.pir:4:19: the sharding @m[dp] has 1 dims"},
      {"fetch(%x) {name = \"y}", "t.pir:4:19: this string has no closing quote"},
      {"fetch(%x) {name = 'y'}", "straight double quotes"},
      {R"(fetch(%x) {name = "a", name = "b"})", "t.pir:4:24: the attribute 'name' is given twice"},
      {"%y = flatten(%x) {start_axis = 99999999999999999999}", "out of range"},
      {"%y = flatten(%x) {start_axis = 1x}", "'1x' is not a number"},
      {"%y = constant() {value = dense<i8[1]>[300]}", "300 is out of range for i8"},
      {"%y = constant() {value = dense<f32[3]>[1.0]}", "1 elements do not make f32[3]"},
  };
  for (const auto& [op, message] : cases) EXPECT_THAT(error_of_op(op), HasSubstr(message));
  EXPECT_EQ(error_of(""), "t.pir:1:1: expected 'mesh' or 'program', but found the end of the text");
}

TEST(TextForm, ARegionsNamesEndWithIt) {
  EXPECT_THAT(error_of_op("legacy.a() region { %t = assign(%x) } %u = assign(%t)"),
              HasSubstr("%t is not defined"));
}

TEST(TextForm, RefusesDeepNesting) {
  std::string text = "program {";
  for (int i = 0; i < 100000; ++i) text += "legacy.a() region {";
  EXPECT_THAT(error_of(text), HasSubstr("nest 64 deep"));
}

TEST(TextForm, RefusesEveryTruncation) {
  for (size_t size = 0; size + 1 < kPlain.size(); ++size) {
    EXPECT_THAT(error_of(kPlain.substr(0, size)), testing::StartsWith("t.pir:"));
  }
}

TEST(TextForm, ReadsAShardingAlone) {
  const MeshRef mesh = std::make_shared<Mesh>(Mesh::parse("dp=2,tp=2"));
  EXPECT_EQ(parse_sharding("[(tp,dp),_]", mesh), (Sharding{mesh, {{1, 0}, {}}}));
  EXPECT_EQ(parse_sharding("@m[] partial(min: tp, dp)", mesh), (Sharding{mesh, {}, {0, 1}, Reduction::Min}));
  EXPECT_THROW(parse_sharding("[dp] x", mesh), Error);
}

}  // namespace
}  // namespace pirogue
