#include "kernels/cuda/training/optimizer.h"

#include "ir/ops/optimizers.h"
#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

std::optional<Kernel> bind_optimizer(const Signature& op, Context& /*context*/) {
  if (!is_step_in_f32(op)) return std::nullopt;
  const int states = op.def->updated_operands;
  const StepSettings settings = step_settings(op);
  const OptimizerStep fixed = {.count = op.result().size(),
                               .states = states,
                               .beta1 = static_cast<float>(settings.beta1),
                               .beta2 = static_cast<float>(settings.beta2),
                               .share1 = static_cast<float>(1 - settings.beta1),
                               .share2 = static_cast<float>(1 - settings.beta2),
                               .epsilon = static_cast<float>(settings.epsilon),
                               .decay = static_cast<float>(settings.weight_decay),
                               .is_decoupled = settings.is_decoupled,
                               .nesterov = settings.nesterov};
  const auto enqueue = [=](const KernelArgs& args) {
    OptimizerStep step = fixed;
    for (int i = 0; i < states; ++i) {
      step.from[i] = args.in<float>(i);
      step.to[i] = args.out<float>(i);
    }
    step.gradient = args.in<float>(states + kGradient);
    step.rate = args.in<float>(states + kLearningRate);
    step.gradient_scale = args.in<float>(states + kGradientScale);
    step.first_power = settings.is_adam ? args.in<float>(states + kFirstPower) : nullptr;
    step.second_power = settings.is_adam ? args.in<float>(states + kSecondPower) : nullptr;
    launch_optimizer_step(step, args.fault, args.stream);
  };
  return Kernel{.enqueue = enqueue, .can_stop = true};
}

}  // namespace

void add_optimizer_kernels(KernelLibrary& library) {
  for (const OpDef& def : all_ops()) {
    if (def.has(kOptimizer)) library.add(def.name, bind_optimizer);
  }
}

}  // namespace pirogue::cuda
