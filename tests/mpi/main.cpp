// The suites that hold for any transport, with processes for ranks.

#include <gtest/gtest.h>

#include <cstring>

#include "interpreter/comm/job_impl.h"
#include "interpreter/compile/model_impl.h"
#include "pirogue/mpi.h"
#include "tests/interpreter/transport.h"
#include "tests/mpi/processes.h"
#include "tests/suites/case_runner.h"
#include "tests/suites/tested_device.h"

namespace pirogue::testing {
namespace {

constexpr double kTimeout = 120;

struct Subset {
  MPI_Comm communicator = MPI_COMM_NULL;
  std::optional<Job> job;
  std::optional<Job> job_of_short_messages;  // it cuts up small messages as the other does those over 1 GiB
};

// By size. They last from the start of `main` to its end.
std::vector<Subset>& subsets() {
  static std::vector<Subset> all;
  return all;
}

void make_subsets() {
  subsets().resize(world_size() + 1);
  for (int size = world_size(); size > 0; --size) {
    Subset& subset = subsets()[size];
    MPI_Comm_split(MPI_COMM_WORLD, world_rank() < size ? 0 : MPI_UNDEFINED, 0, &subset.communicator);
    if (subset.communicator == MPI_COMM_NULL) continue;
    subset.job = job_of(subset.communicator, kTimeout);
    subset.job_of_short_messages = join_job({MPI_Comm_c2f(subset.communicator), kTimeout, 0, 61});
  }
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return type_of(a) == type_of(b) && (a.size() == 0 || std::memcmp(a.data(), b.data(), a.byte_size()) == 0) &&
         std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(), same_bits);
}

std::string run_on(const Job& job, const Case& test_case) {
  Random random(test_case.seed);
  const CompileOptions options{
      .threads = 1, .reference_kernels = random.one_in(2), .timeout_seconds = kTimeout};
  const Program program(test_case.module);
  const Model model = job.compile(program, options);
  const bool keeps_pieces = random.one_in(4);
  const Inputs inputs = inputs_of(test_case, random);
  Session session(model);
  std::vector<Tensor> outputs;
  if (keeps_pieces) {
    for (const ShardedTensor& output : session.run_sharded(inputs)) outputs.push_back(output.gather());
  } else {
    outputs = session.run(inputs);
  }
  const Ints received = session.bytes_received();
  if (std::string fault = fault_in_outputs(test_case, outputs); !fault.empty()) return fault;
  if (job.rank() != static_cast<int>(test_case.seed % job.size())) return {};

  Session threads(Model(program, options));
  const std::vector<Tensor> expected = threads.run(inputs);
  if (!std::equal(outputs.begin(), outputs.end(), expected.begin(), expected.end(), same_bits))
    return "threads give other bits";
  return received == threads.bytes_received() ? "" : "threads receive other bytes";
}

}  // namespace

int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

int world_size() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

MPI_Comm communicator_of(int ranks) { return subsets().at(ranks).communicator; }
const Job* job_of_size(int ranks) { return world_rank() < ranks ? &*subsets().at(ranks).job : nullptr; }

CompileOptions on_tested_device(CompileOptions options, uint64_t /*seed*/) { return options; }
int64_t tested_share(int64_t cases) { return std::max<int64_t>(cases / (PIROGUE_SANITIZED ? 32 : 8), 1); }

// Here and below, a case with more ranks than there are processes is left out.
void on_ranks(int ranks, const std::function<void(int, Communicator&)>& body) {
  if (ranks > world_size() || world_rank() >= ranks) return;
  for (const std::optional<Job>& job : {subsets()[ranks].job, subsets()[ranks].job_of_short_messages})
    body(job->rank(), *job->impl()->make_communicator(kTimeout));
}

std::optional<Model> tested_model(const Program& program, uint64_t /*seed*/) {
  const int ranks = program.module().rank_count();
  if (ranks > world_size() || world_rank() >= ranks) return std::nullopt;
  return job_of_size(ranks)->compile(program, {.threads = 1, .timeout_seconds = kTimeout});
}

// All processes give the same answer, so that they shrink a failing case in step.
std::string fault_in(const Case& test_case) {
  const int ranks = test_case.module.rank_count();
  if (ranks > world_size()) return {};
  std::string mine;
  try {
    if (const Job* job = job_of_size(ranks)) mine = run_on(*job, test_case);
  } catch (const std::exception& error) {
    mine = error.what();
  }
  for (const std::string& fault :
       subsets().back().job_of_short_messages->impl()->share(mine, "comparing faults")) {
    if (!fault.empty()) return fault;
  }
  return {};
}

}  // namespace pirogue::testing

int main(int argc, char** argv) {
  using namespace pirogue::testing;
  MPI_Init(&argc, &argv);
  if (world_rank() > 0) GTEST_FLAG_SET(brief, true);
  GTEST_FLAG_SET(filter, "Communicator.*:AnySharding.*:Job.*:FailingJob.*");
  testing::InitGoogleTest(&argc, argv);
  if (world_size() < 4) {
    std::fputs("Run this on 4 to 11 processes, as in: mpirun -n 6 mpi_tests\n", stderr);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  make_subsets();
  const int status = RUN_ALL_TESTS();
  while (!subsets().empty()) subsets().pop_back();
  MPI_Finalize();
  return status;
}
