// pir-run and pir-opt, run as a user runs them.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "ir/host_tensor.h"
#include "pirogue/files.h"
#include "tests/support/bytes.h"
#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kLinear = R"(mesh @m = [dp = 2, tp = 2]
program {
  %x = data() {name = "x"} : f32[?, 2] @m[dp, tp]
  %w = parameter() {name = "fc.w"} : f32[2, 1] @m[tp, _]
  %h = matmul(%x, %w)
  %y = relu(%h) : @m[dp, _]
  fetch(%y) {name = "../out/y"}
})";

constexpr std::string_view kRoll = R"(program {
  %x = data() {name = "x"} : i64[5]
  %y = roll(%x) {shifts = [1], axis = [0]}
  fetch(%y) {name = "y"}
})";

class Tools : public ToolTest {
 protected:
  Tools() {
    scratch_.write("linear.pir", kLinear);
    scratch_.write("roll.pir", kRoll);
    scratch_.write("w.safetensors",
                   safetensors_bytes(R"({"fc.w": {"dtype": "F32", "shape": [2, 1], "data_offsets": [0, 8]}})",
                                     bytes_of<float>({10, -1})));
    write_npy(Tensor::of<float>({3, 2}, {1, 2, 0, 3, 4, 5}), scratch_.path("x.npy"));
  }

  json json_of(const std::string& line) const { return json::parse(output_of(line)); }
  std::vector<double> numbers_in(const json& file) const { return to_doubles(read_npy(scratch_.path(file))); }

  void expect_refusal_of_edit(std::string_view from, std::string_view to, const std::string& message) const {
    std::string text(kLinear);
    scratch_.write("bad.pir", text.replace(text.find(from), from.size(), to));
    expect_refusal("pir-run bad.pir --params random --input x.npy --output out --json", message);
    expect_refusal("pir-opt bad.pir -o out.pirb", message);
    EXPECT_FALSE(std::filesystem::exists(scratch_.path("out")) ||
                 std::filesystem::exists(scratch_.path("out.pirb")));
  }
};

TEST_F(Tools, ProfilesEachRankKindAndOp) {
  const std::string line =
      "pir-run linear.pir --params w.safetensors --input random:600x2 --profile --bench 3";
  const json profile = json_of(line + " --json")["profile"];
  EXPECT_EQ(profile["runs"], 3);
  ASSERT_EQ(profile["ranks"].size(), 4);
  double flops = 0;
  std::vector<double> busy_ms(4);
  for (const json& op : profile["ops"]) {
    EXPECT_EQ(op["calls"], 1);
    busy_ms.at(op["rank"]) += op["ms"].get<double>();
    if (op["kind"].get<std::string>().ends_with("matmul")) flops += op["flops"].get<double>();
    EXPECT_EQ(op["share_of_limit"].is_null(), op["kind"] == "all_reduce") << op;
  }
  EXPECT_EQ(flops, 2 * 600 * 2);
  for (int rank = 0; rank < 4; ++rank) {
    const json& times = profile["ranks"][rank];
    EXPECT_NEAR(times["compute_ms"].get<double>() + times["communication_ms"].get<double>(), busy_ms[rank],
                1e-9);
  }
  EXPECT_THAT(output_of(line),
              AllOf(HasSubstr("waiting ms"), HasSubstr("all_reduce"), HasSubstr("linear.pir:6")));
}

TEST_F(Tools, TracesEveryRankOnItsOwnTrack) {
  output_of("pir-run linear.pir --params w.safetensors --input x.npy --trace t.json");
  const json trace = json::parse(scratch_.read("t.json"));
  std::map<int, std::string> names;
  std::map<int, std::map<std::string, int>> counts;
  std::map<int, std::vector<int64_t>> ends_by_track;  // in nanoseconds
  for (const json& event : trace["traceEvents"]) {
    if (event["name"] == "thread_name") names[event["tid"]] = event["args"]["name"];
    if (event["ph"] != "X") continue;
    ++counts[event["tid"]][event["cat"]];
    if (event["cat"] == "waiting") continue;
    // This program has no regions, so its ops follow one another.
    const int64_t begin = std::llround(1000 * event["ts"].get<double>());
    std::vector<int64_t>& ends = ends_by_track[event["tid"]];
    EXPECT_GE(begin, ends.empty() ? 0 : ends.back());
    ends.push_back(begin + std::llround(1000 * event["dur"].get<double>()));
  }
  ASSERT_EQ(names.size(), 4);
  int waits = 0;
  for (const auto& [track, name] : names) {
    EXPECT_EQ(name, "rank " + std::to_string(track - 1));
    EXPECT_EQ(counts[track]["compute"], 5 * 2);
    EXPECT_EQ(counts[track]["communication"], 5);
    waits += counts[track]["waiting"];
  }
  EXPECT_GE(waits, 5 * 3);  // in each run, all but the last rank to end
}

