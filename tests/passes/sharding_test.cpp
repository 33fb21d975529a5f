// What completion chooses, and the moves that follow. That the results are right is tested by running them.

#include <gmock/gmock.h>

#include "ir/text.h"
#include "passes/pipeline.h"
#include "passes/spmd/report.h"
#include "tests/support/errors.h"

namespace pirogue {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Sharded {
 public:
  Sharded(const std::string& meshes, const std::string& ops)
      : module(parse_module(meshes + " program {\n" + ops + "}", "t.pir")) {
    PassManager(Stage::Import, Stage::Shard).run(module, {});
  }

  std::string of(const std::string& value) const {
    return to_string(*module.value(module.find_value(value)).sharding);
  }

  // Each as its kind, its value and the bytes that each rank receives.
  Strings moves() const {
    Strings lines;
    for (const MoveReport& move : report_moves(module))
      lines.push_back(move.kind + " " + move.value + " " + list_string(move.bytes_received));
    return lines;
  }

  Module module;
};

const std::string kTwo = "mesh @m = [p = 2]";
const std::string kFour = "mesh @m = [p = 4]";
const std::string kGrid = "mesh @m = [a = 2, b = 3]";

TEST(Completion, ATensorParallelBlockReducesOnce) {
  const Sharded block(kTwo, R"(
    %x = data() {name = "x"} : f32[4096, 8]
    %up = parameter() {name = "up"} : f32[8, 32] @m[_, p]
    %bias = parameter() {name = "bias"} : f32[32]
    %down = parameter() {name = "down"} : f32[32, 8] @m[p, _]
    %next = parameter() {name = "next"} : f32[8, 32] @m[_, p]
    %h = matmul(%x, %up)
    %biased = add(%h, %bias)
    %active = relu(%biased)
    %y = matmul(%active, %down)
    %normal = layer_norm(%y) {begin_norm_axis = 1}
    %z = matmul(%normal, %next)
    fetch(%z) {name = "z"})");
  EXPECT_EQ(block.of("bias"), "@m[p]");
  EXPECT_EQ(block.of("y"), "@m[_, _] partial(sum: p)");
  EXPECT_THAT(block.moves(), ElementsAre("all_reduce y [131072, 131072]"));
}

TEST(Completion, FlowsBackwardFromAnAnnotatedResult) {
  const Sharded program(kGrid, R"(
    %x = data() {name = "x"} : f32[12, 5]
    %t = transpose(%x) {perm = [1, 0]}
    %r = reshape(%t) {shape = [5, 2, 6]}
    %y = relu(%r) : f32[5, 2, 6] @m[_, a, b]
    fetch(%y) {name = "y"})");
  EXPECT_EQ(program.of("x"), "@m[(a, b), _]");
  EXPECT_THAT(program.moves(), IsEmpty());
}

TEST(Completion, PartialSumsAreAddedFirstAndScatteredWhereTheyAreWanted) {
  const Sharded program(kFour, R"(
    %x = data() {name = "x"} : f32[8, 4] @m[_, _] partial(sum: p)
    %y = data() {name = "y"} : f32[8, 4] @m[_, _] partial(sum: p)
    %bias = data() {name = "bias"} : f32[4]
    %biased = add(%x, %bias)
    %sum = add(%biased, %y)
    %active = relu(%sum)
    %z = exp(%active) : f32[8, 4] @m[_, p]
    fetch(%z) {name = "z"})");
  EXPECT_THAT(program.moves(), ElementsAre("reduce_scatter sum [96, 96, 96, 96]"));
}

TEST(Completion, AnAllReduceThatIsOnlySplitAgainIsAReduceScatter) {
  const std::string ops = R"(
    %x = data() {name = "x"} : f32[8, 4] @m[_, _] partial(sum: p)
    %whole = reshard(%x) : f32[8, 4] @m[_, _]
    %y = reshard(%whole) : f32[8, 4] @m[p, _]
    fetch(%y) {name = "y"})";
  EXPECT_THAT(Sharded(kTwo, ops).moves(), ElementsAre("reduce_scatter x [64, 64]"));
  EXPECT_THAT(Sharded(kTwo, ops + " fetch(%whole) {name = \"whole\"}").moves(),
              ElementsAre("all_reduce x [128, 128]"));
}

TEST(Completion, ALoopAddsPartialSumsUpAndReducesThemAfterwards) {
  const Sharded program(kTwo, R"(
    %x = data() {name = "x"} : f32[4] @m[_] partial(sum: p)
    %go = data() {name = "go"} : bool[]
    %start = full() {shape = [4], value = 0}
    %total = while(%go, %start) do (%sum : f32[4]) {
      %more = add(%sum, %x)
      %again = logical_not(%go)
      yield(%again, %more)
    }
    %y = relu(%total)
    fetch(%y) {name = "y"})");
  EXPECT_THAT(program.moves(), ElementsAre("reduce_scatter total [8, 8]"));
}

TEST(Completion, NeverMakesASplitValueWholeToPutOffAReduction) {
  const Sharded program(kTwo, R"(
    %x = data() {name = "x"} : f32[1000] @m[p]
    %mean = mean(%x)
    %centred = subtract(%x, %mean)
    %y = sum(%centred)
    fetch(%y) {name = "y"})");
  EXPECT_EQ(program.of("centred"), "@m[p]");
}

