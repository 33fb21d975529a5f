// Binds the ops that make one pass over their operands. Each binder declines what its loop is not good at.

#include <algorithm>
#include <array>

#include "ir/ops/declare.h"
#include "ir/ops/reduce.h"
#include "ir/ops/support.h"
#include "kernels/common/elementwise.h"
#include "kernels/common/op_reading.h"
#include "kernels/cpu/tuned/binding.h"
#include "kernels/cpu/tuned/pooling.h"
#include "kernels/cpu/tuned/resize.h"
#include "kernels/cpu/tuned/streaming.h"

namespace pirogue::cpu::tuned {
namespace {

// A longer run of f32 additions loses too much; the plain kernel sums in double.
constexpr int64_t kLongestSum = 2048;

int64_t count_from(const Shape& shape, int first_dim) {
  return element_count(std::span(shape).subspan(first_dim));
}

std::optional<Kernel> bind_activation(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  const std::optional<FusedActivation> activation = as_activation(*op.def, op.attrs);
  if (!activation) return std::nullopt;
  return Kernel{[&kernels = best_vector_kernels(),
                 epilogue = Epilogue{.activation = activation_from(*activation)},
                 count = op.result().size()](const KernelArgs& args) {
    activate(kernels, args.pool, args.in<float>(0), count, 1, epilogue, args.out<float>());
  }};
}

Kernel binary_kernel(BinaryOp kind, const Shape& a, const Shape& b) {
  return {[&kernels = best_vector_kernels(), binary = BroadcastBinary(kind, a, b)](const KernelArgs& args) {
    binary.run(kernels, args.pool, args.in<float>(0), args.in<float>(1), args.out<float>());
  }};
}

Binder binary_binder(BinaryOp kind) {
  return [kind](const Signature& op, int /*threads*/) -> std::optional<Kernel> {
    if (!all_filled_f32(op)) return std::nullopt;
    return binary_kernel(kind, op.operand(0).shape, op.operand(1).shape);
  };
}

std::optional<Kernel> bind_prelu(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  return binary_kernel(BinaryOp::kPrelu, op.operand(0).shape, broadcast_operand_shapes(op)[1]);
}

std::optional<Kernel> bind_softmax(const Signature& op, int /*threads*/) {
  const Type& x = op.operand(0);
  if (!all_filled_f32(op) || x.rank() == 0 || count_from(x.shape, axis_of(op) + 1) != 1) return std::nullopt;
  const int64_t columns = x.shape[axis_of(op)];
  return Kernel{
      [&kernels = best_vector_kernels(), rows = x.size() / columns, columns](const KernelArgs& args) {
        softmax(kernels, args.pool, args.in<float>(0), rows, columns, args.out<float>());
      }};
}

std::optional<Kernel> bind_layer_norm(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  const Type& x = op.operand(0);
  const int64_t columns = count_from(x.shape, axis_of(op, "begin_norm_axis"));
  return Kernel{[&kernels = best_vector_kernels(), rows = x.size() / columns, columns, scaled = op.has(1),
                 biased = op.has(2),
                 epsilon = static_cast<float>(op.attrs.number("epsilon"))](const KernelArgs& args) {
    layer_norm(kernels, args.pool, args.in<float>(0), rows, columns, scaled ? args.in<float>(1) : nullptr,
               biased ? args.in<float>(2) : nullptr, epsilon, args.out<float>(0), args.out<float>(1),
               args.out<float>(2));
  }};
}

std::optional<Kernel> bind_argmax(const Signature& op, int /*threads*/) {
  const Type& x = op.operand(0);
  if (x.dtype != DType::F32 || x.size() == 0 || x.rank() == 0 || op.result().dtype != DType::I64)
    return std::nullopt;
  const int64_t columns = x.size() / op.result().size();
  if (columns > kMostSearchedColumns) return std::nullopt;
  if (!op.attrs.flag("flatten") && count_from(x.shape, axis_of(op) + 1) != 1) return std::nullopt;
  return Kernel{
      [&kernels = best_vector_kernels(), rows = op.result().size(), columns](const KernelArgs& args) {
        argmax(kernels, args.pool, args.in<float>(0), rows, columns, args.out<int64_t>());
      }};
}

// Takes many short rows, as when channels are joined. Long ones are copied as fast by the plain kernel.
std::optional<Kernel> bind_concat(const Signature& op, int /*threads*/) {
  constexpr int64_t kMostColumns = 2048;
  if (!all_filled_f32(op)) return std::nullopt;
  const int axis = wrap_axis(op.attrs.integer("axis"), op.result().rank());
  const int64_t columns = count_from(op.result().shape, axis), rows = op.result().size() / columns;
  if (rows == 1 || columns > kMostColumns) return std::nullopt;
  Ints widths;
  for (int i = 0; i < op.operand_count(); ++i) widths.push_back(op.operand(i).size() / rows);
  return Kernel{[&kernels = best_vector_kernels(), widths, rows](const KernelArgs& args) {
    concat(kernels, args.pool, args.operands, widths, rows, args.out<float>());
  }};
}

// Takes the permutations that swap the last two runs of dims, as every change of layout does.
std::optional<Kernel> bind_transpose(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  const Type& x = op.operand(0);
  Ints order;
  for (const int64_t axis : op.attrs.ints("perm")) {
    if (x.shape[wrap_axis(axis, x.rank())] != 1) order.push_back(wrap_axis(axis, x.rank()));
  }
  Ints sorted = order;
  std::sort(sorted.begin(), sorted.end());
  const auto [moved, displaced] = std::mismatch(order.begin(), order.end(), sorted.begin());
  if (moved == order.end()) return std::nullopt;
  const int64_t matrix = count_from(x.shape, static_cast<int>(*displaced));
  const int64_t columns = count_from(x.shape, static_cast<int>(*moved));
  std::rotate(displaced, std::find(displaced, sorted.end(), *moved), sorted.end());
  if (sorted != order) return std::nullopt;
  return Kernel{[&kernels = best_vector_kernels(), batch = x.size() / matrix, rows = matrix / columns,
                 columns](const KernelArgs& args) {
    transpose(kernels, args.pool, args.in<float>(0), batch, rows, columns, args.out<float>());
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

std::optional<Kernel> bind_resize(const Signature& op, int threads) {
  if (!all_filled_f32(op) || !is_channels_last(op)) return std::nullopt;
  const Image image = image_operand(op);
  const auto axis = [&](int index) {
    InterpolationAxis taps = interpolation_axis(op, index);
    return Resize::Axis{taps.taps, std::move(taps.sources), std::move(taps.weights)};
  };
  const Resize resize{image.batch, image.height, image.width, image.channels, axis(0), axis(1)};
  auto run = [&kernels = best_vector_kernels(), resize](const KernelArgs& args) {
    resize.run(kernels, args.pool, args.in<float>(0), args.out<float>(), scratch_of(args));
  };
  return Kernel{std::move(run), scratch_bytes(threads, resize.scratch_floats_per_thread())};
}

}  // namespace

void add_streaming_kernels(KernelLibrary& library) {
  for (const OpDef& def : all_ops()) {
    if (def.activation != nullptr) library.add(def.name, bind_activation);
  }
  library.add("add", binary_binder(BinaryOp::kAdd));
  library.add("subtract", binary_binder(BinaryOp::kSubtract));
  library.add("multiply", binary_binder(BinaryOp::kMultiply));
  library.add("divide", binary_binder(BinaryOp::kDivide));
  library.add("prelu", bind_prelu);
  library.add("softmax", bind_softmax);
  library.add("layer_norm", bind_layer_norm);
  library.add("argmax", bind_argmax);
  library.add("concat", bind_concat);
  library.add("transpose", bind_transpose);
  library.add("pool2d", bind_pool);
  for (const char* name : {"nearest_interp", "legacy_nearest_interp", "bilinear_interp",
                           "legacy_bilinear_interp", "bicubic_interp"}) {
    library.add(name, bind_resize);
  }
  for (const char* name : {"sum", "mean", "max"}) library.add(name, bind_reduction);
}

}  // namespace pirogue::cpu::tuned
