// Runs chains of elementwise ops in one pass over memory.

#include <functional>
#include <numeric>

#include "ir/ops/elementwise_chain.h"
#include "kernels/common/axis_view.h"
#include "kernels/common/elementwise.h"
#include "kernels/common/scalar_math.h"
#include "kernels/cpu/tuned/binding.h"

namespace pirogue::cpu::tuned {
namespace {

constexpr int64_t kChainTile = 512;  // floats

// Writes a dense [rows, columns]. The operand of a unary step is dense too.
using TileFunction =
    std::function<void(MatrixView x, MatrixView y, int64_t rows, int64_t columns, float* out)>;

template <class Formula>
TileFunction unary_loop(const ChainStep& step) {
  return [a = static_cast<float>(step.a), b = static_cast<float>(step.b)](
             MatrixView x, MatrixView, int64_t rows, int64_t columns, float* out) {
    const float first = a, second = b;  // so that no store could change them
    for (int64_t i = 0; i < rows * columns; ++i) out[i] = Formula::apply(x.data[i], first, second);
  };
}

template <class Formula>
void binary_loop(MatrixView x, MatrixView y, int64_t rows, int64_t columns, float* out) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i)
      *out++ = Formula::apply(x.data[row * x.row_stride + i * x.column_stride],
                              y.data[row * y.row_stride + i * y.column_stride]);
  }
}

