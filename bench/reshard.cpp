// Moves between thread ranks, timed inside a running program: each rank's program repeats its communication
// op.

#include <benchmark/benchmark.h>

#include <cmath>
#include <cstring>

#include "bench/support.h"
#include "interpreter/compile/executable.h"
#include "interpreter/pieces.h"
#include "ir/emitter.h"
#include "ir/text.h"
#include "kernels/cpu/streaming_store.h"
#include "passes/pipeline.h"

namespace pirogue::bench {
namespace {

struct Reshard {
  const char* name;
  const char* mesh;
  const char* from;
  const char* to;
};

// S0 and S1 are split on that dim, R is replicated, and P is a partial sum.
constexpr Reshard kReshards[] = {
    {"S0_to_R", "p = 2", "[p, _]", "[_, _]"},
    {"S1_to_R", "p = 2", "[_, p]", "[_, _]"},
    {"S0_to_S1", "p = 2", "[p, _]", "[_, p]"},
    {"P_to_R", "p = 2", "[_, _] partial(sum: p)", "[_, _]"},
    {"P_to_S0", "p = 2", "[_, _] partial(sum: p)", "[p, _]"},
    {"P_to_S1", "p = 2", "[_, _] partial(sum: p)", "[_, p]"},
    {"S0_to_R_on_3", "p = 3", "[p, _]", "[_, _]"},
    {"S0_to_S1_on_4", "p = 4", "[p, _]", "[_, p]"},
    {"P_to_R_on_4", "p = 4", "[_, _] partial(sum: p)", "[_, _]"},
    {"swap_axes_on_2x2", "p = 2, q = 2", "[p, q]", "[q, p]"},
    {"P_to_S1_on_2x2", "p = 2, q = 2", "[p, _] partial(sum: q)", "[p, q]"},
};

// Each move's operand is computed just before it. Otherwise each core would keep a copy of the other's part.
void repeat_moves(Module& module, int count) {
  rewrite_ops(module, [&](Op& op, Emitter& emitter) -> std::optional<Values> {
    if (!op.def->has(kCommunication)) return std::nullopt;
    Values results;
    for (int i = 0; i < count; ++i) {
      Op move = op;
      move.operands = {emitter.emit("relu", op.operands)};
      results = emitter.add(std::move(move), {module.type(op.results[0])});
    }
    return results;
  });
}

Tensor small_whole_numbers(const Shape& shape) {
  Tensor tensor(DType::F32, shape);
  float* values = tensor.values<float>().data();
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = static_cast<float>(i % 1021);
  return tensor;
}

void time_reshard(benchmark::State& state, const Reshard& reshard) {
  const int64_t bytes = state.range(0);
  const auto side = static_cast<int64_t>(std::sqrt(bytes / sizeof(float)));
  const auto moves = static_cast<int>(std::clamp<int64_t>((64 << 20) / bytes, 2, 500));
  Module global = parse_module(fmt::format(R"(mesh @m = [{0}]
      program {{
        %x = data() {{name = "x"}} : f32[{1}, {1}] @m{2}
        %y = reshard(%x) : f32[{1}, {1}] @m{3}
        fetch(%y) {{name = "y"}}
      }})",
                                           reshard.mesh, side, reshard.from, reshard.to),
                               reshard.name);
  PassContext context = context_for(tuned_cpu_kernels(), {});
  run_passes(Stage::Import, Stage::Shard, global, context);
  const int count = global.rank_count();
  const Machine machine = cpu_machine(tuned_cpu_kernels(), count);
  const Tensor whole = small_whole_numbers({side, side});
  const Pieces operands = scatter(whole, parse_sharding(reshard.from, global.meshes[0]));
  const Pieces expected = scatter(whole, parse_sharding(reshard.to, global.meshes[0]));

  cpu::ThreadPool threads(count);
  std::vector<std::unique_ptr<const BoundProgram>> programs;
  const std::vector<std::unique_ptr<Executor>> executors =
      machine.backend->make_executors(machine.ranks(count));
  std::vector<Tensor> results;
  int64_t written = 0;
  for (context.rank = 0; context.rank < count; ++context.rank) {
    Module local = global;
    run_passes(Stage::Partition, Stage::Partition, local, context);
    repeat_moves(local, moves);
    programs.push_back(machine.backend->bind(std::move(local), machine.ranks(count), threads));
    executors[context.rank]->use(*programs.back());
    written += static_cast<int64_t>(
        results.emplace_back(DType::F32, expected.locals[context.rank].shape()).byte_size());
  }
  const auto run = [&] {
    for (const auto& executor : executors) executor->reset();
    threads.run(count, [&](int64_t rank, int) {
      const void* operand = operands.locals[rank].data();
      void* result = results[rank].data();
      executors[rank]->run(&operand, &result);
    });
  };
  run();
  for (int rank = 0; rank < count; ++rank) {
    if (std::memcmp(results[rank].data(), expected.locals[rank].data(), results[rank].byte_size()) != 0)
      return state.SkipWithError("a rank's result is wrong");
  }
  while (state.KeepRunningBatch(moves)) run();
  state.counters["written"] = rate_of(static_cast<double>(written));
}

// The limit: the better of these two, for so many bytes written.
void copy(benchmark::State& state) {
  const int64_t bytes = state.range(0);
  const bool streams = state.range(1) != 0;
  cpu::ThreadPool pool(static_cast<int>(state.range(2)));
  const Floats from(bytes / 4), to(bytes / 4);
  for (auto _ : state) {
    if (streams) {
      cpu::copy_bytes(to.data(), from.data(), bytes, pool);
    } else {
      pool.run_ranges(bytes / 4, 1, [&](int64_t begin, int64_t end) {
        std::memcpy(to.data() + begin, from.data() + begin, (end - begin) * sizeof(float));
      });
    }
  }
  state.counters["written"] = rate_of(static_cast<double>(bytes));
}
BENCHMARK(copy)
    ->ArgNames({"bytes", "streams", "threads"})
    ->ArgsProduct({{64 << 20}, {0, 1}, {1, 2}})
    ->UseRealTime()
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace pirogue::bench

int main(int argc, char** argv) {
  for (const pirogue::bench::Reshard& reshard : pirogue::bench::kReshards) {
    benchmark::RegisterBenchmark(reshard.name, pirogue::bench::time_reshard, reshard)
        ->ArgName("bytes")
        ->ArgsProduct({{4 << 10, 1 << 20, 64 << 20}})
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond);
  }
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
}