TEST_F(Tools, RefusesATraceThatItCannotMake) {
  const Outcome outcome = run("pir-run roll.pir --input random --trace absent/t.json");
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("absent/t.json"));
}

TEST_F(Tools, RunsChecksAndTimesAProgram) {
  const json summary = json_of(
      "pir-run --input x=x.npy linear.pir --params w.safetensors --output out --check --bench 3 --json");
  const json& y = summary["outputs"][0];
  EXPECT_EQ(y, json::parse(
                   R"({"name": "../out/y", "dtype": "f32", "shape": [3, 1], "file": "out/_.._out_y.npy"})"));
  EXPECT_THAT(numbers_in(y["file"]), ElementsAre(8, 0, 35));
  EXPECT_EQ(summary["check"], json::parse(R"({"passed": true, "max_abs_error": 0, "notes": []})"));
  EXPECT_EQ(summary["bytes_received"],
            json_of("pir-opt linear.pir --input x.npy --report json")["bytes_received"]);
  EXPECT_LE(summary.at("min_ms"), summary.at("median_ms"));
  EXPECT_TRUE(summary.contains("load_ms") && summary.contains("compile_ms"));
}

TEST_F(Tools, PrintsAReadableSummary) {
  EXPECT_THAT(
      output_of("pir-run linear.pir --params w.safetensors --input x.npy --check --verbose"),
      AllOf(HasSubstr("f32[3, 1] = [8, 0, 35]"), HasSubstr("all_reduce over tp"), HasSubstr("passed")));
}

TEST_F(Tools, AFailedCheckHasStatus1) {
  scratch_.write("sum.pir", R"(mesh @m = [dp = 3] program {
    %x = data() {name = "x"} : f32[6] @m[dp]
    %y = sum(%x)
    fetch(%y) {name = "y"} })");
  // No float holds 2^60 + 1, so the ranks lose the ones that one device, adding in order, keeps.
  write_npy(Tensor::of<float>({6}, {0, 0x1p60F, -0x1p60F, 1, 0, 0}), scratch_.path("x.npy"));
  const std::string line = "pir-run sum.pir --input x.npy --reference-kernels --check --json";
  EXPECT_THAT(json::parse(output_of(line))["check"]["notes"].dump(),
              HasSubstr("sum.pir:3: sum: rounding was amplified"));
  const Outcome outcome = run(line + " --tolerance 0");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(json::parse(outcome.out)["check"]["passed"], false);
  EXPECT_THAT(outcome.err, HasSubstr("sum.pir:3"));
}

TEST_F(Tools, FeedsAndFetchesSequencesAndSelectedRows) {
  scratch_.write("kinds.pir", R"(program {
    %s = data() {name = "s", lod_level = 1} : f32[?, 2]
    %r = data() {name = "r"} : selected_rows<f32[9, 2]>
    %a = relu(%s)
    %b = add_n(%r, %r)
    fetch(%a) {name = "a"}
    fetch(%b) {name = "b"} })");
  const std::string line = "pir-run kinds.pir --input s=x.npy --input r=x.npy --output out --json ";
  const json outputs = json_of(line + "--lod s=0,1,3 --rows r=7,2,7")["outputs"];
  EXPECT_EQ(outputs[0]["lod"], json::parse("[[0, 1, 3]]"));
  EXPECT_EQ(outputs[1]["height"], 9);
  EXPECT_THAT(numbers_in(outputs[1]["rows_file"]), ElementsAre(2, 7));
  EXPECT_THAT(numbers_in(outputs[1]["file"]), ElementsAre(0, 6, 10, 14));
  expect_refusal(line + "--lod s=0,5 --rows r=7,2,7", "must rise from 0 to 3");
  expect_refusal(line + "--rows r=7,2,9", "the row id 9 is outside the height 9");
  expect_refusal(line, "--rows must say which rows");
}

