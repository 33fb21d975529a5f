// A C++ program that hands Pirogue its own communicator.

#include <gmock/gmock.h>

#include "interpreter/comm/job_impl.h"
#include "ir/host_tensor.h"
#include "ir/text.h"
#include "pirogue/mpi.h"
#include "tests/mpi/processes.h"
#include "tests/suites/case_runner.h"
#include "tests/support/errors.h"
#include "tests/support/float_vectors.h"

namespace pirogue::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

constexpr std::string_view kTotal = R"(mesh @m = [p = 3]
program {
  %x = data() {name = "x"} : f32[?] @m[p]
  %sum = sum(%x) {axis = [0]}
  %total = reshard(%sum) : f32[] @m[]
  %y = add(%x, %total) : @m[p]
  fetch(%y) {name = "y"}
})";

Program total() { return Program::parse(kTotal, "total.pir"); }

TEST(Job, TakesEachProcessesOwnPieceAndKeepsOutputsSharded) {
  const Job* job = job_of_size(3);
  if (job == nullptr) return;
  const Mesh mesh = Mesh::parse("p=3");
  const std::vector<std::vector<float>> pieces = {{1, 2}, {3}, {4}};
  const ShardedTensor x = job->sharded(vector_of(pieces[job->rank()]), {4}, mesh, "[p]");
  Session session(job->compile(total()));
  const ShardedTensor y = session.run_sharded({{"x", x}})[0];

  EXPECT_EQ(to_doubles(y.local(job->rank())).back(), pieces[job->rank()].back() + 10);
  EXPECT_EQ(y.local_shape(0), Shape{2});
  EXPECT_THAT(error_from([&] { y.local((job->rank() + 1) % 3); }), HasSubstr("is in another process"));
  EXPECT_THAT(to_doubles(y.gather()), ElementsAre(11, 12, 13, 14));
  const ShardedTensor elsewhere = y.reshard(Mesh({{"q", 2}}, {2, 0}), "[q]");
  EXPECT_THAT(to_doubles(session.run({{"x", elsewhere}})[0]), ElementsAre(61, 62, 63, 64));
  EXPECT_THAT(to_doubles(Session(Model(total())).run({{"x", y}})[0]), ElementsAre(61, 62, 63, 64));
  float buffer[4] = {};
  std::vector<Tensor> outputs = {Tensor::wrap(DType::F32, {4}, buffer)};
  session.run_into({{"x", x}}, outputs);
  EXPECT_THAT(buffer, ElementsAre(11, 12, 13, 14));
  EXPECT_THAT(error_from([&] {
                job->sharded(vector_of({1, 2, 3}), {4}, mesh, "[p]");
              }),
              HasSubstr("not f32[3]"));
}

