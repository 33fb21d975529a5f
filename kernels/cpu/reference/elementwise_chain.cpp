#include "ir/ops/elementwise_chain.h"

#include "kernels/common/elementwise.h"
#include "kernels/common/scalar_math.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

template <class T>
using Function = T (*)(T x, T y, T a, T b);

template <class T>
Function<T> function_of(std::string_view op) {
#define PIROGUE_UNARY(name, formula) \
  if (op == #name) return [](T x, T /*y*/, T a, T b) -> T { return scalar::name##_op::apply(x, a, b); };
#define PIROGUE_BINARY(name, formula) \
  if (op == #name) return [](T x, T y, T /*a*/, T /*b*/) -> T { return scalar::name##_op::apply(x, y); };
  PIROGUE_FLOAT_UNARY_OPS(PIROGUE_UNARY)
  PIROGUE_REAL_UNARY_OPS(PIROGUE_UNARY)
  PIROGUE_SCALE_OPS(PIROGUE_UNARY)
  PIROGUE_NUMBER_BINARY_OPS(PIROGUE_BINARY)
  PIROGUE_REAL_BINARY_OPS(PIROGUE_BINARY)
  PIROGUE_FLOAT_BINARY_OPS(PIROGUE_BINARY)
  fail_run("there is no formula for {}", op);
}

template <class T>
Kernel chain_kernel(const Signature& op) {
  std::vector<std::pair<Function<T>, ChainStep>> steps;
  for (const ChainStep& step : chain_steps(op)) steps.emplace_back(function_of<T>(step.op), step);
  return {[steps, walk = walk_of(op.result().shape, broadcast_operand_shapes(op)),
           count = op.result().size()](const KernelArgs& args) {
    args.pool.run_ranges(count, grain_of(std::ssize(steps)), [&](int64_t begin, int64_t end) {
      std::array<T, kMostHeldValues + kMostChainSteps> values{};
      for (int64_t at = begin; at < end; ++at) {
        int next = 0;
        for (; next < std::ssize(walk.strides); ++next)
          values[next] = args.in<T>(next)[strided_offset(at, walk.sizes, walk.strides[next])];
        for (const auto& [function, step] : steps) {
          values[next++] = function(values[step.x], values[std::max(step.y, 0)], static_cast<T>(step.a),
                                    static_cast<T>(step.b));
        }
        args.out<T>()[at] = values[next - 1];
      }
    });
  }};
}

}  // namespace

void add_elementwise_chain_kernels(KernelLibrary& library) {
  library.add("elementwise_chain", [](const Signature& op, int /*threads*/) -> std::optional<Kernel> {
    if (!has_one_dtype(op, op.operand_count())) return std::nullopt;
    return for_element_type<float, double>(op.result().dtype,
                                           [&]<class T>(T) { return chain_kernel<T>(op); });
  });
}

}  // namespace pirogue::cpu
