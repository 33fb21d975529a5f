#include "kernels/cuda/products/method.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "kernels/cuda/binding.h"
#include "kernels/cuda/runtime/capture.h"
#include "kernels/cuda/runtime/status.h"
#include "kernels/cuda/runtime/stream_clock.h"

namespace pirogue::cuda {
namespace {

// Of each source. The libraries' advice is seldom far off, and each method tried may load more of their code.
constexpr int kMostTried = 4;

struct ChosenMethods {
  static constexpr size_t kMostKept = 4096;

  explicit ChosenMethods(Context& /*context*/) {}

  std::map<std::string, std::optional<Method>> by_key;
};

// Runs methods on memory of its own. Every operand is the same stretch of NaNs.
class Trial {
 public:
  Trial(const MethodProblem& problem, Context& context) : problem_(problem), context_(context) {}

  bool keeps_nans(const Method& method) {
    if (!enqueue(method)) return false;
    Tensor first(problem_.dtype, {1});
    check(cudaMemcpyAsync(first.data(), result_.data(), first.byte_size(), cudaMemcpyDeviceToHost,
                          context_.stream()),
          "cudaMemcpyAsync");
    check(cudaStreamSynchronize(context_.stream()), "cudaStreamSynchronize");
    return std::isnan(to_doubles(first)[0]);
  }

  // From a graph, as in a run, or the host's pace would be all that is measured. Nothing if it cannot run.
  std::optional<int64_t> nanoseconds_of(const Method& method) {
    constexpr int kCalls = 3;
    if (!enqueue(method)) return std::nullopt;
    cudaStream_t stream = context_.stream();
    const StreamClock clock(2);
    const Owned<cudaGraphExec_t> graph = capture(stream, [&] {
      enqueue(method);
      clock.mark(0, stream, true);
      for (int call = 0; call < kCalls; ++call) enqueue(method);
      clock.mark(1, stream, true);
    });
    int64_t least = INT64_MAX;
    for (int launch = 0; launch < 2; ++launch) {
      check(cudaGraphLaunch(graph.get(), stream), "cudaGraphLaunch");
      check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
      least = std::min(least, clock.nanoseconds_between(0, 1));
    }
    return least;
  }

 private:
  bool enqueue(const Method& method) {
    constexpr std::string_view kPurpose = "trying the ways to do a product";
    if (nans_.data() == nullptr) {
      const bool has_residual = problem_.epilogue.residual != nullptr;
      const int64_t bytes = std::max(problem_.operand_bytes, has_residual ? problem_.result_bytes : 0);
      nans_.reserve(bytes, kPurpose);
      result_.reserve(problem_.result_bytes, kPurpose);
      check(cudaMemsetAsync(nans_.data(), 0xff, bytes, context_.stream()), "cudaMemsetAsync");
    }
    workspace_.reserve(static_cast<int64_t>(method.workspace_bytes), kPurpose);
    ProductOperands operands{nans_.data(), nans_.data(), result_.data(), problem_.epilogue};
    Epilogue& terms = operands.epilogue;
    for (const void** term : {&terms.bias, &terms.residual, &terms.scale, &terms.shift}) {
      if (*term != nullptr) *term = nans_.data();
    }
    return method.enqueue(operands, workspace_.data(), context_);
  }

  const MethodProblem& problem_;
  Context& context_;
  Buffer nans_, result_, workspace_;
};

// Timing must not be what a model runs out of memory on.
bool has_room_for(const MethodProblem& problem) {
  constexpr int64_t kForWorkspaces = 512 << 20;
  size_t free = 0, total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  return static_cast<int64_t>(free) > problem.operand_bytes + 2 * problem.result_bytes + kForWorkspaces;
}

std::optional<Method> try_methods(const MethodProblem& problem, const std::vector<MethodSource>& sources,
                                  Context& context) {
  const bool times = context.times_methods && has_room_for(problem);
  Trial trial(problem, context);
  std::vector<Method> methods;
  for (const MethodSource& source : sources) {
    for (int tried = 0; tried < kMostTried; ++tried) {
      std::optional<Method> method = source();
      if (!method) break;
      if (method->may_drop_nans && !trial.keeps_nans(*method)) continue;
      if (!times) return method;
      methods.push_back(std::move(*method));
    }
  }
  if (methods.size() == 1) return methods[0];
  std::optional<Method> best;
  int64_t least = INT64_MAX;
  for (const Method& method : methods) {
    const std::optional<int64_t> time = trial.nanoseconds_of(method);
    if (!time || *time >= least) continue;
    least = *time;
    best = method;
  }
  return best;
}

}  // namespace

std::optional<Method> choose_method(const MethodProblem& problem, const std::vector<MethodSource>& sources,
                                    Context& context) {
  auto& chosen = context.resource<ChosenMethods>().by_key;
  if (const auto found = chosen.find(problem.key); found != chosen.end()) return found->second;
  if (chosen.size() == ChosenMethods::kMostKept) chosen.clear();
  std::optional<Method> method = try_methods(problem, sources, context);
  return chosen[problem.key] = std::move(method);
}

MethodSource only(Method method) {
  return [left = std::optional(std::move(method))]() mutable { return std::exchange(left, std::nullopt); };
}

std::string describe(const Epilogue& epilogue) {
  const auto mark = [](const void* term, const char* name) { return term != nullptr ? name : ""; };
  return fmt::format("{}{}{} activation {} {} {} {}", mark(epilogue.bias, " bias"),
                     mark(epilogue.residual, " residual"), mark(epilogue.scale, " scale"),
                     static_cast<int>(epilogue.activation), epilogue.alpha, epilogue.beta,
                     epilogue.scale_first);
}

void enqueue_epilogue(DType dtype, const Epilogue& epilogue, void* sums, int64_t count, int64_t columns,
                      cudaStream_t stream) {
  (dtype == DType::F16    ? launch_epilogue<F16>
   : dtype == DType::BF16 ? launch_epilogue<BF16>
   : dtype == DType::F32  ? launch_epilogue<float>
                          : launch_epilogue<double>)(epilogue, sums, count, columns, stream);
}

}  // namespace pirogue::cuda
