// Binds the ops that sum or search along dims. Each binder declines what its loop is not good at.

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/ops/reduce.h"
#include "ir/ops/support.h"
#include "kernels/common/op_reading.h"
#include "kernels/cpu/tuned/binding.h"
#include "kernels/cpu/tuned/group_norm.h"
#include "kernels/cpu/tuned/pooling.h"

namespace pirogue::cpu::tuned {
namespace {

// A longer run of f32 additions loses too much; the plain kernel sums in double.
constexpr int64_t kLongestSum = 2048;

// A row that is shorter would leave most of a vector's lanes idle.
constexpr int64_t kShortRow = 32;
constexpr int64_t kLinesAtOnce = 256;

// Calls `body(matrix, stride, line, count)` on the lines along an axis, as the columns of matrices. Short
// rows are turned into such columns, in the first cache.
template <class Body>
void for_lines_as_columns(const AxisView& view, const KernelArgs& args, const Body& body) {
  args.pool.run_ranges(view.lines(), divide_up(8192, view.length), [&](int64_t line, int64_t end) {
    for (int64_t count = 0; line < end; line += count) {
      const float* first = args.in<float>(0) + view.start_of(line);
      count = std::min(end - line, view.inner > 1 ? view.inner - line % view.inner : kLinesAtOnce);
      float turned[kShortRow * kLinesAtOnce];
      if (view.inner == 1)
        best_vector_kernels().transpose(first, view.length, count, view.length, turned, count);
      body(view.inner > 1 ? first : turned, view.inner > 1 ? view.inner : count, line, count);
    }
  });
}

bool goes_by_columns(const AxisView& view) {
  return view.inner > 1 ? view.length <= kLongestSum : view.length < kShortRow && view.outer >= kShortRow;
}

std::optional<Kernel> bind_softmax(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  const AxisView view(op.operand(0).shape, op.attrs.integer("axis"));
  const bool takes_logarithm = op.def->name == "log_softmax";
  const VectorKernels& kernels = best_vector_kernels();
  if (goes_by_columns(view)) {
    return Kernel{[=, &kernels](const KernelArgs& args) {
      for_lines_as_columns(view, args, [&](const float* x, int64_t stride, int64_t line, int64_t count) {
        float *y = args.out<float>() + view.start_of(line), turned[kShortRow * kLinesAtOnce];
        kernels.softmax_of_columns(x, stride, view.length, count, takes_logarithm,
                                   view.inner > 1 ? y : turned);
        if (view.inner == 1) kernels.transpose(turned, count, view.length, count, y, view.length);
      });
    }};
  }
  if (view.inner > 1) return std::nullopt;
  return Kernel{[=, &kernels](const KernelArgs& args) {
    args.pool.run_ranges(view.outer, divide_up(8192, view.length), [&](int64_t row, int64_t end) {
      for (; row < end; ++row) {
        const float* x = args.in<float>(0) + row * view.length;
        float* y = args.out<float>() + row * view.length;
        const SoftmaxTotal total = kernels.softmax(x, 1, view.length, y);
        if (!takes_logarithm) continue;
        kernels.scale(x, 1, -total.peak, view.length, y);
        kernels.scale(y, 1, -std::log(total.sum), view.length, y);
      }
    });
  }};
}

std::optional<Kernel> bind_argmax(const Signature& op, int /*threads*/) {
  constexpr int64_t kLongest = 1 << 23;  // its indices are floats
  const Type& x = op.operand(0);
  if (x.dtype != DType::F32 || x.size() == 0 || op.result().dtype != DType::I64) return std::nullopt;
  const AxisView view = searched_lines(op);
  const VectorKernels& kernels = best_vector_kernels();
  if (goes_by_columns(view)) {
    return Kernel{[view, &kernels](const KernelArgs& args) {
      for_lines_as_columns(view, args, [&](const float* matrix, int64_t stride, int64_t line, int64_t count) {
        kernels.first_largest_of_columns(matrix, stride, view.length, count, args.out<int64_t>() + line);
      });
    }};
  }
  if (view.inner > 1 || view.length > kLongest) return std::nullopt;
  return Kernel{[view, &kernels](const KernelArgs& args) {
    args.pool.run_ranges(view.outer, divide_up(8192, view.length), [&](int64_t row, int64_t end) {
      for (; row < end; ++row)
        args.out<int64_t>()[row] = kernels.first_largest(args.in<float>(0) + row * view.length, view.length);
    });
  }};
}

Kernel pooling_kernel(Pooling pooling) {
  return {[&kernels = best_vector_kernels(), pooling = std::move(pooling)](const KernelArgs& args) {
    pooling.run(kernels, args.pool, args.in<float>(0), args.out<float>());
  }};
}

std::optional<Kernel> bind_pool(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op) || !is_channels_last(op)) return std::nullopt;
  const PoolGeometry pool = pool_geometry(op);
  Pooling pooling{pool.is_max, pool.input.batch, pool.input.height, pool.input.width, pool.input.channels};
  for (int axis = 0; axis < 2; ++axis) {
    for (int64_t index = 0; index < pool.axes[axis].output; ++index) {
      const PoolCell cell = pool.cell(axis, index);
      if (cell.inputs.size() <= 0 || cell.inputs.size() > kLongestSum || cell.divisor <= 0)
        return std::nullopt;
      (axis == 0 ? pooling.down : pooling.across)
          .push_back({{cell.inputs.begin, cell.inputs.end}, cell.divisor});
    }
  }
  return pooling_kernel(std::move(pooling));
}

