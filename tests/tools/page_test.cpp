// The page of `pir-opt --report html`, in a real browser. page_driver.js clicks, types and reads.

#include <nlohmann/json.hpp>

#include "frontend/files/mapped_file.h"
#include "ir/support/error.h"
#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using nlohmann::json;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;

class Page : public ToolTest {
 protected:
  void SetUp() override {
    if (std::system("command -v chromium >/dev/null") != 0) GTEST_SKIP() << "chromium is not installed";
  }

  // Opens the program's page, and runs `steps`: JavaScript that drives it with `page` and takes notes in
  // `seen`.
  void visit(std::string_view program, const std::string& steps, const std::string& options = "") {
    scratch_.write("m.pir", program);
    std::string page = output_of("pir-opt m.pir --report html " + options);
    const MappedFile driver(PIROGUE_SOURCE_DIR "/tests/tools/page_driver.js");
    page.insert(page.find("</head>"),
                fmt::format("<script>{}\nonload = () => driver.run((seen, page) => {{{}}});</script>",
                            driver.bytes(), steps));
    const std::string command =
        fmt::format("'{}/tests/tools/browser' '{}' --dump-dom >'{}' 2>'{}'", PIROGUE_SOURCE_DIR,
                    scratch_.write("m.html", page), scratch_.path("dom"), scratch_.path("log"));
    ASSERT_EQ(std::system(command.c_str()), 0) << scratch_.read("log");

    constexpr std::string_view kStart = "<html lang=\"en\">seen:";
    const std::string dom = scratch_.read("dom");
    ASSERT_NE(dom.find(kStart), std::string::npos) << "the steps did not run\n" << scratch_.read("log");
    std::string text;
    for (size_t at = dom.find(kStart) + kStart.size(); dom.at(at) != ':'; at += 2)
      text += static_cast<char>(std::stoi(dom.substr(at, 2), nullptr, 16));
    seen_ = json::parse(text);
    ASSERT_EQ(seen_["errors"], json::array());
  }

  std::string text(const char* key) const { return seen_.at(key); }
  std::vector<std::string> texts(const char* key) const { return seen_.at(key); }
  int number(const char* key) const { return seen_.at(key); }

  json seen_;
};

