// Times the plans that --auto finds beside hand-written ones, on two ranks, and sets each time against the
// cost model's. It prints the tables of docs/auto.md.
//
//   bench_auto [PART OF A NAME...]
//
// The image models are read from ../shared/models, or from the folder that PIROGUE_MODELS names.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "bench/gpt2_shapes.h"
#include "frontend/data/random.h"
#include "frontend/plan_file.h"
#include "frontend/program_file.h"
#include "interpreter/compile/model_impl.h"
#include "interpreter/inspect/calibrate.h"
#include "passes/auto/cluster_file.h"
#include "passes/auto/find_plan.h"
#include "passes/pipeline.h"
#include "pirogue/inspect.h"

namespace pirogue::bench {
namespace {

struct Workload {
  std::string name;
  std::string model;  // a folder, or "gpt2" or "gpt2 decoder"
  Shape shape;        // of the first input
  std::vector<std::pair<std::string, std::string>> plans;
};

// The example's own annotations, which are not a plan's text.
constexpr const char* kExample = "example";

std::vector<Workload> workloads() {
  return {
      {"GPT-2, decoding", "gpt2 decoder", {1, 1}, {{"not split", ""}, {"tensor", kExample}}},
      {"GPT-2, 1×128",
       "gpt2",
       {1, 128},
       {{"not split", ""}, {"tensor", kExample}, {"sequence", "ids = [_, tp]"}}},
      {"GPT-2, 16×16", "gpt2", {16, 16}, {{"data", "ids = [tp, _]"}, {"tensor", kExample}}},
      {"ResNet-50, one image",
       "resnet50_graph",
       {1, 3, 224, 224},
       {{"not split", ""},
        {"height", "inputs = [_, _, tp, _]"},
        {"channels", "res*_weights = [tp, _, _, _]"}}},
      {"ResNet-50, batch 16",
       "resnet50_graph",
       {16, 3, 224, 224},
       {{"data", "inputs = [tp, _, _, _]"}, {"height", "inputs = [_, _, tp, _]"}}},
      {"OCR detector, 960×960",
       "ppocr_v3_det",
       {1, 3, 960, 960},
       {{"not split", ""}, {"height", "x = [_, _, tp, _]"}, {"width", "x = [_, _, _, tp]"}}},
  };
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> numbers) {
  std::sort(numbers.begin(), numbers.end());
  return (numbers[(numbers.size() - 1) / 2] + numbers[numbers.size() / 2]) / 2;
}

std::string path_of(const std::string& model) {
  const char* folder = std::getenv("PIROGUE_MODELS");
  return fmt::format("{}/{}", folder != nullptr ? folder : PIROGUE_SOURCE_DIR "/../shared/models", model);
}

// GPT-2 has the example's annotations if the mesh has their axis.
Module program_of(const Workload& workload, const Mesh& mesh) {
  constexpr int64_t kCachedTokens = 128;
  if (workload.model == "gpt2") return gpt2::forward_program(small_gpt2(), mesh).module();
  if (workload.model == "gpt2 decoder")
    return gpt2::decoding_program(small_gpt2(), mesh, kCachedTokens).module();
  Module module = read_program(path_of(workload.model));
  PassManager({"translate-legacy"}).run(module, context_for(tuned_cpu_kernels(), {}));
  return module;
}

struct Contender {
  std::string name;
  double predicted;
  Model model;
  Session session;
  std::vector<double> times;
};

// They take turns, each round starting one later. A turn is the median of its runs.
void time_in_turns(std::vector<Contender>& contenders, const Inputs& inputs) {
  constexpr size_t kRounds = 5;
  constexpr double kTurnSeconds = 0.25;
  for (Contender& contender : contenders) contender.session.run(inputs);
  for (size_t turn = 0; turn < kRounds * contenders.size(); ++turn) {
    Contender& contender = contenders[(turn + turn / contenders.size()) % contenders.size()];
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // the last one's threads go to sleep
    std::vector<double> runs;
    for (const auto first = std::chrono::steady_clock::now(); seconds_since(first) < kTurnSeconds;) {
      const auto start = std::chrono::steady_clock::now();
      contender.session.run(inputs);
      runs.push_back(seconds_since(start));
    }
    contender.times.push_back(median(runs));
  }
}

struct Tables {
  std::string against_hand;
  std::string against_clock;
  std::vector<double> errors;
  bool passed = true;
};

void measure(const Workload& workload, const Cluster& calibrated, Tables& tables) {
  const Mesh mesh({{"tp", 2}});
  Module plain = program_of(workload, Mesh());
  plain.weights.clear();
  fill_random_weights(plain);
  plain.add_mesh(mesh);
  Inputs inputs;
  std::map<std::string, Type> types;
  for (const Op* data : ops_of(plain, OpKind::Data)) {
    const bool is_position = !inputs.empty();
    const Tensor value =
        is_position ? Tensor::of<int64_t>({}, {100}) : random_input(plain, *data, workload.shape);
    inputs.emplace(data->attrs.string("name"), value);
    types[data->attrs.string("name")] = type_of(value);
  }
  const PassContext context = context_for(tuned_cpu_kernels(), types);
  // With the default cluster, as --auto is most often run.
  const auto start = std::chrono::steady_clock::now();
  const FoundPlan found = find_plan({plain, {}, context});
  const double search_seconds = seconds_since(start);
  fmt::print(stderr, "\n{}\n{}", workload.name, found.text);

  std::vector<Contender> contenders;
  const auto enter = [&](const std::string& name, const std::string& plan) {
    Module module = plan == kExample ? program_of(workload, mesh) : plain;
    module.weights = plain.weights;
    if (plan != kExample && !plan.empty()) annotate(module, read_plan(plan, name, module));
    const double predicted = predict(Problem{module, {}, context}.sharded(), calibrated).seconds();
    const Model model(Program(std::move(module)), {.threads = 2});
    contenders.push_back({name, predicted, model, Session(model)});
  };
  for (const auto& plan : workload.plans) enter(plan.first, plan.second);
  enter("auto", found.text);
  time_in_turns(contenders, inputs);

  for (const Contender& contender : contenders) {
    const double measured = median(contender.times);
    tables.errors.push_back(std::abs(contender.predicted / measured - 1));
    tables.against_clock +=
        fmt::format("| {} | {} | {:.1f} | {:.1f} | {:.2f} |\n", workload.name, contender.name,
                    1e3 * contender.predicted, 1e3 * measured, contender.predicted / measured);
  }
  const Contender chosen = std::move(contenders.back());
  contenders.pop_back();
  const Contender& best =
      *std::min_element(contenders.begin(), contenders.end(),
                        [](const auto& a, const auto& b) { return median(a.times) < median(b.times); });
  const CheckResult check = check_against_one_device(chosen.model, inputs, Session(chosen.model).run(inputs));
  tables.passed &= check.passed;
  tables.against_hand += fmt::format(
      "| {} | {} | {:.1f} | {:.1f} | {:.3f} | {} | {:.2f} | {} |\n", workload.name, best.name,
      1e3 * median(best.times), 1e3 * median(chosen.times), median(chosen.times) / median(best.times),
      found.annotations.size(), search_seconds, check.passed ? "passed" : "FAILED");
}

int run(const Strings& filters) {
  const Cluster calibrated = calibrate(2);
  fmt::print("{}", write_cluster(calibrated));
  Tables tables;
  for (const Workload& workload : workloads()) {
    const auto names_it = [&](const std::string& part) {
      return workload.name.find(part) != std::string::npos;
    };
    if (!filters.empty() && std::none_of(filters.begin(), filters.end(), names_it)) continue;
    if (workload.model.starts_with("gpt2") || std::filesystem::exists(path_of(workload.model))) {
      measure(workload, calibrated, tables);
    } else {
      fmt::print("Skipped {}: there is no {}\n", workload.name, path_of(workload.model));
    }
  }
  if (tables.errors.empty()) fail("nothing was measured");
  fmt::print(
      "\n| program | best by hand | its time, ms | auto, ms | ratio | lines | search, s | check |\n"
      "|---|---|---:|---:|---:|---:|---:|---|\n{}"
      "\n| program | plan | predicted, ms | measured, ms | ratio |\n|---|---|---:|---:|---:|\n{}"
      "\nOver {} plans the median error is {:.0f}%, and the largest {:.0f}%.\n",
      tables.against_hand, tables.against_clock, tables.errors.size(), 100 * median(tables.errors),
      100 * *std::max_element(tables.errors.begin(), tables.errors.end()));
  return tables.passed ? 0 : 1;
}

}  // namespace
}  // namespace pirogue::bench

int main(int argc, char** argv) {
  try {
    return pirogue::bench::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "bench_auto: error: {}\n", error.what());
    return 2;
  }
}