// In double, as the plain kernel, but with several sums under way at a time.
Kernel row_sums_kernel(int64_t rows, int64_t columns, int64_t divisor) {
  return {[=](const KernelArgs& args) {
    args.pool.run_ranges(rows, divide_up(8192, columns), [&](int64_t row, int64_t end) {
      for (; row < end; ++row) {
        const float* x = args.in<float>(0) + row * columns;
        std::array<double, 16> sums{};
        int64_t at = 0;
        for (; at + 16 <= columns; at += 16) {
          for (int lane = 0; lane < 16; ++lane) sums[lane] += x[at + lane];
        }
        for (; at < columns; ++at) sums[0] += x[at];
        for (int lane = 0; lane < 4; ++lane)
          sums[lane] = (sums[lane] + sums[lane + 4]) + (sums[lane + 8] + sums[lane + 12]);
        args.out<float>()[row] =
            static_cast<float>(((sums[0] + sums[1]) + (sums[2] + sums[3])) / static_cast<double>(divisor));
      }
    });
  }};
}

// A sum, mean or maximum over neighbouring dims that are not the last is a global pooling.
std::optional<Kernel> bind_reduction(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  const Shape& x = op.operand(0).shape;
  const std::vector<bool> reduced = reduced_dims(op);
  Pooling pooling{.takes_max = op.def->name == "max"};
  size_t dim = 0;
  for (; dim < x.size() && !reduced[dim]; ++dim) pooling.batch *= x[dim];
  for (; dim < x.size() && reduced[dim]; ++dim) {
    pooling.height *= pooling.width;
    pooling.width = x[dim];
  }
  for (; dim < x.size() && !reduced[dim]; ++dim) pooling.channels *= x[dim];
  const int64_t count = pooling.height * pooling.width;
  if (dim == x.size() && pooling.channels == 1 && !pooling.takes_max && count >= 32)
    return row_sums_kernel(pooling.batch, count, total_divisor(op, count));
  if (dim < x.size() || pooling.channels == 1 || std::max(pooling.height, pooling.width) > kLongestSum) {
    return std::nullopt;
  }
  pooling.down = {{{0, pooling.height}, total_divisor(op, pooling.height * pooling.width)}};
  pooling.across = {{{0, pooling.width}, 1}};
  return pooling_kernel(std::move(pooling));
}

std::optional<Kernel> bind_group_norm(const Signature& op, int threads) {
  const Type& x = op.operand(0);
  if (!all_filled_f32(op) || channel_dim_of(op) != x.rank() - 1) return std::nullopt;
  const GroupNorm norm{x.shape[0], x.size() / x.shape[0] / x.shape.back(), x.shape.back(),
                       op.attrs.integer("groups"), op.attrs.number("epsilon")};
  auto run = [norm, scaled = op.has(1), biased = op.has(2)](const KernelArgs& args) {
    norm.run(args.pool, args.in<float>(0), scaled ? args.in<float>(1) : nullptr,
             biased ? args.in<float>(2) : nullptr, args.out<float>(), args.workspace);
  };
  return Kernel{std::move(run), static_cast<size_t>(norm.scratch_bytes(threads))};
}

}  // namespace

void add_reduction_kernels(KernelLibrary& library) {
  for (const char* name : {"softmax", "log_softmax"}) library.add(name, bind_softmax);
  library.add("argmax", bind_argmax);
  library.add("group_norm", bind_group_norm);
  library.add("pool2d", bind_pool);
  for (const char* name : {"sum", "mean", "max"}) library.add(name, bind_reduction);
}

}  // namespace pirogue::cpu::tuned
