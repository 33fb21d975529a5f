#include "kernels/cuda/reductions/reduce.h"

#include "ir/ops/reduce.h"
#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

constexpr int64_t kThreadsOfAMultiprocessor = 2048;

// Enough to keep the GPU busy, and to keep each thread's sum short and so accurate; but none too small to pay
// for the fold that joins them.
int64_t parts_for(const Fold& fold, int multiprocessors) {
  const int64_t threads = multiprocessors * kThreadsOfAMultiprocessor;
  const bool rows = fold.inner == 1;
  const int64_t wanted = divide_up(threads, rows ? fold.outer * 256 : divide_up(fold.outer * fold.inner, 4));
  const int64_t shortest = rows ? 8192 : 32;
  const int64_t longest = rows ? 1 << 18 : 1024;
  return std::max({std::min(wanted, fold.length / shortest), divide_up(fold.length, longest), int64_t{1}});
}

// One or more for each run of reduced dims, from the innermost on.
std::vector<Fold> add_folds(const Signature& op, Combining combining, int multiprocessors) {
  const Shape& shape = op.operand(0).shape;
  const std::vector<bool> reduced = reduced_dims(op);
  std::vector<Fold> folds;
  const auto add = [&](int64_t outer, int64_t length, int64_t inner) {
    do {
      Fold fold{outer, length, inner, 1, 1, combining, Fold::Rounding::None};
      length = fold.parts = parts_for(fold, multiprocessors);
      folds.push_back(fold);
    } while (length > 1);
  };
  int64_t outer = op.operand(0).size();
  int64_t inner = 1;
  for (int dim = static_cast<int>(shape.size()) - 1; dim >= 0 && outer > 0;) {
    int64_t length = 1;
    for (; dim >= 0 && (reduced[dim] || shape[dim] == 1); --dim) length *= shape[dim];
    outer /= length;
    if (length > 1) add(outer, length, inner);
    for (; dim >= 0 && !reduced[dim]; --dim) {
      inner *= shape[dim];
      outer /= shape[dim];
    }
  }
  const int64_t results = std::max<int64_t>(op.result().size(), 1);
  const int64_t length = op.operand(0).size() / results;
  if (folds.empty()) add(results, length, 1);

  Fold& last = folds.back();
  last.divisor = total_divisor(op, length);
  if (op.result().dtype == DType::F16) last.rounding = Fold::Rounding::ToF16;
  if (op.result().dtype == DType::BF16) last.rounding = Fold::Rounding::ToBF16;
  return folds;
}

template <class T>
Kernel fold_kernel(const std::vector<Fold>& folds, const Tensor& identity) {
  size_t bytes = 0;
  std::vector<size_t> offsets;
  for (size_t i = 0; i + 1 < folds.size(); ++i)
    offsets.push_back(reserve(bytes, folds[i].outer * folds[i].parts * folds[i].inner * sizeof(Wide<T>)));
  const auto enqueue = [folds, offsets,
                        start = *static_cast<const Wide<T>*>(identity.data())](const KernelArgs& args) {
    const void* x = args.operands[0];
    for (size_t i = 0; i < folds.size(); ++i) {
      void* result =
          i < offsets.size() ? static_cast<std::byte*>(args.workspace) + offsets[i] : args.results[0];
      (i == 0 ? launch_fold<T> : launch_fold<Wide<T>>)(folds[i], x, result, start, args.stream);
      x = result;
    }
  };
  return {enqueue, bytes};
}

template <class... Ts>
Binder reduction_binder(Reduction reduction, Combining combining) {
  return [=](const Signature& op, Context& context) -> std::optional<Kernel> {
    if (!reduces_without_cast(op)) return std::nullopt;
    const DType dtype = op.result().dtype;
    return for_element_type<Ts...>(dtype, [&]<class T>(T) {
      return fold_kernel<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>(
          add_folds(op, combining, context.multiprocessors()),
          identity_of(reduction, DTypeOf<Wide<T>>::value));
    });
  };
}

}  // namespace

void add_reduce_kernels(KernelLibrary& library) {
  for (const char* name : {"sum", "mean"})
    library.add(name,
                reduction_binder<float, double, F16, BF16, int64_t, C128>(Reduction::Sum, Combining::Sum));
  library.add("prod", reduction_binder<double, int64_t, C128>(Reduction::Prod, Combining::Prod));
  library.add("max", reduction_binder<float, double, F16, BF16, int64_t>(Reduction::Max, Combining::Max));
  library.add("min", reduction_binder<float, double, F16, BF16, int64_t>(Reduction::Min, Combining::Min));
  library.add("all", reduction_binder<bool>(Reduction::And, Combining::Min));
  library.add("any", reduction_binder<bool>(Reduction::Or, Combining::Max));
}

}  // namespace pirogue::cuda
