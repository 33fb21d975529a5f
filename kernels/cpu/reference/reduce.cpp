#include "ir/ops/reduce.h"

#include "kernels/common/scalar_math.h"
#include "kernels/cpu/box_copy.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

constexpr int64_t kBlock = 256;

// What is left to say of a reduction once its dims lie together.
struct Folding {
  AxisView view;
  Tensor identity;
  int64_t divisor;  // 1, but for a mean
};

using FoldLoop = void (*)(const Folding&, const void* x, void* result, int64_t begin, int64_t end);

template <class T>
constexpr bool kIs16BitFloat = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

// Narrow elements are widened as they are read: a reduction has no blocks that a wide copy could be kept to.
template <class T>
using TotalOf = std::conditional_t<
    kIs16BitFloat<T>, double,
    std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int64_t, Accumulator<T>>>;

// A 16-bit float converts only to and from `float`.
template <class To, class From>
To element_cast(From element) {
  if constexpr (kIs16BitFloat<To> || kIs16BitFloat<From>) {
    return static_cast<To>(static_cast<float>(element));
  } else {
    return static_cast<To>(element);
  }
}

// Fills the result from `begin` up to `end`, a block of neighbours at a time.
template <class Op, class T>
void fold(const Folding& folding, const void* operand, void* result, int64_t begin, int64_t end) {
  using Total = TotalOf<T>;
  const AxisView& view = folding.view;
  const auto identity = element_cast<Total>(*static_cast<const T*>(folding.identity.data()));
  std::array<Total, kBlock> totals;
  while (begin < end) {
    const int64_t count = std::min({kBlock, end - begin, view.inner - begin % view.inner});
    const T* x = static_cast<const T*>(operand) + view.start_of(begin);
    std::fill_n(totals.begin(), count, identity);
    if (view.inner == 1) {
      for (int64_t k = 0; k < view.length; ++k) totals[0] = Op::apply(totals[0], element_cast<Total>(x[k]));
    } else {
      for (int64_t k = 0; k < view.length; ++k, x += view.inner) {
        for (int64_t i = 0; i < count; ++i) totals[i] = Op::apply(totals[i], element_cast<Total>(x[i]));
      }
    }
    for (int64_t i = 0; i < count; ++i) {
      const Total total =
          folding.divisor == 1 ? totals[i] : scalar::divide(totals[i], Total(folding.divisor));
      static_cast<T*>(result)[begin++] = element_cast<T>(total);
    }
  }
}

Kernel bind_fold(const Signature& op, Reduction reduction, FoldLoop loop) {
  const Shape& shape = op.operand(0).shape;
  const Shape strides = strides_of(shape);
  const std::vector<bool> reduced = reduced_dims(op);
  // The kept dims after the last reduced one stay where they are. The other kept dims go first.
  int tail = static_cast<int>(shape.size());
  while (tail > 0 && !reduced[tail - 1]) --tail;
  Shape ordered;
  BoxSide from;
  std::array<int, 3> ends{};
  for (const int part : {0, 1, 2}) {
    for (int dim = 0; dim < static_cast<int>(shape.size()); ++dim) {
      if (shape[dim] == 1 || part != (reduced[dim] ? 1 : dim < tail ? 0 : 2)) continue;
      ordered.push_back(shape[dim]);
      from.strides.push_back(strides[dim]);
    }
    ends[part] = static_cast<int>(ordered.size());
  }
  std::optional<BoxCopy> reorder;
  if (from.strides != strides_of(ordered)) {
    reorder = BoxCopy(ordered, from, {0, strides_of(ordered)}, byte_size(op.result().dtype));
  }
  const AxisView view(ordered, ends[0], ends[1]);
  const Folding folding{view, identity_of(reduction, op.result().dtype), total_divisor(op, view.length)};
  const auto run = [folding, reorder, loop](const KernelArgs& args) {
    if (reorder) reorder->run(args.operands[0], args.workspace, args.pool);
    args.pool.run_ranges(
        folding.view.lines(), grain_of(folding.view.length), [&](int64_t begin, int64_t end) {
          loop(folding, reorder ? args.workspace : args.operands[0], args.results[0], begin, end);
        });
  };
  return {run, reorder ? static_cast<size_t>(op.operand(0).byte_size()) : 0};
}

template <class Op, Reduction kReduction, class... Ts>
std::optional<Kernel> bind_reduction(const Signature& op, int /*threads*/) {
  if (!reduces_without_cast(op)) return std::nullopt;
  return for_element_type<Ts...>(
      op.result().dtype, [&](auto zero) { return bind_fold(op, kReduction, fold<Op, decltype(zero)>); });
}

template <class Op, Reduction kReduction, class... Ts>
constexpr auto kBindWithNarrowTypes = bind_reduction<Op, kReduction, float, double, int64_t, Half, BFloat16,
                                                     int32_t, int16_t, int8_t, uint8_t, Ts...>;

}  // namespace

void add_reduce_kernels(KernelLibrary& library) {
  for (const char* name : {"sum", "mean"}) {
    library.add(name, kBindWithNarrowTypes<scalar::add_op, Reduction::Sum, Complex>);
  }
  library.add("prod", kBindWithNarrowTypes<scalar::multiply_op, Reduction::Prod, Complex>);
  library.add("max", kBindWithNarrowTypes<scalar::maximum_op, Reduction::Max>);
  library.add("min", kBindWithNarrowTypes<scalar::minimum_op, Reduction::Min>);
  library.add("all", bind_reduction<scalar::logical_and_op, Reduction::And, bool>);
  library.add("any", bind_reduction<scalar::logical_or_op, Reduction::Or, bool>);
}

}  // namespace pirogue::cpu
