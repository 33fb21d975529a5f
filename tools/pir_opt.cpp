// pir-opt: runs passes on a program, and shows or saves the result. docs/tools.md describes it.

#include "frontend/program_file.h"
#include "interpreter/compile/executable.h"
#include "interpreter/compile/saved_ranks.h"
#include "interpreter/inspect/report/blocks.h"
#include "interpreter/inspect/report/drawing.h"
#include "interpreter/inspect/report/json.h"
#include "interpreter/inspect/report/page.h"
#include "ir/text.h"
#include "passes/narrow_weights.h"
#include "passes/pipeline.h"
#include "tools/loading.h"
#include "tools/planning.h"
#include "tools/random_data.h"
#include "tools/rank_files.h"

namespace pirogue::tools {
namespace {

bool contains(const Strings& passes, std::string_view name) {
  return std::find(passes.begin(), passes.end(), name) != passes.end();
}

// That partitions the program after the passes.
bool saves_all_ranks(const OptOptions& options) { return options.output && names_all_ranks(*options.output); }

Strings chosen_passes(const OptOptions& options, const Module& module) {
  Strings passes;
  if (options.passes == "all") {
    passes = PassManager::names_of(module.rank ? Stage::Optimize : Stage::Import, Stage::Optimize);
  } else if (options.passes && *options.passes != "none") {
    passes = split_list(*options.passes, ',');
  }
  // A rank's own program has been through the default passes.
  if (!options.passes && !module.rank) passes = PassManager::names_of(Stage::Import, Stage::Shard);
  if (!options.rank) return passes;
  if (*options.rank >= module.rank_count()) {
    fail_at(module.source, "--rank {}: the program has ranks 0 to {}", *options.rank,
            module.rank_count() - 1);
  }
  if (module.rank != options.rank && !contains(passes, "partition")) passes.emplace_back("partition");
  return passes;
}

// `partition` trusts that every move is an op. On a program where that is so already, this changes nothing.
void reshard_before_partition(Strings& passes, const Module& module, const OptOptions& options) {
  const auto partition = std::find(passes.begin(), passes.end(), "partition");
  if (partition == passes.end() && !saves_all_ranks(options)) return;
  if (module.meshes.empty() || module.rank || contains(passes, "insert-reshard")) return;
  passes.insert(partition, {"canonicalize", "insert-reshard"});
}

// Shards are planned in numbers. Finds an input whose open dims stand in the way, if there is one.
const Op* open_input(const Module& module, const PassContext& context) {
  if (module.rank_count() == 1) return nullptr;
  for (const Op* data : ops_of(module, OpKind::Data)) {
    if (!is_static(module.type(data->results[0]).shape) &&
        !context.inputs.contains(data->attrs.string("name"))) {
      return data;
    }
  }
  return nullptr;
}

// With open dims the default pipeline stops short of sharding, unless that is what was asked for.
void stop_before_sharding(Strings& passes, const Module& module, const Op& input, const OptOptions& options,
                          Notes& notes) {
  const auto first = std::find(passes.begin(), passes.end(), "complete-sharding");
  if (first == passes.end()) return;
  const std::string cause = fmt::format(
      "the input '{0}' is {1}, and shards cannot be planned for dynamic dims; give its sizes with "
      "--input {0}={2}",
      input.attrs.string("name"), to_string(module.type(input.results[0])),
      random_source(module, module.type(input.results[0]).shape));
  if (options.passes || options.rank || saves_all_ranks(options) || options.explain ||
      !options.report.empty())
    fail_at(input.location, "{}", cause);
  notes.push_back(fmt::format("stopped before complete-sharding: {}: {}", input.location, cause));
  passes.erase(first, passes.end());
}

void run_and_show(const Strings& passes, Module& module, const PassContext& context,
                  const OptOptions& options, Progress& progress) {
  PassManager manager(passes);
  auto next = passes.begin();
  const auto show_next = [&] {
    if (next != passes.end()) progress.show("running " + *next++);
  };
  manager.after_pass = [&](std::string_view pass, const Module& result, double milliseconds) {
    progress.hide();
    if (options.print_after_all) print_remark(fmt::format("// After {}\n{}\n", pass, print_module(result)));
    if (options.timing) print_remark(fmt::format("{:10.3f} ms  {}\n", milliseconds, pass));
    show_next();
  };
  show_next();
  manager.run(module, context);
}

std::string describe(const Module& original, const Module& sharded, bool has_moves,
                     const OptOptions& options) {
  const ShardingReport report(original, sharded, has_moves);
  const ValueId chosen =
      options.explained.empty() ? kNoValue : value_called(options.explained, original, sharded);
  if (options.report == "json") return report_json(report, options.explain);
  if (options.report == "html") {
    if (!has_moves && sharded.rank_count() > 1)
      fail_at(sharded.source, "--report html needs insert-reshard among the passes");
    return report_html(report, sharded, chosen);
  }
  std::string text = options.report.empty() ? "" : report_text(report);
  if (!options.explain) return text;
  if (!text.empty()) text += "\n";
  if (chosen == kNoValue) return text + explanation_text(report);
  const Value& value = sharded.value(chosen);
  return text + drawing_of(sharded, value) + moves_text(report, value.name);
}

// These two return what is to be printed.
std::string calibrate_machine(const OptOptions& options, Progress& progress) {
  std::string text = calibration_text(options, progress);
  if (!options.output) return text;
  write_file(*options.output, text);
  return {};
}

std::string optimize(const OptOptions& options, Progress& progress, Notes& notes) {
  progress.show("reading the program");
  Module original = read_program(options.program);
  progress.show("reading the inputs");
  const GivenInputs inputs(options, original, notes);
  progress.show("loading the weights");
  add_weights(original, options, options.program, notes);
  const std::string found_plan = add_shardings(original, options, inputs, progress, notes);
  PassContext context = context_for(options.compile, inputs.types());
  if (options.weights && options.output && options.output->ends_with(".pirb")) {
    progress.show("narrowing the weights");
    store_narrowed_weights(original, context.load);
  }
  context.rank = options.rank.value_or(0);

  Strings passes = chosen_passes(options, original);
  reshard_before_partition(passes, original, options);
  if (const Op* input = open_input(original, context))
    stop_before_sharding(passes, original, *input, options, notes);

  // Reports are of the global program, so they are made before it is partitioned.
  const auto partition = std::find(passes.begin(), passes.end(), "partition");
  Module module = original;
  run_and_show({passes.begin(), partition}, module, context, options, progress);
  std::string printed;
  if (options.explain || !options.report.empty()) {
    if (module.rank)
      fail_at(module.source, "a report needs the global program, not that of rank {}", *module.rank);
    const bool has_moves = contains(passes, "insert-reshard");
    if (!has_moves) notes.emplace_back("no moves are listed, because insert-reshard is not among the passes");
    progress.show("making the report");
    printed = describe(original, module, has_moves, options);
  }
  std::optional<Module> global;
  if (partition != passes.end() && partition + 1 == passes.end()) global = module;
  run_and_show({partition, passes.end()}, module, context, options, progress);
  if (std::optional<Op> origin = global ? origin_op(*global) : std::nullopt)
    module.body.ops.push_back(std::move(*origin));
  if (global && options.output && ops_of(module, OpKind::Origin).empty())
    notes.emplace_back("the program has sequence offsets, which no file keeps, so this rank's cannot be run");

  if (!options.output && !options.save_plan) return printed.empty() ? print_module(module) : printed;
  StagedFiles files;
  if (options.save_plan) files.add(*options.save_plan).write(found_plan);
  if (options.output && options.report == "html") {
    files.add(*options.output).write(std::exchange(printed, {}));
  } else if (options.output) {
    save_program(module, *options.output, files, progress);
  }
  files.commit();
  return printed;
}

void run_as_asked(const OptOptions& options, Notes& notes) {
  Progress progress;
  const std::string printed =
      options.calibrate ? calibrate_machine(options, progress) : optimize(options, progress, notes);
  progress.hide();
  print_output(printed);
}

}  // namespace
}  // namespace pirogue::tools

int main(int argc, char** argv) {
  using namespace pirogue::tools;
  return run_tool("pir-opt", [&](Notes& notes) {
    if (const std::optional<OptOptions> options = parse_opt_options(argc, argv))
      run_as_asked(*options, notes);
  });
}