TEST(Completion, MovesTheSmallerOperandOfAConflict) {
  const Sharded program(kTwo, R"(
    %x = data() {name = "x"} : f32[100, 4] @m[p, _]
    %w = data() {name = "w"} : f32[4, 6] @m[_, p]
    %y = matmul(%x, %w)
    fetch(%y) {name = "y"})");
  EXPECT_THAT(program.moves(), ElementsAre("all_gather w [48, 48]"));
}

TEST(Completion, SettlesAConflictWhereTheTensorsAreSmallest) {
  const Sharded program(kTwo, R"(
    %x = data() {name = "x"} : f32[8, 2] @m[p, _]
    %w = parameter() {name = "w"} : f32[2, 100]
    %e = exp(%x)
    %h = matmul(%e, %w)
    %y = relu(%h) : f32[8, 100] @m[_, p]
    fetch(%y) {name = "y"})");
  EXPECT_EQ(program.of("w"), "@m[_, p]");
  EXPECT_THAT(program.moves(), ElementsAre("all_gather e [32, 32]"));
}

TEST(Completion, ReadersShareAMove) {
  const Sharded program(kTwo, R"(
    %x = data() {name = "x"} : f32[4, 4] @m[p, _]
    %a = reshard(%x) : f32[4, 4] @m[_, p]
    %b = reshard(%x) : f32[4, 4] @m[_, _]
    %c = reshard(%x) : f32[4, 4] @m[_, _]
    fetch(%a) {name = "a"}
    fetch(%b) {name = "b"}
    fetch(%c) {name = "c"})");
  EXPECT_THAT(program.moves(), ElementsAre("all_gather x [32, 32]"));
}

TEST(Completion, PutsStagesOnTheirOwnMeshes) {
  const Sharded program("mesh @m = [p = 2] mesh @n = [q = 2] ranks [2, 3]", R"(
    %x = data() {name = "x"} : f32[4, 4] @m[p, _]
    %w = parameter() {name = "w"} : f32[4, 4]
    %h = relu(%x)
    %there = reshard(%h) : f32[4, 4] @n[q, _]
    %y = matmul(%there, %w)
    fetch(%y) {name = "y"})");
  EXPECT_EQ(program.of("w"), "@n[_, _]");
  EXPECT_THAT(program.moves(), ElementsAre("send_recv h [0, 0, 32, 32]"));
}

TEST(Completion, CarriesALoopsValueAsItsBodyLeavesIt) {
  const Sharded program(kTwo, R"(
    %x = data() {name = "x"} : f32[4] @m[p]
    %go = data() {name = "go"} : bool[]
    %start = full() {shape = [4], value = 0}
    %total = while(%go, %start) do (%sum : f32[4]) {
      %more = add(%sum, %x)
      %again = logical_not(%go)
      yield(%again, %more)
    }
    fetch(%total) {name = "total"})");
  EXPECT_EQ(program.of("start"), "@m[p]");
  EXPECT_THAT(program.moves(), IsEmpty());
}

TEST(Reshape, KeepsTheSplitsThatTheElementsAllow) {
  const auto reshaped = [](const std::string& type, const std::string& op) {
    return Sharded(kGrid,
                   "%x = data() {name = \"x\"} : " + type + " %y = " + op + " fetch(%y) {name = \"y\"}");
  };
  const Sharded merged = reshaped("f32[2, 7] @m[a, b]", "flatten(%x)");
  EXPECT_EQ(merged.of("y"), "@m[(a, b)]");
  EXPECT_THAT(merged.moves(), IsEmpty());
  const Sharded divided = reshaped("f32[18] @m[(a, b)]", "reshape(%x) {shape = [2, 9]}");
  EXPECT_EQ(divided.of("y"), "@m[a, b]");
  EXPECT_THAT(divided.moves(), IsEmpty());
  // Rows of 5 lie 1, 1, 0 in each half, where the elements lay 4, 3, 3: only the halves fit as they are.
  const Sharded leading = reshaped("f32[20] @m[(a, b)]", "reshape(%x) {shape = [4, 5]}");
  EXPECT_EQ(leading.of("y"), "@m[(a, b), _]");
  EXPECT_THAT(leading.moves(), ElementsAre("send_recv x [4, 12, 0, 4, 12, 0]"));
  // The ranks hold 3, 2 and 2 rows of 3, and want 7 elements each.
  EXPECT_THAT(reshaped("f32[7, 3] @m[b, _]", "flatten(%x)").moves(),
              ElementsAre("send_recv x [0, 12, 12, 0, 12, 12]"));
  EXPECT_EQ(reshaped("f32[1, 1, 5] @m[a, _, b]", "squeeze(%x) {axis = [1]}").of("y"), "@m[a, b]");
  EXPECT_EQ(reshaped("f32[1, 1, 5] @m[_, a, b]", "squeeze(%x) {axis = [0]}").of("y"), "@m[a, b]");
  EXPECT_EQ(reshaped("f32[1, 5] @m[a, b]", "unsqueeze(%x) {axis = [0]}").of("y"), "@m[_, a, b]");
}

