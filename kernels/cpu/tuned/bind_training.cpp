// Binds the optimisers' steps, and the gradients that are more than a product.

#include <array>
#include <cmath>

#include "ir/ops/backward.h"
#include "ir/ops/optimizers.h"
#include "kernels/cpu/tuned/binding.h"
#include "kernels/cpu/tuned/filter_gradient.h"

namespace pirogue::cpu::tuned {
namespace {

std::optional<Kernel> bind_optimizer(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  const int states = op.def->updated_operands;
  const StepSettings settings = step_settings(op);
  const OptimizerStep fixed{.decay = settings.is_decoupled ? 0 : static_cast<float>(settings.weight_decay),
                            .beta1 = settings.beta1,
                            .beta2 = settings.beta2,
                            .nesterov = settings.nesterov};
  return Kernel{[=, &kernels = best_vector_kernels(), is_scaled = op.has(states + kGradientScale),
                 count = op.result().size()](const KernelArgs& args) {
    const auto number = [&](StepOperand operand) {
      return static_cast<double>(*args.in<float>(states + operand));
    };
    OptimizerStep step = fixed;
    step.gradient = args.in<float>(states + kGradient);
    for (int i = 0; i < states; ++i)
      std::tie(step.from[i], step.to[i]) = std::pair(args.in<float>(i), args.out<float>(i));
    if (is_scaled) step.gradient_scale = static_cast<float>(number(kGradientScale));
    if (settings.is_decoupled)
      step.kept = static_cast<float>(1 - number(kLearningRate) * settings.weight_decay);
    const double correction = settings.is_adam ? std::sqrt(1 - number(kSecondPower)) : 1;
    step.rate = static_cast<float>(number(kLearningRate) * correction /
                                   (settings.is_adam ? 1 - number(kFirstPower) : 1));
    step.epsilon = static_cast<float>(settings.epsilon * correction);
    args.pool.run_ranges(count, 4096, [&](int64_t begin, int64_t end) {
      kernels.optimizer_step(step, {begin, end});
    });
  }};
}

std::optional<Kernel> bind_filter_gradient(const Signature& op, int threads) {
  if (!all_filled_f32(op)) return std::nullopt;
  const ConvGeometry conv = filter_grad_geometry(op);
  const bool is_depthwise = conv.groups == conv.input.channels && conv.groups == conv.output.channels;
  if (!conv.input.channels_last || (conv.groups > 1 && !is_depthwise)) return std::nullopt;
  const FilterGradient gradient(best_vector_kernels(), convolution_shape(conv), threads);
  auto run = [gradient](const KernelArgs& args) {
    gradient.run(args.pool, args.in<float>(0), args.in<float>(1), args.out<float>(), scratch_of(args));
  };
  return Kernel{std::move(run), scratch_bytes(1, gradient.scratch_floats())};
}

// Adds `gradient` to the first largest pixel of a window, in each of a few channels.
void add_to_largest(const PixelWindow& window, const float* gradient, float* sums) {
  constexpr int64_t kBlock = 16;
  for (int64_t first = 0; first < window.channels; first += kBlock) {
    const int64_t count = std::min(kBlock, window.channels - first);
    float peaks[kBlock], values[kBlock] = {};
    int32_t places[kBlock] = {};
    std::fill_n(peaks, kBlock, -INFINITY);
    for (int64_t y = 0; y < window.height; ++y) {
      for (int64_t x = 0; x < window.width; ++x) {
        const auto place = static_cast<int32_t>(y * window.row_stride + x * window.pixel_stride);
        count == kBlock ? std::copy_n(window.first + place + first, kBlock, values)
                        : std::copy_n(window.first + place + first, count, values);
        for (int64_t i = 0; i < kBlock; ++i) {
          const int32_t is_larger = -static_cast<int32_t>(values[i] > peaks[i]);
          places[i] = (place & is_larger) | (places[i] & ~is_larger);
          peaks[i] = std::max(peaks[i], values[i]);
        }
      }
    }
    for (int64_t i = 0; i < count; ++i) sums[places[i] + first + i] += gradient[first + i];
  }
}

std::optional<Kernel> bind_max_pool_gradient(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  const PoolGeometry pool = pool_geometry(op);
  const int64_t image_floats = op.result().size() / pool.input.batch;
  if (!pool.input.channels_last || image_floats > std::numeric_limits<int32_t>::max()) return std::nullopt;
  std::array<std::vector<Range>, 2> cells;
  for (int axis = 0; axis < 2; ++axis) {
    for (int64_t index = 0; index < pool.axes[axis].output; ++index)
      cells[axis].push_back({pool.cell(axis, index).inputs.begin, pool.cell(axis, index).inputs.end});
  }
  return Kernel{[cells, image_floats, image = pool.input](const KernelArgs& args) {
    args.pool.run(image.batch, [&](int64_t index, int) {
      const float* gradient =
          args.in<float>(1) + index * std::ssize(cells[0]) * std::ssize(cells[1]) * image.channels;
      std::fill_n(args.out<float>() + index * image_floats, image_floats, 0.F);
      for (const Range& rows : cells[0]) {
        for (const Range& columns : cells[1]) {
          const int64_t corner =
              index * image_floats + (rows.begin * image.width + columns.begin) * image.channels;
          if (rows.size() > 0 && columns.size() > 0) {
            add_to_largest({args.in<float>(0) + corner, rows.size(), columns.size(),
                            image.width * image.channels, image.channels, image.channels},
                           gradient, args.out<float>() + corner);
          }
          gradient += image.channels;
        }
      }
    });
  }};
}

}  // namespace

void add_training_kernels(KernelLibrary& library) {
  for (const OpDef& def : all_ops()) {
    if (def.has(kOptimizer)) library.add(def.name, bind_optimizer);
  }
  library.add("conv2d_filter_grad", bind_filter_gradient);
  library.add("max_pool2d_grad", bind_max_pool_gradient);
}

}  // namespace pirogue::cpu::tuned
