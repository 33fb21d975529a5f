#include <algorithm>
#include <limits>
#include <numeric>

#include "kernels/common/scalar_math.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

template <class T>
int64_t first_extreme(const T* x, const AxisView& view, bool largest) {
  using Limits = std::numeric_limits<T>;
  const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  T best = largest ? lowest : highest;
  int64_t found = 0;
  for (int64_t i = 0; i < view.length; ++i) {
    const T value = x[i * view.inner];
    if (largest ? value > best : value < best) {
      best = value;
      found = i;
    }
  }
  return found;
}

std::optional<Kernel> bind_arg_extreme(const Signature& op, int /*threads*/) {
  if (op.result().dtype != DType::I64) return std::nullopt;
  const AxisView view = searched_lines(op);
  const bool largest = op.def->name == "argmax";
  return for_element_type<float, double, int64_t>(op.operand(0).dtype, [&]<class T>(T) {
    return Kernel{[view, largest](const KernelArgs& args) {
      args.pool.run_ranges(view.lines(), grain_of(view.length), [&](int64_t begin, int64_t end) {
        for (int64_t line = begin; line < end; ++line) {
          args.out<int64_t>()[line] = first_extreme(args.in<T>(0) + view.start_of(line), view, largest);
        }
      });
    }};
  });
}

// The workspace holds the indices of one line.
template <class T>
struct Sort {
  AxisView from;
  AxisView to;  // shorter, for a top-k
  bool descending;

  static bool is_below(T a, T b) { return a < b || (scalar::is_nan(b) && !scalar::is_nan(a)); }

  void operator()(const KernelArgs& args) const {
    auto* order = static_cast<int64_t*>(args.workspace);
    for (int64_t line = 0; line < from.lines(); ++line) {
      const T* x = args.in<T>(0) + from.start_of(line);
      std::iota(order, order + from.length, int64_t{0});
      std::partial_sort(order, order + to.length, order + from.length, [&](int64_t i, int64_t j) {
        const T first = x[(descending ? j : i) * from.inner];
        const T second = x[(descending ? i : j) * from.inner];
        return is_below(first, second) || (!is_below(second, first) && i < j);
      });
      for (int64_t i = 0; i < to.length; ++i) {
        const int64_t at = to.start_of(line) + i * to.inner;
        args.out<T>()[at] = x[order[i] * from.inner];
        args.out<int64_t>(1)[at] = order[i];
      }
    }
  }
};

std::optional<Kernel> bind_sort(const Signature& op, int /*threads*/) {
  const AxisView from(op.operand(0).shape, op.attrs.integer("axis"));
  const AxisView to(op.result().shape, op.attrs.integer("axis"));
  const bool descending = sorts_descending(op);
  return for_element_type<double, int64_t>(op.result().dtype, [&]<class T>(T) {
    return Kernel{Sort<T>{from, to, descending}, from.length * sizeof(int64_t)};
  });
}

}  // namespace

void add_search_kernels(KernelLibrary& library) {
  library.add("argmax", bind_arg_extreme);
  library.add("argmin", bind_arg_extreme);
  library.add("argsort", bind_sort);
  library.add("topk", bind_sort);
}

}  // namespace pirogue::cpu