TEST(Reshape, FoldsIntoAWeightSoThatHeadsSplit) {
  const Sharded attention("mesh @m = [p = 3]", R"(
    %x = data() {name = "x"} : f32[2, 5, 16]
    %qkv = parameter() {name = "qkv"} : f32[16, 48] @m[_, p]
    %bias = parameter() {name = "bias"} : f32[48]
    %out = parameter() {name = "out"} : f32[16, 16] @m[p, _]
    %product = matmul(%x, %qkv)
    %biased = add(%product, %bias)
    %heads = reshape(%biased) {shape = [0, 0, 3, 4, 4]}
    %mixed = sum(%heads) {axis = [2]}
    %merged = reshape(%mixed) {shape = [0, 0, 16]}
    %y = matmul(%merged, %out) : f32[2, 5, 16] @m[_, _, _]
    fetch(%y) {name = "y"})");
  EXPECT_EQ(attention.of("qkv"), "@m[_, _, p, _]");
  EXPECT_EQ(attention.of("out"), "@m[p, _, _]");
  EXPECT_THAT(attention.moves(), ElementsAre(::testing::StartsWith("all_reduce y")));
}

TEST(Windows, FetchOnlyWhatTheyLack) {
  const auto moves = [](const std::string& op) {
    return Sharded(kFour, "%x = data() {name = \"x\"} : f32[16, 10] @m[p, _] %y = " + op +
                              " fetch(%y) {name = \"y\"}")
        .moves();
  };
  EXPECT_THAT(moves("roll(%x) {shifts = [1], axis = [0]}"), ElementsAre("send_recv x [40, 40, 40, 40]"));
  EXPECT_THAT(moves("strided_slice(%x) {axes = [0], starts = [1], ends = [16], strides = [2]}"), IsEmpty());
  // Rows 2 to 13 in threes, of which ranks 0 and 3 lack one each; and of those only two columns.
  EXPECT_THAT(moves("slice(%x) {axes = [0, 1], starts = [2, 0], ends = [14, 2]}"),
              ElementsAre("send_recv x [8, 0, 0, 8]"));
}

TEST(Normalizing, AlongASplitDimTakesOnlySmallReductions) {
  for (const std::string op : {"softmax(%x)", "layer_norm(%x) {begin_norm_axis = 1}", "mean(%x) {axis = [1]}",
                               "argmax(%x) {axis = 1}", "cumsum(%x) {axis = 1}"}) {
    const Sharded program(
        kFour, "%x = data() {name = \"x\"} : f32[2, 1001] @m[_, p] %y = " + op + " fetch(%y) {name = \"y\"}");
    for (const MoveReport& move : report_moves(program.module)) EXPECT_LE(move.type.size(), 2 * 4) << op;
  }
}

TEST(Report, SaysWhereAndWhyAValueMoves) {
  const Sharded program(kTwo, R"(%x = data() {name = "x"} : f32[6] @m[p]
    %h = relu(%x)
    %y, %order = argsort(%h)
    fetch(%y) {name = "y"})");
  const MoveReport move = report_moves(program.module).at(0);
  EXPECT_EQ(move.location, "t.pir:4");
  EXPECT_EQ(move.reason, "argsort needs @m[_], and %h is @m[p]");
  EXPECT_THAT(move.axes, ElementsAre("p"));
  EXPECT_THAT(move.causes, ElementsAre("%x @m[p] at t.pir:2"));
}

TEST(Pipeline, ItsOwnOutputGoesThroughItUnchanged) {
  const Sharded program(kGrid, R"(
    %x = data() {name = "x"} : f32[7, 9] @m[a, b]
    %r = roll(%x) {shifts = [2], axis = [0]}
    %s = softmax(%r)
    %y = sum(%s) {axis = [0]} : f32[9] @m[_]
    fetch(%y) {name = "y"})");
  Sharded again = program;
  again.module = parse_module(print_module(program.module), "t.pir");
  PassManager(Stage::Import, Stage::Shard).run(again.module, {});
  const auto bytes = [](const Module& module) {
    std::vector<Ints> moved;
    for (const MoveReport& move : report_moves(module)) moved.push_back(move.bytes_received);
    return moved;
  };
  EXPECT_EQ(bytes(again.module), bytes(program.module));
}

TEST(Pipeline, RefusesPassesOutOfOrder) {
  const auto error_of = [](const Strings& passes) -> std::string {
    Module module = parse_module(
        kTwo + R"(program { %x = data() {name = "x"} : f32[2] fetch(%x) {name = "x"} })", "t.pir");
    return error_from([&] { PassManager(passes).run(module, {}); });
  };
  EXPECT_THAT(error_of({"shard"}), HasSubstr("there is no pass 'shard'"));
  EXPECT_THAT(error_of({"insert-reshard"}), HasSubstr("run complete-sharding first"));
  EXPECT_THAT(error_of({"complete-sharding", "partition", "specialize"}),
              HasSubstr("needs the global program"));
}

}  // namespace
}  // namespace pirogue
