#include <cmath>

#include "interpreter/compile/model_impl.h"
#include "interpreter/inspect/compare.h"
#include "interpreter/inspect/replay.h"
#include "interpreter/inspect/tolerances.h"
#include "interpreter/inspect/watched_program.h"
#include "interpreter/thread_ranks.h"
#include "ir/host_tensor.h"
#include "ir/schedule.h"
#include "ir/support/api_call.h"
#include "pirogue/inspect.h"

namespace pirogue {
namespace {

using StateValues = std::map<std::string, Tensor>;

struct Results {
  std::vector<Tensor> outputs;
  StateValues states;
};

// Runs a global program as the checked session ran. `follow` gets the inputs and the outputs of each run.
Results run_steps(const Module& module, const Machine& machine, const std::vector<Port>& states,
                  const Inputs& inputs, const CheckOptions& options,
                  const std::function<void(const Inputs&, const std::vector<Tensor>&)>& follow = {}) {
  ThreadRanks ranks(machine, module.rank_count());
  ranks.edit_states().set_seed(options.seed);
  for (const auto& [name, value] : options.first_states) ranks.edit_states().set(name, value);
  ranks.use(std::make_shared<Executable>(compile(module, machine)));
  Results last;
  for (int step = 0; step < options.steps; ++step) {
    const Inputs own = options.inputs_of_step ? options.inputs_of_step(step) : inputs;
    last.outputs = ranks.run(own);
    if (follow) follow(own, last.outputs);
  }
  for (const Port& port : states) last.states[port.name] = ranks.states().global(port);
  return last;
}

Module without_shardings(Module module) {
  module.meshes.clear();
  set_schedule(module, {});
  for (Value& value : module.values) value.sharding.reset();
  return module;
}

// A small step of a large parameter would hide in the parameter's tolerance. So it is the step that is
// compared, but for the rounding of the sums.
Difference compare_changes(const Tensor& actual, const Tensor& expected, const std::optional<Tensor>& first,
                           double tolerance, int steps) {
  if (!first || expected.dtype() != DType::F32 || type_of(actual) != type_of(expected))
    return compare_each(actual, expected, tolerance);
  const Floats before = to_doubles(*first);
  Floats slack(before.size());
  std::ranges::transform(before, slack.begin(),
                         [&](double value) { return std::fabs(value) * 0x1p-21 * steps; });
  const auto change = [&](const Tensor& after) {
    Floats numbers = to_doubles(after);
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] -= std::isfinite(before[i]) ? before[i] : 0;
    return Tensor::of(after.shape(), numbers);
  };
  return compare_each(change(actual), change(expected), tolerance, slack);
}

// The other processes of a job take no part in the check. Each rank keeps its number of threads.
Machine in_one_process(Machine machine, int ranks) {
  if (machine.job) machine.threads *= ranks;
  machine.job.reset();
  return machine;
}

CheckResult check_run(const Model::Impl& model, const Inputs& inputs, const Results& actual,
                      const CheckOptions& options) {
  const Module module = model.specialized(model.types_of(inputs));
  const Tolerances tolerances(module, model.machine().precision, options.tolerance);
  std::vector<Port> states = model.states();
  std::erase_if(states, [&](const Port& port) { return !actual.states.contains(port.name); });
  std::map<std::string, ValueId> new_states;
  for (const Op* op : ops_of(module, OpKind::SetState))
    new_states[op->attrs.string("name")] = op->operands[0];

  const auto compare_with = [&](const Results& expected) {
    CheckResult result;
    const auto note = [&](const Difference& difference, const Location& location, const std::string& what) {
      result.max_abs_error = std::max(result.max_abs_error, difference.max_abs_error);
      if (!difference.first || !std::exchange(result.passed, false)) return;
      result.message =
          fmt::format("{}: {} differs from one device: {}", location, what, difference.description);
    };
    const std::vector<const Op*> fetches = ops_of(module, OpKind::Fetch);
    for (size_t i = 0; i < fetches.size(); ++i) {
      note(compare_each(actual.outputs.at(i), expected.outputs[i], tolerances.of(fetches[i]->operands[0])),
           fetches[i]->location, fmt::format("the output '{}'", fetches[i]->attrs.string("name")));
    }
    for (const Port& port : states) {
      const std::optional<Tensor> first =
          options.first_states.contains(port.name) ? options.first_states.at(port.name) : port.first;
      const double tolerance = new_states.contains(port.name) ? tolerances.of(new_states.at(port.name)) : 0;
      note(compare_changes(actual.states.at(port.name), expected.states.at(port.name), first, tolerance,
                           options.steps),
           port.location, fmt::format("the change in the state '{}'", port.name));
    }
    return result;
  };

  // This shares no kernel, no fusion and no loaded weight with a run on tuned kernels.
  CheckResult result = compare_with(run_steps(without_shardings(module),
                                              cpu_machine(reference_kernels(), model.machine().threads),
                                              states, inputs, options));
  if (result.passed) return result;

  const Machine machine = in_one_process(model.machine(), module.rank_count());
  const WatchedProgram watched(module, machine);
  Replay replay(module, watched, tolerances, options, model.machine().threads);
  const Results again =
      run_steps(watched.module(), machine, states, inputs, options,
                [&](const Inputs& fed, const std::vector<Tensor>& seen) { replay.follow(fed, seen); });
  if (replay.fault()) {
    result.message = *replay.fault();
  } else if (!compare_with(again).passed) {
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
    for (const Port& port : model.impl()->states()) {
      const auto given = options.first_states.find(port.name);
      if (const Type wanted{port.type.dtype, port.outer_shape};
          given != options.first_states.end() && !is_dense_of(wanted, given->second))
        fail("the state '{}' is {}, not {}", port.name, to_string(wanted), to_string(type_of(given->second)));
    }
    return check_run(*model.impl(), inputs, {outputs, options.last_states}, options);
  });
}

}  // namespace pirogue