TEST_F(Tools, ReportsShardingsAndCollectives) {
  const json report = json_of("pir-opt linear.pir --input random:7x2 --report json");
  EXPECT_EQ(report["values"]["h"],
            json::parse(R"({"shape": [7, 1], "dims": [["dp"], []], "partial": {"tp": "sum"},
                                                   "local_shapes": [[4, 1], [4, 1], [3, 1], [3, 1]]})"));
  ASSERT_EQ(report["collectives"].size(), 1);
  const json& move = report["collectives"][0];
  EXPECT_EQ(move["kind"], "all_reduce");
  EXPECT_EQ(move["value"], "h");
  EXPECT_EQ(move["axes"], json::array({"tp"}));
  EXPECT_EQ(move["bytes_received"], json::array({16, 16, 12, 12}));
  EXPECT_THAT(output_of("pir-opt linear.pir --input random:7x2 --explain"),
              HasSubstr("all_reduce over tp of %h"));
}

TEST_F(Tools, GivesEachKindOfMoveItsReason) {
  scratch_.write("conv.pir", R"(mesh @m = [a = 2] program {
    %x = data() {name = "x"} : f32[1, 1, 64, 8] @m[_, _, a, _]
    %w = parameter() {name = "w"} : f32[1, 1, 3, 3]
    %y = conv2d(%x, %w) {paddings = [1, 1]} : @m[_, _, a, _]
    fetch(%y) {name = "y"} })");
  EXPECT_EQ(json_of("pir-opt conv.pir --report json")["collectives"].at(0)["reason"],
            "conv2d reads parts of %x that other ranks hold, since it is @m[_, _, a, _]");
  scratch_.write("sum.pir", R"(mesh @m = [a = 2] program {
    %x = data() {name = "x"} : f32[64] @m[a]
    %y = sum(%x) : @m[]
    fetch(%y) {name = "y"} })");
  EXPECT_EQ(json_of("pir-opt sum.pir --report json")["collectives"].at(0)["reason"],
            "%y is annotated @m[], but sum gives @m[] partial(sum: a)");
}

TEST_F(Tools, TakesAnnotationsFromAPlanAndThenFromShard) {
  scratch_.write("plan", "mesh @p = [a = 2, b = 2]\n* = [a]\n");
  const json values = json_of("pir-opt roll.pir --plan plan --shard 'y=[(a,b)]' --report json")["values"];
  EXPECT_EQ(values["x"]["local_shapes"], json::parse("[[3], [3], [2], [2]]"));
  EXPECT_EQ(values["y"]["local_shapes"], json::parse("[[2], [1], [1], [1]]"));
}

TEST_F(Tools, AShardOptionFindsTheOnlyMeshWithItsAxes) {
  scratch_.write("plan", "mesh @m = [dp = 2, tp = 2]\nmesh @n = [tp = 2] ranks [4, 5]\n");
  const json values = json_of("pir-opt roll.pir --plan plan --shard 'x=[dp]' --report json")["values"];
  EXPECT_EQ(values["x"]["local_shapes"], json::parse("[[3], [3], [2], [2], null, null]"));
  expect_refusal("pir-opt roll.pir --plan plan --shard 'x=[tp]'",
                 "the meshes @m, @n; name one, as in @m[tp]");
  expect_refusal("pir-opt roll.pir --plan plan --shard 'x=[dpp]'", "did you mean 'dp'?");
}

