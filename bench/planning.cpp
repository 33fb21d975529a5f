// How long one rank takes to plan its share of GPT-2: every pass, its memory and its exchanges.

#include <benchmark/benchmark.h>

#include "examples/gpt2/model.h"
#include "interpreter/comm/exchange.h"
#include "interpreter/plan.h"
#include "ir/host_tensor.h"

namespace pirogue::bench {
namespace {

// Planning reads no weight, so this memory is never touched.
gpt2::Checkpoint small_gpt2() {
  constexpr int64_t kWidth = 768;
  gpt2::Checkpoint checkpoint{.layers = 12, .heads = 12, .longest_text = 1024};
  const auto add = [&](const std::string& name, const Shape& shape) {
    checkpoint.weights[name + ".weight"] = uninitialized_tensor(DType::F32, shape);
    checkpoint.weights[name + ".bias"] = uninitialized_tensor(DType::F32, {shape.back()});
  };
  add("wte", {50257, kWidth});
  add("wpe", {checkpoint.longest_text, kWidth});
  add("ln_f", {kWidth});
  for (int64_t layer = 0; layer < checkpoint.layers; ++layer) {
    const std::string name = fmt::format("h.{}.", layer);
    add(name + "ln_1", {kWidth});
    add(name + "attn.c_attn", {kWidth, 3 * kWidth});
    add(name + "attn.c_proj", {kWidth, kWidth});
    add(name + "ln_2", {kWidth});
    add(name + "mlp.c_fc", {kWidth, 4 * kWidth});
    add(name + "mlp.c_proj", {4 * kWidth, kWidth});
  }
  return checkpoint;
}

void plan_gpt2_for_one_rank(benchmark::State& state) {
  const auto dp = static_cast<int>(state.range(0));
  const auto tp = static_cast<int>(state.range(1));
  const Program program = gpt2::forward_program(small_gpt2(), Mesh({{"dp", dp}, {"tp", tp}}));
  PassContext context = context_for(tuned_cpu_kernels(), {{"ids", {DType::I64, {dp, 128}}}});
  context.rank = 1;
  const PassManager passes(PassManager::pipeline("translate-legacy", "fuse"));
  while (state.KeepRunning()) {
    Module module = program.module();
    passes.run(module, context);
    benchmark::DoNotOptimize(plan_memory(module).arena_bytes);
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

}  // namespace
}  // namespace pirogue::bench
