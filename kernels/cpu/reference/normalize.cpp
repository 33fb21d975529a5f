#include <cmath>

#include "ir/ops/support.h"
#include "kernels/common/scalar_math.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

template <class T>
void softmax_line(const T* x, T* out, const AxisView& view, bool logarithm) {
  const int64_t end = view.length * view.inner;
  T largest = x[0];
  for (int64_t at = 0; at < end; at += view.inner) largest = scalar::maximum(largest, x[at]);
  double total = 0;
  for (int64_t at = 0; at < end; at += view.inner) {
    const T term = std::exp(x[at] - largest);
    out[at] = logarithm ? x[at] - largest : term;
    total += term;
  }
  const auto adjustment = static_cast<T>(logarithm ? std::log(total) : 1 / total);
  for (int64_t at = 0; at < end; at += view.inner)
    out[at] = logarithm ? out[at] - adjustment : out[at] * adjustment;
}

std::optional<Kernel> bind_softmax(const Signature& op, int /*threads*/) {
  const AxisView view(op.operand(0).shape, op.attrs.integer("axis"));
  const bool logarithm = op.def->name == "log_softmax";
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[=](const KernelArgs& args) {
      args.pool.run_ranges(view.lines(), grain_of(view.length * 8), [&](int64_t begin, int64_t end) {
        for (int64_t line = begin; line < end; ++line) {
          softmax_line(args.in<T>(0) + view.start_of(line), args.out<T>() + view.start_of(line), view,
                       logarithm);
        }
      });
    }};
  });
}

template <class T>
struct LayerNorm {
  AxisView view;
  double epsilon;
  bool has_scale;
  bool has_bias;

  void operator()(const KernelArgs& args) const {
    args.pool.run_ranges(view.outer, grain_of(view.length), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) normalize(args, row);
    });
  }

  void normalize(const KernelArgs& args, int64_t row) const {
    const T* x = args.in<T>(0) + row * view.length;
    T* out = args.out<T>() + row * view.length;
    double mean = 0;
    double variance = 0;
    for (int64_t i = 0; i < view.length; ++i) mean += x[i];
    mean /= static_cast<double>(view.length);
    for (int64_t i = 0; i < view.length; ++i) variance += (x[i] - mean) * (x[i] - mean);
    variance /= static_cast<double>(view.length);
    const double inverse = 1 / std::sqrt(variance + epsilon);
    for (int64_t i = 0; i < view.length; ++i) {
      out[i] = static_cast<T>((x[i] - mean) * inverse * (has_scale ? args.in<T>(1)[i] : 1) +
                              (has_bias ? args.in<T>(2)[i] : 0));
    }
    args.out<T>(1)[row] = static_cast<T>(mean);
    args.out<T>(2)[row] = static_cast<T>(variance);
  }
};

std::optional<Kernel> bind_layer_norm(const Signature& op, int /*threads*/) {
  if (!has_one_dtype(op, 3)) return std::nullopt;
  const AxisView view = normalized_rows(op);
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    return Kernel{LayerNorm<T>{view, op.attrs.number("epsilon"), op.has(1), op.has(2)}};
  });
}

// The workspace holds each channel's factor and then its bias.
template <class T>
struct BatchNorm {
  AxisView view;
  double epsilon;
  bool has_scale;
  bool has_bias;

  void operator()(const KernelArgs& args) const {
    T* factors = static_cast<T*>(args.workspace);
    T* biases = factors + view.length;
    for (int64_t c = 0; c < view.length; ++c) {
      factors[c] = static_cast<T>((has_scale ? args.in<T>(3)[c] : 1) / std::sqrt(args.in<T>(2)[c] + epsilon));
      biases[c] = has_bias ? args.in<T>(4)[c] : 0;
    }
    args.pool.run_ranges(view.outer * view.length, grain_of(view.inner), [&](int64_t begin, int64_t end) {
      const T* x = args.in<T>(0);
      T* out = args.out<T>();
      for (int64_t plane = begin, c = begin % view.length; plane < end;
           ++plane, c = c + 1 == view.length ? 0 : c + 1) {
        const T mean = args.in<T>(1)[c];
        const T factor = factors[c];
        const T bias = biases[c];
        for (int64_t i = plane * view.inner; i < (plane + 1) * view.inner; ++i)
          out[i] = (x[i] - mean) * factor + bias;
      }
    });
  }
};

std::optional<Kernel> bind_batch_norm(const Signature& op, int /*threads*/) {
  if (!uses_stored_statistics(op) || !has_one_dtype(op, 5)) return std::nullopt;
  const AxisView view(op.operand(0).shape, channel_dim_of(op));
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    return Kernel{BatchNorm<T>{view, op.attrs.number("epsilon"), op.has(3), op.has(4)},
                  2 * view.length * sizeof(T)};
  });
}

}  // namespace

void add_normalize_kernels(KernelLibrary& library) {
  library.add("softmax", bind_softmax);
  library.add("log_softmax", bind_softmax);
  library.add("layer_norm", bind_layer_norm);
  library.add("batch_norm", bind_batch_norm);
}

}  // namespace pirogue::cpu
