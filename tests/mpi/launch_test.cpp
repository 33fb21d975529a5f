// pir-run under mpirun, and the programs of ranks that are saved ahead of time.

#include "tests/mpi/launch.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "ir/host_tensor.h"
#include "pirogue/files.h"
#include "pirogue/program.h"
#include "tests/support/bytes.h"

namespace pirogue {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;

// The output `z` is on a rank that holds neither the input nor `y`.
constexpr std::string_view kStages = R"(mesh @m = [p = 2]
mesh @n = [q = 1] ranks [2]
program {
  %x = data() {name = "x"} : f32[?, 2] @m[_, p]
  %w = parameter() {name = "w"} : f32[2, 1] @m[p, _]
  %h = matmul(%x, %w)
  %y = relu(%h) : @m[p, _]
  %far = reshard(%y) : @n[_, _]
  %z = add(%far, %far) : @n[_, _]
  fetch(%z) {name = "z"}
  fetch(%y) {name = "y"}
})";

class Stages : public Launch {
 protected:
  Stages() {
    save(kStages, "stages.pirb");
    scratch_.write("stages.pir", kStages);
    write_npy(Tensor::of<float>({3, 2}, {1, 2, 0, 3, 4, 5}), scratch_.path("x.npy"));
  }

  void save(std::string_view text, const std::string& name) const {
    Program program = Program::parse(text, "stages.pir");
    program.set_weight("w", Tensor::of<float>({2, 1}, {10, -1}));
    program.save(scratch_.path(name));
  }

  void save_another_program() const {
    std::string text(kStages);
    save(text.replace(text.find("relu"), 4, "tanh"), "other.pirb");
  }

  void expect_results(const std::string& command) {
    std::filesystem::remove_all(scratch_.path("out"));
    const json summary = json::parse(output_of(command + " --input x.npy --output out --json"));
    EXPECT_EQ(summary["outputs"][0]["name"], "z");
    EXPECT_EQ(summary["bytes_received"], json::parse("[8, 4, 12]"));
    EXPECT_THAT(to_doubles(read_npy(scratch_.path("out/y.npy"))), ElementsAre(8, 0, 35));
    EXPECT_THAT(to_doubles(read_npy(scratch_.path("out/z.npy"))), ElementsAre(16, 0, 70));
  }
};

TEST_F(Stages, TrainAndShareOneCheckpoint) {
  scratch_.write("net.pir", R"(program {
    %x = data() {name = "x"} : f32[6, 5]
    %w = parameter() {name = "w"} : f32[5, 7]
    %h = matmul(%x, %w)
    %s = square(%h)
    %loss = mean(%s)
    fetch(%loss) {name = "loss"}
  })");
  const std::string step =
      "pir-run net.pir --params random --input random --minimize loss --mesh p=3 --shard 'w=[_,p]' ";
  output_of(step + "--steps 4 --save-state threads.safetensors");
  output_of("mpirun -n 3 " + step + "--steps 2 --save-state job.safetensors");
  output_of("mpirun -n 3 " + step +
            "--steps 2 --load-state job.safetensors --save-state job.safetensors --check");
  const std::map<std::string, Tensor> saved = read_safetensors(scratch_.path("job.safetensors"));
  for (const auto& [name, expected] : read_safetensors(scratch_.path("threads.safetensors")))
    EXPECT_THAT(to_doubles(saved.at(name)),
                testing::Pointwise(testing::DoubleNear(1e-6), to_doubles(expected)))
        << name;
}

TEST_F(Stages, RunWithOneSummary) { expect_results("mpirun -n 3 pir-run stages.pirb --check --bench 3"); }

TEST_F(Stages, AreTracedRankByRank) {
  expect_results("mpirun -n 3 pir-run stages.pirb --trace trace.json");
  EXPECT_THAT(scratch_.read("trace.json"), HasSubstr("rank 2"));
}

TEST_F(Stages, RefuseAnotherNumberOfProcesses) {
  EXPECT_EQ(message_of(run("mpirun -n 2 pir-run stages.pirb --input x.npy"), 2),
            "stages.pirb: the job has 2 processes, but the program has 3 ranks (p=2 and q=1); each process "
            "is one rank");
}

TEST_F(Stages, RefuseAnotherProgramOnOneRank) {
  save_another_program();
  const Outcome outcome = run(
      "mpirun -n 2 pir-run stages.pirb --input x.npy --output out : -n 1 pir-run other.pirb --input x.npy");
  EXPECT_THAT(message_of(outcome, 2),
              MatchesRegex("the processes differ in their program: rank 0 has stages.pirb "
                           ".fingerprint \\w+., but rank 2 has other.pirb .fingerprint \\w+."));
  EXPECT_FALSE(std::filesystem::exists(scratch_.path("out")));
}

