// How long planning takes: one rank's share of GPT-2 from annotations, and the search for a large Llama.

#include <benchmark/benchmark.h>

#include "bench/gpt2_shapes.h"
#include "examples/llama/model.h"
#include "frontend/files/mapped_file.h"
#include "interpreter/comm/exchange.h"
#include "interpreter/compile/cluster_reader.h"
#include "interpreter/compile/executable.h"
#include "passes/auto/cluster_file.h"
#include "passes/auto/find_plan.h"
#include "passes/pipeline.h"
#include "pirogue/train.h"

namespace pirogue::bench {
namespace {

// Every pass, the memory plan and the exchanges.
void plan_gpt2_for_one_rank(benchmark::State& state) {
  const auto dp = static_cast<int>(state.range(0));
  const auto tp = static_cast<int>(state.range(1));
  const Program program = gpt2::forward_program(small_gpt2(), Mesh({{"dp", dp}, {"tp", tp}}));
  PassContext context = context_for(tuned_cpu_kernels(), {{"ids", {DType::I64, {dp, 128}}}});
  context.rank = 1;
  const PassManager passes(Stage::Import, Stage::Optimize);
  while (state.KeepRunning()) {
    Module module = program.module();
    passes.run(module, context);
    benchmark::DoNotOptimize(assign_buffers(module).arena_bytes);
    double exchanges = 0;
    for (const Op& op : module.body.ops) {
      if (!op.def->has(kCommunication)) continue;
      const Exchange exchange(Move::from_attrs(op.attrs, DType::F32), DType::F32, context.rank);
      benchmark::DoNotOptimize(exchange.rounds.data());
      ++exchanges;
    }
    state.counters["exchanges"] = exchanges;
  }
}

BENCHMARK(plan_gpt2_for_one_rank)
    ->ArgNames({"dp", "tp"})
    ->Args({1, 2})
    ->Args({256, 4})
    ->Args({128, 8})
    ->Args({32, 32})
    ->Args({1, 1024})
    ->Unit(benchmark::kMillisecond);

void compare(benchmark::State& state, const FoundPlan& found, const PlanOutcome& usual) {
  state.counters["lines"] = static_cast<double>(found.annotations.size());
  state.counters["auto_ms"] = 1e3 * found.outcome.prediction.seconds();
  state.counters["auto_GB"] = 1e-9 * static_cast<double>(found.outcome.memory);
  state.counters["usual_ms"] = 1e3 * usual.prediction.seconds();
  state.counters["usual_GB"] = 1e-9 * static_cast<double>(usual.memory);
}

// On 8 by 8 ranks of 80 GB. With one token for each text it decodes, with a cache of 4,096.
void search_llama_70b(benchmark::State& state) {
  const int64_t texts = state.range(0);
  const int64_t tokens = state.range(1);
  const llama::Config config = llama::read_config(PIROGUE_SOURCE_DIR "/examples/llama/70b/config.json");
  llama::BuildOptions build{DType::BF16};
  if (tokens == 1) build.cache = {texts, 4096};
  Program program = llama::build_program(config, nullptr, build);
  const Mesh mesh({{"dp", 8}, {"tp", 8}});
  Problem problem{.module = program.module(),
                  .context = context_for(tuned_cpu_kernels(), {{"ids", {DType::I64, {texts, tokens}}}}),
                  .cluster = read_cluster(PIROGUE_SOURCE_DIR "/examples/h100.cluster")};
  problem.module.add_mesh(mesh);
  FoundPlan found;
  while (state.KeepRunning()) found = find_plan(problem);

  llama::shard_as_usual(program, config, mesh);
  problem.module = program.module();
  compare(state, found, outcome_of(problem.sharded(), problem.cluster));
}

BENCHMARK(search_llama_70b)
    ->ArgNames({"texts", "tokens"})
    ->Args({64, 1})
    ->Args({8, 1})
    ->Args({8, 4096})
    ->Args({64, 4096})
    ->Iterations(1)
    ->Unit(benchmark::kMillisecond);

// A step of Adam on 1,024 texts of 4,096 tokens, in bf16, on 512 such ranks.
void search_llama_70b_training(benchmark::State& state) {
  const std::string folder = PIROGUE_SOURCE_DIR "/examples/llama/70b/";
  Program program =
      llama::build_program(llama::read_config(folder + "config.json"), nullptr, {.with_loss = true});
  const Type texts{DType::I64, {1024, 4096}};
  Problem problem{.module = minimize(program, "loss").module(),
                  .context = context_for(tuned_cpu_kernels(), {{"ids", texts}, {"labels", texts}}),
                  .cluster = read_cluster(PIROGUE_SOURCE_DIR "/examples/h100.cluster")};
  problem.context.precision = Precision::BF16;
  FoundPlan found;
  while (state.KeepRunning()) found = find_plan(problem, 512);

  program.apply_plan(MappedFile(folder + "training.plan").bytes());
  problem.module = minimize(program, "loss").module();
  compare(state, found, outcome_of(problem.sharded(), problem.cluster));
}

BENCHMARK(search_llama_70b_training)->Iterations(1)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace pirogue::bench