TEST_F(Tools, RandomFillsOnlyTheWeightsThatNoFileGives) {
  scratch_.write("two.pir", R"(program {
      %w = parameter() {name = "fc.w"} : f32[?, 1]
      %b = parameter() {name = "fc.b"} : f32[3]
      fetch(%w) {name = "w"}
      fetch(%b) {name = "b"}
    })");
  for (const std::string params :
       {"--params w.safetensors --params random", "--params random --params w.safetensors"})
    EXPECT_THAT(output_of("pir-run two.pir " + params), HasSubstr("[10, -1]"));
}

TEST_F(Tools, ConvertsAWeightWithANote) {
  scratch_.write("linear.safetensors",
                 safetensors_bytes(R"({"fc.w": {"dtype": "I8", "shape": [2, 1], "data_offsets": [0, 2]}})",
                                   bytes_of<int8_t>({10, -1})));
  for (const std::string params : {"", "--params linear.safetensors"}) {
    const Outcome outcome = run("pir-run linear.pir --input x.npy " + params);
    EXPECT_THAT(outcome.out, HasSubstr("[8, 0, 35]"));
    EXPECT_THAT(outcome.err,
                HasSubstr("linear.safetensors holds i8, which is converted to f32 for the parameter 'fc.w'"));
  }
}

TEST_F(Tools, TakesAFolderWithAFileForEachWeight) {
  std::filesystem::create_directory(scratch_.path("weights"));
  expect_refusal("pir-run linear.pir --input x.npy --params weights",
                 "not one with a file for each parameter");
  // Paddle's record: a version, no offsets, a version, and the size of a TensorDesc of f32[2, 1].
  scratch_.write("weights/fc.w", bytes_of<uint32_t>({0, 0, 0, 0, 6}) + "\x08\x05\x10\x02\x10\x01" +
                                     bytes_of<float>({10, -1}));
  EXPECT_THAT(output_of("pir-run linear.pir --input x.npy --params weights"), HasSubstr("[8, 0, 35]"));
}

TEST_F(Tools, AShardOptionMatchesAValueThatTranslationMakes) {
  // Translation drops this value, unless it has its annotation by then.
  const std::string model = "pir-opt '" PIROGUE_SOURCE_DIR
                            "/tests/frontend/paddle_programs/convolutions.legacy.pdmodel' --mesh p=2 --shard "
                            "'assign_0.tmp_0=[_,p,_]'";
  const std::string text = output_of(model + " --passes translate-legacy");
  const size_t end = text.find(" = unsqueeze(%conv1d_0.b_0)");
  ASSERT_NE(end, std::string::npos);
  const size_t start = text.rfind('%', end) + 1;
  const std::string name = text.substr(start, end - start);
  ASSERT_EQ(output_of(model + " --passes none").find("%" + name + " "), std::string::npos);
  EXPECT_THAT(output_of(model + " --passes translate-legacy --shard '" + name + "=[p,_,_]'"),
              AllOf(HasSubstr("f32[3, 1, 1] @m[p, _, _]"), HasSubstr("f32[3, 4, 3] @m[_, p, _]")));
}

TEST_F(Tools, GlobalAndPerRankProgramsGoThroughBothForms) {
  for (const std::string options : {"--passes none", "--input x.npy", "--input x.npy --rank 3"}) {
    const std::string text = output_of("pir-opt linear.pir " + options);
    output_of("pir-opt linear.pir -o a.pirb " + options);
    output_of("pir-opt a.pirb --passes none -o b.pir");
    EXPECT_EQ(scratch_.read("b.pir"), text);
    EXPECT_EQ(output_of("pir-opt b.pir --passes none"), text);
  }
  EXPECT_THAT(scratch_.read("b.pir"), AllOf(HasSubstr("program rank 3"), HasSubstr("all_reduce(")));
  expect_refusal("pir-run b.pir", "rank 3 alone");
}

TEST_F(Tools, ASavedProgramRunsWithItsWeights) {
  for (const std::string options : {"--passes none", "--input x.npy"}) {
    output_of("pir-opt linear.pir --params w.safetensors -o a.pirb " + options);
    EXPECT_THAT(output_of("pir-run a.pirb --input x.npy"), HasSubstr("[8, 0, 35]"));
  }
}