TEST_F(Stages, ReportOnceWhatFailsOnOneRankOrOnAll) {
  EXPECT_THAT(message_of(run("mpirun -n 2 pir-run stages.pirb --input x.npy : -n 1 pir-run lost.pirb"), 2),
              MatchesRegex("lost.pirb: cannot open it.* .on rank 2."));
  EXPECT_THAT(message_of(run("mpirun -n 3 pir-run stages.pirb --inptu x.npy"), 2),
              HasSubstr("unknown option"));
}

TEST_F(Stages, EndWhenAProcessNeverStartsMpi) {
  EXPECT_EQ(message_of(run("mpirun -n 2 pir-run stages.pirb --input x.npy --timeout 1 : -n 1 sleep 600"), 1),
            "starting MPI: a process did not come within 5 s");
}

TEST_F(Stages, RunFromSavedRanksAsProcessesAndAsThreads) {
  output_of("pir-opt stages.pirb --input x.npy -o 'rank{rank}.pirb'");
  expect_results("mpirun -n 3 pir-run 'rank{rank}.pirb'");
  expect_results("pir-run 'rank{rank}.pirb'");

  const std::string together = scratch_.read("rank1.pirb");
  output_of("pir-opt stages.pirb --input x.npy --rank 1 -o rank1.pirb");
  EXPECT_EQ(scratch_.read("rank1.pirb"), together);
  EXPECT_THAT(output_of("pir-opt rank1.pirb"), HasSubstr("parameter() {name = \"w@1\"} : f32[1, 1]\n"));
}

TEST_F(Stages, RunFromRanksSavedAsTextWithTheWholeWeights) {
  scratch_.write("w.safetensors",
                 safetensors_bytes(R"({"w": {"dtype": "F32", "shape": [2, 1], "data_offsets": [0, 8]}} )",
                                   bytes_of<float>({10, -1})));
  output_of("pir-opt stages.pir --input x.npy -o 'rank{rank}.pir'");
  expect_results("pir-run 'rank{rank}.pir' --params w.safetensors");

  scratch_.write("other.safetensors",
                 safetensors_bytes(R"({"w": {"dtype": "F32", "shape": [2, 1], "data_offsets": [0, 8]}} )",
                                   bytes_of<float>({10, -2})));
  const std::string line = " pir-run 'rank{rank}.pir' --input x.npy --params ";
  EXPECT_THAT(message_of(run("mpirun -n 1" + line + "w.safetensors : -n 2" + line + "other.safetensors"), 2),
              HasSubstr("the processes differ in their weights: as 'w', rank 0 has f32[2, 1]"));
}

TEST_F(Stages, RefuseSavedRanksThatDoNotFit) {
  output_of("pir-opt stages.pirb --input x.npy -o 'rank{rank}.pirb'");
  const auto refusal = [&](const std::string& command) { return message_of(run(command), 2); };
  EXPECT_EQ(refusal("pir-run 'rank{rank}.pirb' --input random:4x2"),
            "rank0.pirb: it was saved for the input 'x' as f32[3, 2], and cannot take f32[4, 2]");
  EXPECT_THAT(refusal("pir-run 'rank{rank}.pirb' --input x.npy --check"),
              HasSubstr("needs the global program"));
  EXPECT_THAT(refusal("mpirun -n 3 pir-run rank0.pirb --input x.npy"),
              HasSubstr("rank 1 cannot run it: it is the program of rank 0"));

  output_of("pir-opt rank0.pirb -o edited0.pir");
  std::string text = scratch_.read("edited0.pir");
  scratch_.write("rank0.pirb", text.replace(text.rfind("f32[3, 2]"), 9, "f32[1, 2]"));
  scratch_.write("rank0.safetensors",
                 safetensors_bytes(R"({"w@0": {"dtype": "F32", "shape": [1, 1], "data_offsets": [0, 4]}})",
                                   bytes_of<float>({10})));
  EXPECT_THAT(refusal("pir-run 'rank{rank}.pirb' --input random"),
              HasSubstr("it must have the data 'x' as f32[1, 1]"));

  save_another_program();
  output_of("pir-opt other.pirb --input x.npy --rank 0 -o rank0.pirb");
  EXPECT_THAT(refusal("pir-run 'rank{rank}.pirb' --input x.npy"), HasSubstr("saved from another program"));
  EXPECT_THAT(refusal("mpirun -n 3 pir-run 'rank{rank}.pirb' --input x.npy"),
              HasSubstr("differ in their program"));
}

}  // namespace
}  // namespace pirogue