TileFunction plain_function(const ChainStep& step) {
#define PIROGUE_UNARY_LOOP(name, formula) \
  if (step.op == #name) return unary_loop<scalar::name##_op>(step);
#define PIROGUE_BINARY_LOOP(name, formula) \
  if (step.op == #name) return binary_loop<scalar::name##_op>;
  PIROGUE_FLOAT_UNARY_OPS(PIROGUE_UNARY_LOOP)
  PIROGUE_REAL_UNARY_OPS(PIROGUE_UNARY_LOOP)
  PIROGUE_SCALE_OPS(PIROGUE_UNARY_LOOP)
  PIROGUE_REAL_BINARY_OPS(PIROGUE_BINARY_LOOP)
  PIROGUE_FLOAT_BINARY_OPS(PIROGUE_BINARY_LOOP)
  fail_run("there is no formula for {}", step.op);
}

std::optional<FusedActivation> activation_of(const ChainStep& step) {
  const OpDef* def = find_op(step.op);
  if (def == nullptr || def->activation == nullptr) return std::nullopt;
  Attrs attrs;
  for (size_t i = 0; i < std::min<size_t>(def->attrs.size(), 2); ++i) {
    const double value = i == 0 ? step.a : step.b;
    attrs.set(def->attrs[i].name,
              def->attrs[i].kind == AttrKind::Bool ? Attribute(value != 0) : Attribute(value));
  }
  return as_activation(*def, attrs);
}

TileFunction tile_function(const VectorKernels& kernels, const ChainStep& step) {
  static constexpr std::pair<std::string_view, BinaryOp> kBinary[] = {
      {"add", BinaryOp::kAdd},           {"subtract", BinaryOp::kSubtract},
      {"multiply", BinaryOp::kMultiply}, {"square", BinaryOp::kMultiply},
      {"divide", BinaryOp::kDivide},     {"where_positive", BinaryOp::kWherePositive},
      {"maximum", BinaryOp::kMaximum},   {"minimum", BinaryOp::kMinimum}};
  for (const auto& binary : kBinary) {
    if (binary.first == step.op) return std::bind_front(kernels.binary, binary.second);
  }
  if (step.op == "scale") {
    return [&kernels, a = static_cast<float>(step.a), b = static_cast<float>(step.b)](
               MatrixView x, MatrixView, int64_t rows, int64_t columns, float* out) {
      kernels.scale(x.data, a, b, rows * columns, out);
    };
  }
  for (const ElementFunction& function : kernels.functions) {
    if (step.op != function.op) continue;
    return [apply = function.apply, a = static_cast<float>(step.a), b = static_cast<float>(step.b)](
               MatrixView x, MatrixView, int64_t rows, int64_t columns, float* out) {
      apply(x.data, a, b, rows * columns, out);
    };
  }
  if (step.op == "round" && step.a == 0)
    return [&kernels, halves_away = step.b != 0](MatrixView x, MatrixView, int64_t rows, int64_t columns,
                                                 float* out) {
      kernels.nearest_integers(x.data, halves_away, rows * columns, out);
    };
  if (step.op == "pow" && step.a == 3)
    return [](MatrixView x, MatrixView, int64_t rows, int64_t columns, float* out) {
      for (int64_t i = 0; i < rows * columns; ++i) out[i] = x.data[i] * x.data[i] * x.data[i];
    };
  const std::optional<FusedActivation> activation = activation_of(step);
  if (!activation) return plain_function(step);
  return [&kernels, epilogue = Epilogue{.activation = activation_from(*activation)}](
             MatrixView x, MatrixView, int64_t rows, int64_t columns, float* out) {
    kernels.activate(x.data, out, 1, rows * columns, rows * columns, epilogue);
  };
}

constexpr std::string_view kQuantizerSteps[] = {"maximum", "minimum", "multiply", "round", "multiply"};

// Whether the last steps are a Quantizer. A quantised model has one after every layer.
bool ends_in_quantizer(const Signature& op, const std::vector<ChainStep>& steps) {
  const int first = static_cast<int>(std::ssize(steps) - std::ssize(kQuantizerSteps));
  if (first < 0) return false;
  const auto has_size = [&](int value, int64_t size) {
    return value < op.operand_count() && op.operand(value).size() == size;
  };
  for (int i = first; i < std::ssize(steps); ++i) {
    const ChainStep& step = steps[i];
    const bool follows = i > first ? step.x == op.operand_count() + i - 1
                                   : step.x >= op.operand_count() || has_size(step.x, op.result().size());
    if (step.op != kQuantizerSteps[i - first] || !follows ||
        !(step.op == "round" ? step.a == 0 : has_size(step.y, 1)))
      return false;
  }
  return true;
}

// Goes through its steps a tile at a time, so that what they hand on stays in the first cache.
class TiledChain {
 public:
  TiledChain(const Signature& op, std::vector<ChainStep> steps)
      : steps_(std::move(steps)),
        plain_steps_(steps_.size() - (ends_in_quantizer(op, steps_) ? std::size(kQuantizerSteps) : 0)),
        walk_(walk_of(op.result().shape, broadcast_operand_shapes(op))) {
    for (const ChainStep& step : steps_) functions_.push_back(tile_function(best_vector_kernels(), step));
    if (walk_.sizes.size() == 1) {
      walk_.sizes.insert(walk_.sizes.begin(), 1);
      for (Shape& strides : walk_.strides) strides.insert(strides.begin(), 0);
    }
  }

  void operator()(const KernelArgs& args) const {
    const int64_t width = walk_.sizes.back(), height = walk_.sizes.rbegin()[1];
    args.pool.run_ranges(element_count(walk_.sizes), 16 * kChainTile, [&](int64_t at, int64_t end) {
      while (at < end) {
        // Whole rows up to the end of their matrix, or else a part of one row.
        const int64_t room = std::min(kChainTile, end - at), columns = std::min(width - at % width, room);
        const int64_t rows = columns < width ? 1 : std::min(height - at / width % height, room / width);
        run_tile(args, at, rows, columns);
        at += rows * columns;
      }
    });
  }

 private:
  void run_tile(const KernelArgs& args, int64_t at, int64_t rows, int64_t columns) const {
    alignas(64) float results[kMostChainSteps][kChainTile];
    MatrixView values[kMostHeldValues + kMostChainSteps];
    // Once for all operands: a tile takes no longer than a few dozen divisions do.
    int64_t index[kMaxRank], rest = at;
    for (size_t dim = walk_.sizes.size(); dim-- > 0; rest /= walk_.sizes[dim])
      index[dim] = rest % walk_.sizes[dim];
    int next = 0;
    for (const Shape& strides : walk_.strides) {
      values[next] = {
          args.in<float>(next) + std::inner_product(strides.begin(), strides.end(), index, int64_t{0}),
          strides.rbegin()[1], strides.back()};
      ++next;
    }
    for (size_t i = 0; i < plain_steps_; ++i) {
      const MatrixView x = values[steps_[i].x],
                       y = values[steps_[i].y == ChainStep::kNone ? steps_[i].x : steps_[i].y];
      float* out = i + 1 == steps_.size() ? args.out<float>() + at : results[i];
      const auto is_flat = [&](MatrixView view) { return view.row_stride == columns * view.column_stride; };
      is_flat(x) && is_flat(y) ? functions_[i](x, y, 1, rows * columns, out)
                               : functions_[i](x, y, rows, columns, out);
      values[next++] = {out, columns, 1};
    }
    if (plain_steps_ == steps_.size()) return;
    const ChainStep* last = &steps_[plain_steps_];
    const auto number = [&](int step) { return *values[last[step].y].data; };
    best_vector_kernels().quantize(values[last->x].data,
                                   {number(0), number(1), number(2), number(4), last[3].b != 0},
                                   rows * columns, args.out<float>() + at);
  }

  std::vector<ChainStep> steps_;
  size_t plain_steps_;  // those before a Quantizer
  BroadcastWalk walk_;
  std::vector<TileFunction> functions_;
};

std::optional<Kernel> bind_tiled_chain(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  std::vector<ChainStep> steps = chain_steps(op);
  for (const ChainStep& step : steps) {
    if (step.y == ChainStep::kNone && step.x < op.operand_count() &&
        op.operand(step.x).size() != op.result().size())
      return std::nullopt;
  }
  return Kernel{TiledChain(op, std::move(steps))};
}

std::optional<Kernel> bind_chain_of_one(const Signature& op, int /*threads*/) {
  std::optional<ChainStep> step = all_filled_f32(op) ? as_chain_step(*op.def, op.attrs) : std::nullopt;
  if (!step) return std::nullopt;
  step->x = 0;
  step->y = op.operand_count() > 1 ? 1 : ChainStep::kNone;
  return Kernel{TiledChain(op, {*step})};
}

}  // namespace

void add_chain_kernels(KernelLibrary& library) {
  library.add("elementwise_chain", bind_tiled_chain);
  for (const char* name : {"maximum", "minimum", "pow", "round", "square", "where_positive"})
    library.add(name, bind_chain_of_one);
  for (const ElementFunction& function : best_vector_kernels().functions)
    library.add(function.op, bind_chain_of_one);
}

}  // namespace pirogue::cpu::tuned
