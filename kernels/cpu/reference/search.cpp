#include <algorithm>
#include <limits>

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

// The workspace holds one line for each thread.
template <class T>
struct Sort {
  struct Entry {
    T value;
    int64_t index;
  };

  AxisView from;
  AxisView to;  // shorter, for a top-k
  bool descending;

  static bool is_below(T a, T b) { return a < b || (scalar::is_nan(b) && !scalar::is_nan(a)); }

  void sort_line(const KernelArgs& args, int64_t line, Entry* entries) const {
    const T* x = args.in<T>(0) + from.start_of(line);
    for (int64_t i = 0; i < from.length; ++i) entries[i] = {x[i * from.inner], i};
    const auto is_before = [&](const Entry& a, const Entry& b) {
      return is_below(a.value, b.value)   ? !descending
             : is_below(b.value, a.value) ? descending
                                          : a.index < b.index;
    };
    // A heap is the faster only for a few of many.
    if (16 * to.length < from.length) {
      std::partial_sort(entries, entries + to.length, entries + from.length, is_before);
    } else {
      std::sort(entries, entries + from.length, is_before);
    }
    for (int64_t i = 0, at = to.start_of(line); i < to.length; ++i, at += to.inner) {
      args.out<T>()[at] = entries[i].value;
      args.out<int64_t>(1)[at] = entries[i].index;
    }
  }

  void operator()(const KernelArgs& args) const {
    const int64_t parts = std::clamp<int64_t>(from.lines() / grain_of(8 * from.length), 1, args.pool.size());
    args.pool.run(parts, [&](int64_t part, int) {
      for (int64_t line = from.lines() * part / parts; line < from.lines() * (part + 1) / parts; ++line)
        sort_line(args, line, static_cast<Entry*>(args.workspace) + part * from.length);
    });
  }
};

std::optional<Kernel> bind_sort(const Signature& op, int threads) {
  const AxisView from(op.operand(0).shape, op.attrs.integer("axis"));
  const AxisView to(op.result().shape, op.attrs.integer("axis"));
  const bool descending = sorts_descending(op);
  return for_element_type<float, double, int64_t>(op.result().dtype, [&]<class T>(T) {
    return Kernel{Sort<T>{from, to, descending},
                  std::min<int64_t>(threads, from.lines()) * from.length * sizeof(typename Sort<T>::Entry)};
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