TEST(Job, KeepsStatesFromPlanToPlan) {
  const Job* job = job_of_size(3);
  if (job == nullptr) return;
  Session session(job->compile(Program::parse(R"(mesh @m = [p = 3]
    program {
      %x = data() {name = "x"} : f32[?, 4] @m[p, _]
      %seen = state() {name = "seen"} : f32[4]
      %sums = sum(%x) {axis = [0]}
      %next = add(%seen, %sums)
      set_state(%next) {name = "seen"}
      fetch(%next) {name = "next"}
    })")));
  const auto after = [&](int64_t rows) {
    std::vector<float> x;
    for (int64_t row = 0; row < rows; ++row) x.insert(x.end(), {1, 2, 3, 4});
    return to_doubles(session.run({{"x", Tensor::of({rows, 4}, x)}})[0]);
  };
  EXPECT_THAT(after(5), ElementsAre(5, 10, 15, 20));
  EXPECT_THAT(after(1), ElementsAre(6, 12, 18, 24));
  EXPECT_THAT(after(5), ElementsAre(11, 22, 33, 44));
  session.reset_state();
  EXPECT_THAT(after(1), ElementsAre(1, 2, 3, 4));
}

TEST(Job, RefusesWhatDiffersBetweenProcessesAndGoesOn) {
  const Job* job = job_of_size(3);
  if (job == nullptr) return;
  const auto on_last = [&](const auto& odd, const auto& usual) { return job->rank() == 2 ? odd : usual; };
  std::string other(kTotal);
  other.replace(other.find("add"), 3, "subtract");
  EXPECT_THAT(
      error_from([&] { job->compile(on_last(Program::parse(other, "other.pir"), total())); }),
      MatchesRegex(
          "the processes differ in their program: rank 0 has total.pir .*, but rank 2 has other.pir .*"));
  Program whole = total();
  whole.shard("y", Mesh::parse("p=3"), "[_]");
  EXPECT_THAT(error_from([&] { job->compile(on_last(whole, total())); }),
              HasSubstr("differ in their mesh or annotations"));
  EXPECT_THAT(error_from([&] { job->compile(Program::parse("mesh @m = [a = 2, b = 2] program {}")); }),
              HasSubstr("the job has 3 processes, but the program has 4 ranks (a=2,b=2)"));
  Program weighted = Program::parse(R"(mesh @m = [p = 3]
    program {
      %w = parameter() {name = "w"} : f32[1]
      fetch(%w) {name = "w"}
    })");
  weighted.set_weight("w", vector_of({on_last(1.0F, 2.0F)}));
  EXPECT_THAT(error_from([&] { job->compile(weighted); }), HasSubstr("differ in their weights"));
  Program table =
      Program::parse(R"(mesh @m = [p = 3] program { %w = parameter() {name = "w"} : f32[5000] })");
  Tensor rows(DType::F32, {5000});
  rows.values<float>()[17] = on_last(1.0F, 0.0F);
  table.set_weight("w", rows);
  EXPECT_THAT(error_from([&] { job->compile(table); }), HasSubstr("differ in their weights"));

  Session session(job->compile(total()));
  const Inputs usual = {{"x", vector_of({1, 2, 3})}};
  EXPECT_EQ(error_from([&] {
              session.run(on_last(Inputs{{"x", vector_of({1})}}, usual));
            }),
            "the processes differ in their input shapes: rank 0 has x : f32[3], but rank 2 has x : f32[1]");
  EXPECT_EQ(error_from([&] { session.run(on_last(Inputs{}, usual)); }),
            "total.pir:3: the input 'x' is missing (on rank 2)");
  session.set_seed(on_last(5, 4));
  EXPECT_EQ(error_from([&] { session.run(usual); }),
            "the processes differ in their seed: rank 0 has 4, but rank 2 has 5");
  session.set_seed(4);
  EXPECT_THAT(to_doubles(session.run(usual)[0]), ElementsAre(7, 8, 9));
}

// These fail a job, so each has one of its own.
class FailingJob : public ::testing::Test {
 protected:
  void SetUp() override {
    if (world_rank() < 3) job_ = job_of(communicator_of(3));
  }
  void TearDown() override { job_of_size(world_size())->impl()->share({}, "ending a test"); }

  std::optional<Job> job_;
};

TEST_F(FailingJob, ThrowsOneRanksErrorOnAllFromThenOn) {
  if (!job_) return;
  Session session(job_->compile(Program::parse(R"(mesh @m = [p = 3]
    program {
      %table = data() {name = "table"} : f32[2] @m[_]
      %index = data() {name = "index"} : i64[3] @m[p]
      %y = gather(%table, %index) : @m[p]
      fetch(%y) {name = "y"}
    })",
                                               "lookup.pir")));
  for (const int64_t index : {7, 0}) {
    const Inputs inputs = {{"table", vector_of({5, 6})}, {"index", Tensor::of<int64_t>({3}, {0, index, 1})}};
    EXPECT_THAT(error_from([&] { session.run(inputs); }),
                MatchesRegex("lookup.pir:5: gather: .*7.* \\(on rank 1\\)"));
  }
}

TEST_F(FailingJob, NamesTheRankThatDoesNotCome) {
  if (!job_) return;
  Session session(job_->compile(total(), {.timeout_seconds = 3}));
  const Inputs inputs = {{"x", vector_of({1, 2, 3})}};
  session.run(inputs);
  const std::string expected = "total.pir:5: all_reduce: rank 1 did not come within 3 s";
  if (job_->rank() != 1) {
    EXPECT_EQ(error_from([&] { session.run(inputs); }), expected);
  }
  job_of_size(3)->impl()->share({}, "holding rank 1 up");
  EXPECT_EQ(error_from([&] { session.bytes_received(); }), expected);
}

TEST_F(FailingJob, SeesWithoutATimeOutThatOneRankHasOtherShapes) {
  if (!job_) return;
  Session session(job_->compile(total(), {.timeout_seconds = 0}));
  session.run({{"x", vector_of({1, 2, 3})}});
  const Tensor x = job_->rank() == 2 ? vector_of({1}) : vector_of({1, 2, 3});
  EXPECT_THAT(
      error_from([&] {
        session.run({{"x", x}});
      }),
      MatchesRegex(
          "total.pir:5: all_reduce: rank [01] waits here, but rank 2 is comparing sharded programs.*"));
}

// It takes 5 GB, so it runs only when asked for: --gtest_also_run_disabled_tests.
TEST(Job, DISABLED_SendsMoreThanAnIntCounts) {
  const Job* job = job_of_size(2);
  if (job == nullptr) return;
  constexpr int64_t kCount = (int64_t{1} << 28) + 12345;
  Tensor local = job->rank() == 0 ? uninitialized_tensor(DType::I64, {kCount}) : Tensor(DType::I64, {0});
  int64_t* numbers = local.values<int64_t>().data();
  for (int64_t i = 0; i < local.size(); ++i) numbers[i] = i;
  const ShardedTensor moved =
      job->sharded(local, {kCount}, Mesh({{"p", 1}}, {0}), "[_]").reshard(Mesh({{"p", 1}}, {1}), "[_]");
  if (job->rank() == 0) return;
  const int64_t* received = moved.local(1).values<int64_t>().data();
  int64_t wrong = 0;
  for (int64_t i = 0; i < kCount; ++i) wrong += received[i] != i ? 1 : 0;
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace pirogue::testing