TEST_F(Tools, ShowsEachPass) {
  const Outcome outcome = run("pir-opt roll.pir --passes canonicalize,specialize --print-after-all --timing");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("// After canonicalize\nprogram {"), HasSubstr("ms  specialize"),
                                 Not(HasSubstr("fold-constants"))));
}

TEST_F(Tools, DynamicDimsStopShortOfSharding) {
  const Outcome outcome = run("pir-opt linear.pir");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("f32[?, 1]"));
  EXPECT_THAT(outcome.err, HasSubstr("--input x=random:8x2"));
  expect_refusal("pir-opt linear.pir --report json", "linear.pir:3: the input 'x' is f32[?, 2]");
}

TEST_F(Tools, ABadProgramGivesALocatedMessageAndStatus2) {
  expect_refusal_of_edit("%x, %w", "%x %w", "bad.pir:5:18: expected ',' or ')'");
  expect_refusal_of_edit("matmul", "matmal", "bad.pir:5:8: unknown op 'matmal'");
  expect_refusal_of_edit("f32[2, 1]", "f32[3, 1]", "bad.pir:5: matmul: ");
  expect_refusal_of_edit("[dp, tp]", "[dp, dp]", "bad.pir:3:47: the mesh axis 'dp' is used twice");
  output_of("pir-opt linear.pir --passes none --params random -o a.pirb");
  const std::string bytes = scratch_.read("a.pirb");
  for (const size_t size : {size_t{3}, size_t{20}, bytes.size() / 2, bytes.size() - 1}) {
    scratch_.write("cut.pirb", bytes.substr(0, size));
    expect_refusal("pir-run cut.pirb --input x.npy", "cut.pirb: ");
  }
}

TEST_F(Tools, BadUsageGivesOneMessageAndStatus2) {
  const std::pair<std::string, std::string> cases[] = {
      {"pir-run linear.pir --params random", "linear.pir:3: the input 'x' is missing"},
      {"pir-run linear.pir --input x.npy", "linear.pir:4: the parameter 'fc.w' has no value"},
      {"pir-run linear.pir --params random --input random", "as in random:8x2"},
      {"pir-run linear.pir --params random --input random:4x3", "must be f32[?, 2], but is f32[4, 3]"},
      {"pir-run roll.pir --input z=random", "there is no input 'z'; the inputs are: x"},
      {"pir-run roll.pir --input nothing.npy", "nothing.npy: cannot open it"},
      {"pir-run roll.pir --input random --output x.npy", "x.npy: cannot make the output folder"},
      {"pir-run roll.pir --shard 'x=[a]'", "give one with --mesh"},
      {"pir-run roll.pir --mesh a=2 --shard 'q*=[a]'", "no input, parameter or value matches 'q*'"},
      {"pir-run roll.pir --mesh a=2 --shard 'x=[b]'", "has no axis 'b'"},
      {"pir-run roll.pir --mesh a=0", "must be at least 1"},
      {"pir-run linear.pir --mesh a=2", "--mesh is for a program with no mesh"},
      {"pir-run roll.pir --auto", "--auto needs --mesh or --ranks"},
      {"pir-run x.npy", "a NumPy array"},
      {"pir-run nothing.pir", "nothing.pir: cannot open it"},
      {"pir-run", "PROGRAM is missing"},
      {"pir-opt roll.pir --passes shard", "there is no pass 'shard'; the passes are translate-legacy, "},
      {"pir-opt roll.pir --rank 1", "ranks 0 to 0"},
      {"pir-opt roll.pir -o a.txt", "as .pir or as .pirb"},
  };
  for (const auto& [line, message] : cases) expect_refusal(line, message);
}

TEST_F(Tools, TheDemoNeedsTwoAllReducesAndPassesItsCheck) {
  const std::string program = "'" PIROGUE_SOURCE_DIR "/examples/transformer_block.pir'";
  const json moves = json_of("pir-opt --report json " + program)["collectives"];
  ASSERT_EQ(moves.size(), 2);
  for (const json& move : moves) EXPECT_EQ(move["kind"], "all_reduce");
  EXPECT_EQ(json_of("pir-run --params random --input random --check --json " + program)["check"]["passed"],
            true);
}

}  // namespace
}  // namespace pirogue
