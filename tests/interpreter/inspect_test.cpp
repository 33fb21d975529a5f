// What the tools do, through the public API alone.

#include <gmock/gmock.h>

#include "pirogue/pirogue.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// y = x w, for w of ones, with the depth split.
Program split_product() {
  Builder b;
  const Expr w = b.parameter("w", Tensor::of<float>({4, 3}, std::vector<float>(12, 1)));
  b.output("y", relu(matmul(b.input("x", DType::F32, {kDynamic, 4}), w)));
  Program program = b.build();
  program.apply_plan("mesh @m = [p = 2]\nx = [_, p]\nw = [p, _]");
  return program;
}

Inputs two_rows() { return {{"x", Tensor::of<float>({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8})}}; }

TEST(Inspect, GivesTheOutputsTypes) {
  EXPECT_THAT(output_types(split_product()).at(0).shape, ElementsAre(kDynamic, 3));
  EXPECT_THAT(output_types(split_product(), input_types(two_rows())).at(0).shape, ElementsAre(2, 3));
  EXPECT_THAT(error_from([] {
                output_types(split_product(), {{"y", {DType::F32, {2, 4}}}});
              }),
              HasSubstr("there is no input 'y'"));
  EXPECT_THAT(error_from([] {
                output_types(split_product(), {{"x", {DType::F32, {-2, 4}}}});
              }),
              HasSubstr("must be known"));
}

TEST(Inspect, ABadPlanLeavesTheProgramAsItWas) {
  Program program = Program::parse(R"(program { %x = data() {name = "x"} : f32[4] })");
  const std::string before = program.text();
  EXPECT_THAT(error_from([&] { program.apply_plan("mesh @m = [p = 2]\nz = [p]", "a.plan"); }),
              HasSubstr("a.plan:2"));
  EXPECT_EQ(program.text(), before);
}

TEST(Inspect, ReportsTheBytesThatARunReceivesInEachPrecision) {
  for (const auto& [precision, element_bytes] : {std::pair(Precision::F32, 4), {Precision::BF16, 2}}) {
    const CompileOptions options = {.precision = precision};
    const ShardedProgram sharded(split_product(), input_types(two_rows()), options);
    Session session{Model(split_product(), options)};
    session.run(two_rows());
    // Each rank takes the other's terms for its own row of three.
    EXPECT_THAT(sharded.bytes_received(), ElementsAre(3 * element_bytes, 3 * element_bytes));
    EXPECT_EQ(session.bytes_received(), sharded.bytes_received());
    for (const std::string& report :
         {sharded.report_text(), sharded.report_json(), sharded.report_html(), sharded.explanation()})
      EXPECT_THAT(report, HasSubstr("reduce_scatter"));
  }
}

TEST(Inspect, SavedRanksRunAsTheGlobalProgram) {
  const Scratch scratch;
  const ShardedProgram sharded(split_product(), input_types(two_rows()));
  std::vector<Program> ranks;
  for (const int rank : {0, 1}) {
    const std::string path = scratch.path(std::to_string(rank) + ".pirb");
    sharded.rank_program(rank).save(path);
    ranks.push_back(Program::load(path));
  }
  const Model model = Model::of_ranks(ranks);
  const std::vector<Tensor> outputs = Session(model).run(two_rows());
  EXPECT_THAT(outputs[0].values<float>(), ElementsAre(10, 10, 10, 26, 26, 26));
  EXPECT_THAT(output_types(ranks[1]).at(0).shape, ElementsAre(2, 3));
  EXPECT_THAT(error_from([&] { check_against_one_device(model, two_rows(), outputs); }),
              HasSubstr("needs the global program"));
  EXPECT_THAT(error_from([&] { sharded.rank_program(2); }), HasSubstr("there is no rank 2"));
  EXPECT_THAT(error_from([&] { Model::of_ranks({ranks[1], ranks[0]}); }), HasSubstr("rank 0 cannot run it"));
}

TEST(Inspect, ChecksTheOutputsThatItIsGiven) {
  const Model model(split_product());
  std::vector<Tensor> outputs = Session(model).run(two_rows());
  EXPECT_TRUE(check_against_one_device(model, two_rows(), outputs).passed);
  outputs[0].values<float>()[4] += 1;
  EXPECT_FALSE(check_against_one_device(model, two_rows(), outputs).passed);
  EXPECT_THAT(error_from([&] { check_against_one_device(model, two_rows(), {}); }),
              HasSubstr("1 outputs, not 0"));
}

TEST(Inspect, RecordsEachRanksOps) {
  Session session{Model(split_product())};
  const Recording recording(session, two_rows(), 3);
  const Profile profile = recording.profile();
  EXPECT_EQ(profile.runs, 3);
  EXPECT_THAT(profile.kinds, ::testing::Contains(::testing::Field(&Profile::Kind::name, "reduce_scatter")));
  std::string trace;
  EXPECT_TRUE(recording.write_trace([&](std::string_view piece) { trace += piece; }));
  EXPECT_THAT(trace, HasSubstr("rank 1"));
}

}  // namespace
}  // namespace pirogue
