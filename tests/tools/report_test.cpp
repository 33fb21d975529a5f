// `pir-opt --explain NAME`, and what can be said of the HTML report without a browser.

#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Explain : public ToolTest {
 protected:
  Explain() {
    scratch_.write("m.pir", R"(mesh @m = [dp = 2, tp = 2]
program {
  %x = data() {name = "image"} : f32[5, 4] @m[dp, tp]
  %weight = parameter() {name = "fc.w"} : f32[4, 3] @m[tp, _]
  %h = matmul(%x, %weight)
  %unused = exp(%h)
  %y = relu(%h) : @m[dp, _]
  fetch(%y) {name = "out"}
})");
  }

  // The drawing of an input of this type and sharding.
  std::string drawing(const std::string& mesh, const std::string& type) const {
    scratch_.write("one.pir", "mesh @m = " + mesh + "\nprogram {\n%x = data() {name = \"x\"} : " + type +
                                  "\nfetch(%x) {name = \"y\"}\n}");
    const std::string text = output_of("pir-opt one.pir --explain x");
    return text.substr(text.find('\n'));
  }
};

TEST_F(Explain, DrawsUnevenBlocksOfAPartialValueAndItsMove) {
  EXPECT_THAT(output_of("pir-opt m.pir --explain h"),
              testing::StartsWith(R"(%h : f32[5, 3] @m[dp, _] partial(sum: tp)
Dim 0 is cut along dp into 2 pieces of 3 or 2.
It is partial: the 2 ranks along tp each hold one term, and the true value is their sum.

        0:3
      +------------------+
  0:3 | ranks 0, 1       |
      | 3x3, partial sum |
      +------------------+
  3:5 | ranks 2, 3       |
      | 2x3, partial sum |
      +------------------+

m.pir:7: all_reduce over tp of %h)"));
}

TEST_F(Explain, DrawsEmptyAndReplicatedBlocks) {
  EXPECT_EQ(drawing("[a = 2, b = 3]", "f32[2] @m[b]"), R"(
Dim 0 is cut along b into 3 pieces, 1 of them empty.
The 2 ranks along a hold copies of the same block.

     0:1          1:2          2:2
   +------------+------------+------------+
   | ranks 0, 3 | ranks 1, 4 | ranks 2, 5 |
   | 1          | 1          | empty      |
   +------------+------------+------------+
)");
  EXPECT_THAT(drawing("[a = 4]", "f32[] @m[]"), AllOf(HasSubstr("| ranks 0-3 |"), HasSubstr("| scalar ")));
}

TEST_F(Explain, DrawsAGridForEachPieceOfAThirdDim) {
  EXPECT_THAT(drawing("[a = 2, b = 2, c = 2]", "f32[3, 4, 7, 6] @m[c, a, _, b]"), HasSubstr(R"(
  [2:3, down, :, across]
        0:3       3:6
      +---------+---------+
  0:2 | rank 1  | rank 3  |
      | 1x2x7x3 | 1x2x7x3 |
      +---------+---------+
  2:4 | rank 5  | rank 7  |
)"));
}

TEST_F(Explain, FollowsTheOrderOfAxesAndOfRanks) {
  EXPECT_THAT(
      drawing("[a = 2, b = 2] ranks [7, 5, 3, 1]", "f32[5] @m[(b, a)]"),
      AllOf(HasSubstr("0:2      2:3      3:4      4:5"), HasSubstr("| rank 7 | rank 3 | rank 5 | rank 1 |"),
            HasSubstr("Ranks outside @m hold none of it.")));
}

TEST_F(Explain, LeavesOutTheMiddleOfALargeMesh) {
  const std::string text = drawing("[a = 32, b = 32]", "f32[64, 64] @m[a, b]");
  EXPECT_THAT(text, AllOf(HasSubstr("| rank 3   | ... | rank 31   |"), HasSubstr("| rank 1023 |")));
  EXPECT_LT(std::ranges::count(text, '\n'), 32);
  EXPECT_THAT(drawing("[a = 32, b = 32]", "f32[64] @m[b]"), HasSubstr("| ranks 1, 33 .. 993 |"));
}

TEST_F(Explain, TakesAnyNameThatTheValueHasAndSuggestsTheNearest) {
  for (const std::string name : {"fc.w", "%weight"})
    EXPECT_THAT(output_of("pir-opt m.pir --explain " + name), testing::StartsWith("%weight : "));
  EXPECT_THAT(output_of("pir-opt m.pir --explain out"), testing::StartsWith("%y : "));
  expect_refusal("pir-opt m.pir --explain wieght", "there is no value 'wieght'; did you mean 'weight'?");
  expect_refusal("pir-opt m.pir --explain zzzzzz", "the names are fc.w, h,");
  expect_refusal("pir-opt m.pir --explain unused", "'unused' is gone after the passes");
  expect_refusal("pir-opt m.pir --explain h --report json", "leave the name out");
}

TEST_F(Explain, StandsBeforeOrAfterTheProgram) {
  const std::string moves = output_of("pir-opt m.pir --explain");
  EXPECT_THAT(moves, testing::StartsWith("m.pir:7: all_reduce"));
  for (const std::string arguments :
       {"--explain m.pir", "--explain --passes canonicalize,complete-sharding,insert-reshard m.pir",
        "--explain m.pir --input random", "m.pir --explain --input random"}) {
    EXPECT_EQ(output_of("pir-opt " + arguments), moves) << arguments;
  }
  for (const std::string arguments : {"--explain h m.pir", "--explain=h m.pir", "m.pir --explain=h"})
    EXPECT_EQ(output_of("pir-opt " + arguments), output_of("pir-opt m.pir --explain h")) << arguments;
  expect_refusal("pir-opt --explain", "PROGRAM is missing");
  expect_refusal("pir-opt --explain=h", "PROGRAM is missing");
}

using HtmlReport = Explain;

TEST_F(HtmlReport, IsOneFileThatRefersToNoOther) {
  EXPECT_EQ(output_of("pir-opt m.pir --report html -o m.html"), "");
  const std::string page = scratch_.read("m.html");
  EXPECT_EQ(output_of("pir-opt m.pir --report html"), page);
  EXPECT_THAT(page, AllOf(HasSubstr("default-src 'none'"), Not(HasSubstr(" src=")), Not(HasSubstr("<link")),
                          Not(HasSubstr("@import")), Not(HasSubstr("@REPORT@"))));
}

TEST_F(HtmlReport, RefusesWhatItCannotShow) {
  expect_refusal("pir-opt m.pir --report html -o m.pir", "-o names the page");
  expect_refusal("pir-opt m.pir --report html --passes none -o m.html", "needs insert-reshard");
  scratch_.write("old.pir", "program {\n%y = legacy.uniform_random() : f32[2]\nfetch(%y) {name = \"y\"}\n}");
  expect_refusal("pir-opt old.pir --report html --passes none -o m.html",
                 "old.pir:2: --report html needs translate-legacy");
  drawing("[a = 4097]", "f32[4]");
  expect_refusal("pir-opt one.pir --report html -o m.html", "draws up to 4096 ranks, not 4097");
  EXPECT_FALSE(std::filesystem::exists(scratch_.path("m.html")));
}

}  // namespace
}  // namespace pirogue
