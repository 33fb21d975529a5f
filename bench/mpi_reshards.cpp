// Times reshards between processes beside the same exchanges written by hand in MPI, in turns.
// Run it as: mpirun -n 2 bench_mpi

#include <algorithm>
#include <cstring>

#include "bench/support.h"
#include "interpreter/comm/job_impl.h"
#include "ir/text.h"
#include "pirogue/mpi.h"

namespace pirogue::bench {
namespace {

using Work = std::function<void()>;

// A square f32 matrix, and the ways to move it that a programmer would write.
struct ByHand {
  int ranks;
  int side;
  const float* from;
  float* to;
  float* spare;

  int part() const { return side / ranks; }
  int shard() const { return side * part(); }

  void gather_rows() const {
    MPI_Allgather(from, shard(), MPI_FLOAT, to, shard(), MPI_FLOAT, MPI_COMM_WORLD);
  }

  void gather_columns() const {
    MPI_Allgather(from, shard(), MPI_FLOAT, spare, shard(), MPI_FLOAT, MPI_COMM_WORLD);
    for (int rank = 0; rank < ranks; ++rank) {
      for (int row = 0; row < side; ++row)
        std::memcpy(to + row * side + rank * part(), spare + rank * shard() + row * part(),
                    part() * sizeof(float));
    }
  }

  void rows_to_columns() const {
    const int block = part() * part();
    for (int rank = 0; rank < ranks; ++rank) {
      for (int row = 0; row < part(); ++row)
        std::memcpy(spare + rank * block + row * part(), from + row * side + rank * part(),
                    part() * sizeof(float));
    }
    MPI_Alltoall(spare, block, MPI_FLOAT, to, block, MPI_FLOAT, MPI_COMM_WORLD);
  }

  void all_reduce() const { MPI_Allreduce(from, to, side * side, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }
  void reduce_scatter() const {
    MPI_Reduce_scatter_block(from, to, shard(), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
};

struct Reshard {
  const char* name;
  const char* from;
  const char* to;
  void (ByHand::*by_hand)() const;
};

constexpr Reshard kReshards[] = {
    {"S0->R", "[p, _]", "[_, _]", &ByHand::gather_rows},
    {"S1->R", "[_, p]", "[_, _]", &ByHand::gather_columns},
    {"S0->S1", "[p, _]", "[_, p]", &ByHand::rows_to_columns},
    {"P->R", "[_, _] partial(sum: p)", "[_, _]", &ByHand::all_reduce},
    {"P->S0", "[_, _] partial(sum: p)", "[p, _]", &ByHand::reduce_scatter},
};

// Makes an operand anew, as the op before a move would.
[[gnu::target_clones("avx512f", "avx2", "default")]] void relu(const float* __restrict x, float* __restrict y,
                                                               int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = x[i] > 0 ? x[i] : 0;
}

// For each work, the median of the microseconds that it takes on the slowest process.
std::vector<double> time_in_turns(const std::vector<Work>& works, int calls) {
  constexpr int kTurns = 11;
  std::vector<std::vector<double>> times(works.size(), std::vector<double>(kTurns));
  for (int turn = 0; turn < kTurns; ++turn) {
    for (size_t i = 0; i < works.size(); ++i) {
      works[i]();
      MPI_Barrier(MPI_COMM_WORLD);
      const double start = MPI_Wtime();
      for (int call = 0; call < calls; ++call) works[i]();
      times[i][turn] = (MPI_Wtime() - start) * 1e6 / calls;
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& each : times) {
    MPI_Allreduce(MPI_IN_PLACE, each.data(), kTurns, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    std::sort(each.begin(), each.end());
    medians.push_back(each[kTurns / 2]);
  }
  return medians;
}

// False if the two give different results.
bool measure(const Job& job, const Reshard& reshard, int side) {
  const int64_t count = int64_t{side} * side;
  const Floats from(count + job.rank());
  const Floats ours(count);
  const Floats theirs(count);
  const Floats spare(count);
  std::rotate(from.data(), from.data() + job.rank(), from.data() + count);
  const ByHand by_hand{job.size(), side, from.data(), theirs.data(), spare.data()};

  const auto mesh = std::make_shared<Mesh>(std::vector<Mesh::Axis>{{"p", job.size()}});
  const Move move({side, side}, parse_sharding(reshard.from, mesh), {parse_sharding(reshard.to, mesh)});
  const Exchange exchange(move, DType::F32, job.rank());
  const std::unique_ptr<Communicator> communicator =
      job.impl()->make_communicator(CompileOptions().timeout_seconds);
  cpu::ThreadPool pool(1);

  Session session(job.compile(Program::parse(fmt::format(R"(mesh @m = [p = {0}]
      program {{
        %x = data() {{name = "x"}} : f32[{1}, {1}] @m{2}
        %y = reshard(%x) : f32[{1}, {1}] @m{3}
        fetch(%y) {{name = "y"}}
      }})",
                                                         job.size(), side, reshard.from, reshard.to)),
                              {.threads = 1}));
  const Tensor own =
      Tensor::wrap(DType::F32, shape_of(*box_of(move.shape(), move.from(), job.rank())), from.data());
  const Inputs inputs = {{"x", job.sharded(own, move.shape(), *mesh, reshard.from)}};

  const Floats earlier(count);
  ByHand after_relu = by_hand;
  after_relu.from = earlier.data();
  const auto fresh_by_hand = [&] {
    relu(from.data(), earlier.data(), own.size());
    (after_relu.*reshard.by_hand)();
  };
  const std::vector<double> times =
      time_in_turns({fresh_by_hand, [&] { (by_hand.*reshard.by_hand)(); },
                     [&] { communicator->run(exchange, from.data(), ours.data(), pool); },
                     [&] { session.run_sharded(inputs); }},
                    static_cast<int>(std::clamp<int64_t>((2 << 20) / count, 1, 300)));
  if (job.rank() == 0) {
    fmt::print("{:>9} KiB  {:<7}{:12.2f}{:12.2f}{:8.2f}  {:<7}{:12.2f}{:12.2f}\n",
               count * sizeof(float) >> 10, reshard.name, times[1], times[2], times[2] / times[1],
               times[2] <= std::max(1.1 * times[1], times[1] + 2) ? "yes" : "NO", times[3], times[0]);
  }
  return std::equal(ours.data(), ours.data() + count, theirs.data());  // the sums are exact
}

bool measure_all() {
  const Job job = job_of(MPI_COMM_WORLD);
  if (job.rank() == 0) {
    fmt::print(
        "Microseconds on {} processes. Within: 1.1 times or 2 microseconds. Whole run: a session's, of a "
        "program\n"
        "that is only the reshard. With relu: by hand, and a relu that makes the operand.\n{:>13}  "
        "{:<7}{:>12}{:>12}{:>8}  {:<7}{:>12}{:>12}\n",
        job.size(), "global size", "move", "by hand", "Pirogue", "ratio", "within", "whole run", "with relu");
  }
  bool all_agree = true;
  for (const int side : {32, 128, 512, 4096}) {
    for (const Reshard& reshard : kReshards)
      all_agree &= measure(job, reshard, (side + job.size() - 1) / job.size() * job.size());
  }
  return all_agree;
}

}  // namespace
}  // namespace pirogue::bench

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const bool all_agree = pirogue::bench::measure_all();
  if (!all_agree) fmt::print(stderr, "bench_mpi: the results differ from those by hand\n");
  MPI_Finalize();
  return all_agree ? 0 : 1;
}
