// Runs a small program for each of a cluster's figures, and sets the figure so that the cost model predicts
// the time that the program took.

#include "interpreter/inspect/calibrate.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "interpreter/compile/model_impl.h"
#include "passes/auto/predict.h"

namespace pirogue {
namespace {

// Long enough to hide the start of a run.
constexpr int kChainLength = 400;

class Probe {
 public:
  // `ops` leads from %x, of that shape and sharding, to %y.
  Probe(int ranks, const Shape& shape, std::string_view sharding, const std::string& ops) {
    const Program program = Program::parse(
        fmt::format("mesh @m = [p = {}]\nprogram {{\n%x = data() {{name = \"x\"}} : f32{} @m{}\n{}"
                    "fetch(%y) {{name = \"y\"}}\n}}",
                    ranks, shape_string(shape), sharding, ops));
    const Model model(program);
    Tensor x(DType::F32, shape);
    // Pages that were never written would all be the same one.
    std::fill_n(static_cast<float*>(x.data()), x.size(), 0.5F);
    const Inputs inputs = {{"x", x}};
    module_ = model.impl()->sharded({type_of(x)});
    Session session(model);
    std::vector<double> times(kRuns);
    for (double& time : times) {
      const auto start = std::chrono::steady_clock::now();
      session.run(inputs);
      time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    // Other work on the machine only ever adds time, and the first runs are cold.
    std::sort(times.begin(), times.end());
    seconds_ = times[kRuns / 4];
  }

  // `figure` is a member of `cluster`. It stays within a factor of 1,000 of where it starts.
  void fit(const Cluster& cluster, double& figure, bool is_rate) const {
    constexpr int kHalvings = 16;
    double low = figure / 1000;
    double high = figure * 1000;
    for (int i = 0; i < kHalvings; ++i) {
      figure = std::sqrt(low * high);
      const bool too_slow = predict(module_, cluster).seconds() > seconds_;
      (too_slow == is_rate ? low : high) = figure;
    }
  }

 private:
  static constexpr int kRuns = 13;

  Module module_;
  double seconds_ = 0;
};

// `step` leads from %v{0} to %v{1}.
std::string chain(std::string_view step, int length) {
  std::string ops = "%v0 = assign(%x)\n";
  for (int i = 0; i < length; ++i) ops += fmt::format(fmt::runtime(step), i, i + 1) + "\n";
  return ops + fmt::format("%y = assign(%v{})\n", length);
}

// Each rank has its own columns of the weights.
Probe product(int ranks, int64_t rows, int64_t depth, int64_t columns) {
  return {
      ranks,
      {rows, depth},
      "[_, _]",
      fmt::format(
          "%w = full() {{shape = [{0}, {1}], value = 0.5}} : f32[{0}, {1}] @m[_, p]\n%y = matmul(%x, %w)\n",
          depth, columns * ranks)};
}

// Each step computes a share of a tensor and gathers it.
Probe gathers(int ranks, int64_t width, int count) {
  const std::string type = fmt::format("f32[{}, {}]", ranks, width);
  return {ranks,
          {ranks, width},
          "[p, _]",
          chain("%s{1} = abs(%v{0}) : " + type + " @m[p, _]\n%v{1} = reshard(%s{1}) : " + type + " @m[_, _]",
                count)};
}

}  // namespace

Cluster calibrate(int ranks, const StepListener& on_step) {
  constexpr int kMostRanks = 1024;
  if (ranks < 2 || ranks > kMostRanks)
    fail("calibration takes from 2 to {} ranks, not {}", kMostRanks, ranks);
  // So that all ranks together overflow the caches, without filling the memory.
  const int64_t columns = std::clamp(32768 / ranks, 64, 8192);
  const auto measuring = [&](const std::string& figure) {
    if (on_step) on_step("measuring " + figure);
  };
  Cluster cluster;
  measuring("op_overhead");
  Probe(ranks, {1, 4}, "[_, _]", chain("%v{1} = softmax(%v{0})", kChainLength))
      .fit(cluster, cluster.op_overhead, false);
  measuring("memory_bandwidth");
  product(ranks, 1, 2048, columns).fit(cluster, cluster.memory_bandwidth, true);
  measuring("io_bandwidth");
  Probe(ranks, {ranks, 256 * columns}, "[p, _]", "%y = reshard(%x)\n")
      .fit(cluster, cluster.io_bandwidth, true);
  measuring("flops");
  product(ranks, 240, 1024, 1024).fit(cluster, cluster.flops, true);
  measuring("link");
  gathers(ranks, 4, kChainLength).fit(cluster, cluster.link.latency, false);
  gathers(ranks, 2048 * 1024 / ranks, 8).fit(cluster, cluster.link.bandwidth, true);
  return cluster;
}

}  // namespace pirogue