TEST_F(Page, ShowsTheChosenTensorMoveAndRank) {
  ASSERT_NO_FATAL_FAILURE(visit(R"(mesh @m = [dp = 2, tp = 2]
program {
  %x = data() {name = "x"} : f32[5, 4] @m[dp, tp]
  %weight = parameter() {name = "w"} : f32[4, 3] @m[tp, _]
  %h = matmul(%x, %weight)
  %y = relu(%h) : @m[dp, _]
  fetch(%y) {name = "y"}
})",
                                R"js(
    seen.totals = page.texts("#totals dd");
    seen.first = page.text("#tensor-name");
    seen.blocks = page.texts("#blocks title");
    page.click(".row", "weight");
    seen.weightBlocks = page.texts("#blocks title");
    seen.colours = page.all("#mesh rect[data-rank]").map((cell) => cell.getAttribute("fill"));
    page.click("#mesh rect[data-rank='3']");
    seen.holding = page.text("#holding");
    seen.memory = page.text("#memory-parts");
    page.click("#origin a", "h");
    seen.partial = page.text("#tensor-words");
    page.click("#filters button", "Moves");
    seen.moves = page.texts(".row > *");
    page.click(".row");
    seen.captions = page.texts("#blocks figcaption");
    seen.senders = page.texts("#senders li");
    page.point("mousemove", page.one("#matrix"), 0.4, 0.2);
    seen.pair = page.text("#pair");
    page.click("#filters button", "All");
    page.type("#search", "RELU");
    seen.found = page.texts(".row code");
    page.press("#search", "Enter");
    seen.entered = page.text("#tensor-name");
    page.type("#search", "w");
    page.press("#search", "Enter");
    seen.byOtherName = page.text("#tensor-name");
    page.type("#search", "nothing like it");
    seen.none = page.text("#rows");)js"));
  EXPECT_THAT(texts("totals"), ElementsAre("4", "1", "36 B", testing::_));
  EXPECT_EQ(text("first"), "x");
  EXPECT_THAT(texts("blocks"), ElementsAre("rank 0: [0:3, 0:2]", "rank 1: [0:3, 2:4]", "rank 2: [3:5, 0:2]",
                                           "rank 3: [3:5, 2:4]"));
  EXPECT_THAT(texts("weightBlocks"), ElementsAre("ranks 0, 2: [0:2, 0:3]", "ranks 1, 3: [2:4, 0:3]"));
  const std::vector<std::string> colours = texts("colours");
  EXPECT_THAT(colours, ElementsAre(colours.at(2), colours.at(3), testing::Ne(colours.at(3)), testing::_));
  EXPECT_EQ(text("holding"), "(dp 1, tp 1) holds [2:4, 0:3], 24 B.");
  // Its 2x2 block of x, and two 2x3 results at a time.
  EXPECT_EQ(text("memory"), "Rank 3: 24 B weights, 64 B working.");
  EXPECT_THAT(text("partial"), HasSubstr("the 2 ranks along tp each hold one term"));
  EXPECT_THAT(texts("moves"), ElementsAre("all_reduce over tp of h", HasSubstr("relu needs"), "36 B"));
  EXPECT_THAT(texts("captions"), ElementsAre("Before [dp, _] partial(sum: tp)", "After [dp, _]"));
  EXPECT_THAT(texts("senders"), ElementsAre("24 B from rank 2"));
  EXPECT_EQ(text("pair"), "36 B from rank 1 to rank 0.");
  EXPECT_THAT(texts("found"), ElementsAre("y"));
  EXPECT_EQ(text("entered"), "y");
  EXPECT_EQ(text("byOtherName"), "weight");
  EXPECT_EQ(text("none"), "No op matches.");
}

TEST_F(Page, NamesStayText) {
  const std::string name = "</script><img id=x src=x onerror=alert(1)><!--<script>&amp;@REPORT@";
  std::string program = R"(mesh @m = [p = 2]
program {
  %"NAME" = data() {name = "NAME"} : f32[4] @m[p]
  %"<b id=x>\xFF" = relu(%"NAME") : @m[_]
  fetch(%"<b id=x>\xFF") {name = "</style></title>"}
})";
  for (size_t at = program.find("NAME"); at != std::string::npos; at = program.find("NAME"))
    program.replace(at, 4, name);
  ASSERT_NO_FATAL_FAILURE(visit(program, R"js(
    seen.name = page.text("#tensor-name");
    seen.rows = page.texts(".row code");
    seen.injected = 0;
    for (let row = 0; row < seen.rows.length; row++) {
      page.point("click", page.all(".row")[row]);
      seen.injected += page.all("#x, img").length;
    }
    page.type("#search", "<img");
    seen.count = page.all(".row").length;)js"));
  EXPECT_EQ(text("name"), name);
  EXPECT_THAT(texts("rows"), IsSupersetOf({name, std::string("fetch(<b id=x>\uFFFD)")}));
  EXPECT_EQ(number("injected"), 0);
  EXPECT_EQ(number("count"), 2);  // the input, and the op that reads it
}

