#include "tests/cuda/device/file_processes.h"

#include <gmock/gmock.h>

#include <chrono>
#include <fstream>
#include <sstream>
#include <thread>

#include "interpreter/compile/model_impl.h"
#include "passes/pipeline.h"
#include "tests/support/errors.h"

namespace pirogue::testing {
namespace {

namespace fs = std::filesystem;

class FileProcesses final : public ProcessGroup {
 public:
  FileProcesses(fs::path folder, int rank, int size, std::function<void(std::string_view)> after_meeting)
      : folder_(std::move(folder)), rank_(rank), size_(size), after_meeting_(std::move(after_meeting)) {
    fs::create_directories(folder_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int rank_on_host() const override { return rank_; }
  int size_on_host() const override { return size_; }
  std::unique_ptr<Communicator> make_communicator(double timeout_seconds) override;

  std::vector<std::string> share(const std::string& bytes, std::string_view purpose) override {
    ++step_;
    const auto file_of = [&](int rank) { return folder_ / fmt::format("{}.{}.{}", run_, step_, rank); };
    const fs::path draft = folder_ / fmt::format("draft.{}", rank_);
    std::ofstream(draft, std::ios::binary) << bytes;
    fs::rename(draft, file_of(rank_));
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
    std::vector<std::string> all;
    for (int rank = 0; rank < size_; ++rank) {
      while (!fs::exists(file_of(rank))) {
        if (has_failed() && !fs::exists(file_of(rank))) throw PeerFailed();
        if (std::chrono::steady_clock::now() > deadline)
          fail_run("rank {} did not come for {}", rank, purpose);
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
      std::ostringstream text;
      text << std::ifstream(file_of(rank), std::ios::binary).rdbuf();
      all.push_back(text.str());
    }
    if (after_meeting_) after_meeting_(purpose);
    return all;
  }

  void begin_run() {
    ++run_;
    step_ = 0;
  }
  void abandon() const { std::ofstream(failure_file()) << rank_; }
  bool has_failed() const { return fs::exists(failure_file()); }

 private:
  fs::path failure_file() const { return folder_ / fmt::format("{}.failed", run_); }

  fs::path folder_;
  int rank_;
  int size_;
  std::function<void(std::string_view)> after_meeting_;
  int run_ = 0;
  int step_ = 0;
};

// Every rank gets all that every other offers.
class FileCommunicator final : public Communicator {
 public:
  explicit FileCommunicator(FileProcesses& processes) : processes_(processes) {}

  void run(const Exchange& exchange, const void* operand, void* result, cpu::ThreadPool& pool) override {
    const Move& move = exchange.move;
    const Shape held = local_shape(move.shape(), {move.from()}, processes_.rank()).value_or(Shape{0});
    const size_t bytes = element_count(held) * byte_size(exchange.dtype);
    for (const Exchange::Round& round : exchange.rounds) {
      const auto* offer = static_cast<const char*>(round.offers_result ? result : operand);
      const std::vector<std::string> offers = processes_.share({offer, offer + bytes}, exchange.name);
      std::vector<const void*> buffers;
      for (const std::string& one : offers) buffers.push_back(one.data());
      round.assembly.run(buffers.data(), result, pool);
      bytes_received_ += round.bytes_received;
    }
  }

  void reset() override {
    processes_.begin_run();
    bytes_received_ = 0;
  }
  void abandon() override { processes_.abandon(); }
  void check_peers() const override {
    if (processes_.has_failed()) throw PeerFailed();
  }
  int64_t bytes_received() const override { return bytes_received_; }

 private:
  FileProcesses& processes_;
  int64_t bytes_received_ = 0;
};

std::unique_ptr<Communicator> FileProcesses::make_communicator(double /*timeout_seconds*/) {
  return std::make_unique<FileCommunicator>(*this);
}

}  // namespace

std::shared_ptr<ProcessGroup> make_file_processes(const fs::path& folder, int rank, int size,
                                                  std::function<void(std::string_view)> after_meeting) {
  return std::make_shared<FileProcesses>(folder, rank, size, std::move(after_meeting));
}

OwnRank::OwnRank(const Program& program, std::shared_ptr<ProcessGroup> processes, const Inputs& like,
                 double timeout_seconds)
    : model_(program, kOnCuda) {
  const Model::Impl& model = *model_.impl();
  Backend& backend = *model.machine().backend;
  Module module = model.sharded(model.types_of(like));
  PassContext context = model.machine().context();
  context.rank = processes->rank();
  PassManager(Stage::Partition, Stage::Optimize).run(module, context);
  const RankSet ranks{processes->size(), 1, timeout_seconds, processes};
  cpu::ThreadPool pool(1);
  program_ = backend.bind(std::move(module), ranks, pool);
  executor_ = std::move(backend.make_executors(ranks)[0]);
  executor_->use(*program_);
}

std::map<std::string, Tensor> OwnRank::run(const Inputs& inputs) {
  const Module& module = program_->module;
  std::vector<const void*> from;
  for (const Op* op : ops_of(module, OpKind::Data))
    from.push_back(std::get<ShardedTensor>(inputs.at(op->attrs.string("name"))).local(*module.rank).data());
  std::map<std::string, Tensor> outputs;
  std::vector<void*> to;
  for (const Op* op : ops_of(module, OpKind::Fetch)) {
    const Type& type = module.type(op->operands[0]);
    to.push_back((outputs[op->attrs.string("name")] = Tensor(type.dtype, type.shape)).data());
  }
  executor_->reset();
  try {
    executor_->run(from.data(), to.data());
  } catch (...) {
    executor_->abandon();
    throw;
  }
  return outputs;
}

void expect_own_rank_as_on_cpu(const Program& program, const InputMaker& make_inputs,
                               const std::shared_ptr<ProcessGroup>& processes) {
  const int rank = processes->rank();
  Random random(5);
  Session cpu{Model(program, kOnReference)};
  OwnRank gpu(program, processes, make_inputs(random));
  const std::vector<const Op*> fetches = ops_of(program.module(), OpKind::Fetch);
  for (int run = 0; run < kRunsToReplay; ++run) {
    const Inputs inputs = make_inputs(random);
    const std::vector<ShardedTensor> expected = cpu.run_sharded(inputs);
    const std::map<std::string, Tensor> actual = gpu.run(inputs);
    for (size_t i = 0; i < fetches.size(); ++i) {
      const std::string& name = fetches[i]->attrs.string("name");
      SCOPED_TRACE(fmt::format("run {}, rank {}, {}", run, rank, name));
      if (expected[i].mesh().position_of(rank) >= 0) expect_close(actual.at(name), expected[i].local(rank));
    }
    EXPECT_EQ(gpu.bytes_received(), cpu.bytes_received()[rank]);
  }
  processes->share("", "the end of a test");  // none ends NCCL while another still uses it
}

void expect_recovery_from(Stop stop, const fs::path& folder, int rank, double timeout_seconds) {
  const std::shared_ptr<ProcessGroup> aside = make_file_processes(folder / "aside", rank, 2);
  std::string_view last_meeting;
  const auto stop_here = [&](std::string_view purpose) {
    if (rank == 0 || last_meeting.empty() || purpose != last_meeting) return;
    aside->share("", "the end of rank 0's abort");
    throw PeerFailed();
  };
  Random random(5);
  const Inputs inputs = mlp_inputs(2)(random);
  const Tensor expected = Session(Model(split_mlp(2), kOnReference)).run(inputs)[0];
  OwnRank gpu(split_mlp(2), make_file_processes(folder / "ranks", rank, 2, stop_here), inputs,
              timeout_seconds);
  const auto run_to_replay = [&] {
    for (int run = 0; run < kRunsToReplay; ++run) expect_close(gpu.run(inputs).at("y"), expected);
    aside->share("", "the end of the runs");
  };

  if (stop == Stop::BeforeAGraph) run_to_replay();
  last_meeting = stop == Stop::BeforeTheStart       ? "starting NCCL"
                 : stop == Stop::BeforeTheFirstCall ? "all_reduce"
                                                    : "the start of a run";
  if (rank == 0) {
    const std::string place = stop == Stop::BeforeTheStart ? "starting NCCL" : "mlp.pir:9: all_reduce";
    EXPECT_THAT(error_from([&] { gpu.run(inputs); }), ::testing::HasSubstr(place + ": rank 0 timed out"));
    aside->share("", "the end of rank 0's abort");
  } else {
    EXPECT_THROW(gpu.run(inputs), PeerFailed);
  }
  last_meeting = {};
  run_to_replay();
}

InputMaker mlp_inputs(int ranks) {
  return [ranks](Random& random) {
    return Inputs{{"x", ShardedTensor(random_tensor(random, {DType::F32, {5, 8}}, -1, 1),
                                      Mesh({{"p", ranks}}), "[_, _]")}};
  };
}

}  // namespace pirogue::testing
