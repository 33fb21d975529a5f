#include "interpreter/compile/model_impl.h"
#include "interpreter/inspect/compare.h"
#include "interpreter/inspect/replay.h"
#include "interpreter/inspect/tolerances.h"
#include "interpreter/inspect/watched_program.h"
#include "interpreter/thread_ranks.h"
#include "ir/support/api_call.h"
#include "pirogue/inspect.h"

namespace pirogue {
namespace {

// Runs a global program as often as the checked session ran, and hands `take` the outputs of each run.
void run_steps(const Module& module, const Machine& machine, const Inputs& inputs,
               const CheckOptions& options, const std::function<void(std::vector<Tensor>)>& take) {
  ThreadRanks ranks(machine, module.rank_count());
  ranks.set_seed(options.seed);
  ranks.use(std::make_shared<Executable>(compile(module, machine)));
  for (int step = 0; step < options.steps; ++step) take(ranks.run(inputs));
}

// It shares no kernel, no fusion and no loaded weight with a run on tuned kernels.
std::vector<Tensor> plain_outputs(Module module, int threads, const Inputs& inputs,
                                  const CheckOptions& options) {
  module.meshes.clear();
  for (Value& value : module.values) value.sharding.reset();
  std::vector<Tensor> last;
  run_steps(module, cpu_machine(reference_kernels(), threads), inputs, options,
            [&](std::vector<Tensor> outputs) { last = std::move(outputs); });
  return last;
}

// The other processes of a job take no part in the check. Each rank keeps its number of threads.
Machine in_one_process(Machine machine, int ranks) {
  if (machine.job) machine.threads *= ranks;
  machine.job.reset();
  return machine;
}

CheckResult compare_outputs(const Module& module, const std::vector<Tensor>& actual,
                            const std::vector<Tensor>& expected, const Tolerances& tolerances) {
  CheckResult result;
  const std::vector<const Op*> fetches = ops_of(module, OpKind::Fetch);
  for (size_t i = 0; i < fetches.size(); ++i) {
    const Difference difference =
        compare_each(actual.at(i), expected[i], tolerances.of(fetches[i]->operands[0]));
    result.max_abs_error = std::max(result.max_abs_error, difference.max_abs_error);
    if (!difference.first || !result.passed) continue;
    result.passed = false;
    result.message = fmt::format("{}: the output '{}' differs from one device: {}", fetches[i]->location,
                                 fetches[i]->attrs.string("name"), difference.description);
  }
  return result;
}

CheckResult check_outputs(const Model::Impl& model, const Inputs& inputs, const std::vector<Tensor>& outputs,
                          const CheckOptions& options) {
  const Module module = model.specialized(model.types_of(inputs));
  const Tolerances tolerances(module, model.machine().precision, options.tolerance);
  CheckResult result = compare_outputs(
      module, outputs, plain_outputs(module, model.machine().threads, inputs, options), tolerances);
  if (result.passed) return result;

  const Machine machine = in_one_process(model.machine(), module.rank_count());
  const WatchedProgram watched(module, machine);
  Replay replay(module, watched, tolerances, inputs, options.seed, model.machine().threads);
  std::vector<Tensor> last;
  run_steps(watched.module(), machine, inputs, options, [&](std::vector<Tensor> seen) {
    last = std::move(seen);
    replay.follow(last);
  });
  if (replay.fault()) {
    result.message = *replay.fault();
  } else if (!compare_outputs(module, outputs, last, tolerances).passed) {
    // Sound ops in the second run say nothing about the first.
    result.message += "; no op can be named, since a second run gave other outputs";
  } else {
    result = {.max_abs_error = result.max_abs_error, .notes = replay.notes()};
  }
  return result;
}

}  // namespace

CheckResult check_against_one_device(const Model& model, const Inputs& inputs,
                                     const std::vector<Tensor>& outputs, const CheckOptions& options) {
  return api_call([&] {
    if (!model.impl()) fail("this model has been moved from");
    const Module& module = model.impl()->module();
    if (model.impl()->is_of_saved_ranks())
      fail_at(module.source, "a check needs the global program, not those of its ranks");
    if (const size_t count = ops_of(module, OpKind::Fetch).size(); outputs.size() != count)
      fail_at(module.source, "the program has {} outputs, not {}", count, outputs.size());
    if (options.steps < 1) fail("a check needs at least one step, not {}", options.steps);
    if (options.tolerance && !(*options.tolerance >= 0))
      fail("the tolerance must be 0 or more, not {}", *options.tolerance);
    return check_outputs(*model.impl(), inputs, outputs, options);
  });
}

}  // namespace pirogue