TEST_F(Page, DrawsEveryKindOfValueAndOp) {
  ASSERT_NO_FATAL_FAILURE(visit(R"(mesh @m = [a = 2, b = 2, c = 3]
mesh @n = [p = 2] ranks [13, 12]
program {
  %cube = data() {name = "cube"} : f32[2, 4, 2, 5] @m[a, b, c, _]
  %nothing = data() {name = "nothing"} : f32[0, 3] @m[a, _]
  %go = data() {name = "go"} : bool[]
  %rolled = roll(%cube) {shifts = [1], axis = [1]} : @m[a, b, c, _]
  %total = sum(%rolled)
  %away = reshard(%total) : f32[] @n[]
  %places = nonzero(%cube)
  %looped = while(%go, %cube) do (%carried : f32[2, 4, 2, 5]) {
    %next = softmax(%carried) {axis = 1}
    yield(%go, %next)
  }
  fetch(%away) {name = "away"}
  fetch(%places) {name = "places"}
  fetch(%looped) {name = "looped"}
  fetch(%nothing) {name = "nothing"}
})",
                                R"js(
    seen.first = page.text("#tensor-name");
    seen.outside = page.text("#holding");
    page.click(".row", "cube");
    page.type("#rank", "8");
    seen.caption = page.text("#blocks figcaption");
    seen.blocks = page.texts("#blocks title");
    seen.empty = page.text("#holding");
    seen.names = [];
    seen.broken = 0;
    for (let row = 0; row < 60; row++) {
      page.press("#list", "ArrowDown");
      seen.names.push(page.text("#tensor-name"));
      seen.broken += /NaN|undefined|Infinity/.test(page.one("main").innerHTML);
    })js",
                                "--explain away"));
  EXPECT_EQ(text("first"), "send_recv over a, b, c of total");
  EXPECT_EQ(text("outside"), "is not in @n, and holds none of it.");
  EXPECT_THAT(text("caption"), HasSubstr("at 1:2 of dim 0"));
  EXPECT_THAT(texts("blocks"), Contains("rank 10: [1:2, 2:4, 1:2, 0:5]"));
  EXPECT_EQ(text("empty"), "(a 1, b 0, c 2) holds nothing: its block is empty.");
  EXPECT_THAT(texts("names"), IsSupersetOf({"nothing", "rolled", "places", "looped", "next"}));
  EXPECT_EQ(number("broken"), 0);
}

TEST_F(Page, StaysSmallWithThousandsOfOpsOnAThousandRanks) {
  std::string program =
      "mesh @m = [a = 32, b = 32]\nprogram {\n%v0 = data() {name = \"x\"} : f32[64, 64] @m[a, b]\n";
  for (int i = 1; i <= 2000; ++i) program += fmt::format("%v{} = relu(%v{}) : @m[a, b]\n", i, i - 1);
  program += "%rows = reshard(%v2000) : f32[64, 64] @m[a, _]\nfetch(%rows) {name = \"y\"}\n}";
  ASSERT_NO_FATAL_FAILURE(visit(program, R"js(
    seen.count = page.text("#count");
    seen.rows = page.all(".row").length;
    seen.cells = page.all("#mesh rect[data-rank]").length;
    page.scrollTo(1e9);
    seen.last = page.texts(".row code").at(-1);
    page.type("#search", "v199");
    seen.found = page.text("#count");
    page.press("#search", "Enter");
    seen.name = page.text("#tensor-name");
    page.type("#rank", "1023");
    seen.holding = page.text("#holding");
    seen.senders = page.texts("#senders li");
    seen.gauges = page.texts(".gauge > :first-child");)js"));
  EXPECT_EQ(text("count"), "2,003 ops");
  EXPECT_THAT(number("rows"), testing::AllOf(testing::Gt(10), testing::Lt(40)));
  EXPECT_EQ(number("cells"), 1024);
  EXPECT_EQ(text("last"), "fetch(rows)");
  EXPECT_EQ(text("found"), "13 of 2,003 ops");  // v199 and v1990 to v1999, and the readers v200 and v2000
  EXPECT_EQ(text("name"), "v199");
  EXPECT_EQ(text("holding"), "(a 31, b 31) holds [62:64, 62:64], 16 B.");
  EXPECT_THAT(texts("senders"), ElementsAre("16 B from each of ranks 992–1022"));
  EXPECT_THAT(texts("gauges"), ElementsAre("ranks 0–1023"));
  EXPECT_LT(scratch_.read("m.html").size(), 1 << 20);
}

}  // namespace
}  // namespace pirogue
