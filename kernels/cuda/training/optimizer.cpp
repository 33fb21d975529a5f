#include "kernels/cuda/training/optimizer.h"

#include "ir/ops/optimizers.h"
#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

std::optional<Kernel> bind_optimizer(const Signature& op, Context& /*context*/) {
  if (!is_step_in_f32(op)) return std::nullopt;
  const int states = op.def->updated_operands;
  const bool is_adam = states == 3;
  const double beta1 = states == 1 ? 0 : op.attrs.number(is_adam ? "beta1" : "mu"),
               beta2 = is_adam ? op.attrs.number("beta2") : 0;
  const OptimizerStep fixed = {.count = op.result().size(),
                               .states = states,
                               .beta1 = static_cast<float>(beta1),
                               .beta2 = static_cast<float>(beta2),
                               .share1 = static_cast<float>(1 - beta1),
                               .share2 = static_cast<float>(1 - beta2),
                               .epsilon = is_adam ? static_cast<float>(op.attrs.number("epsilon")) : 0,
                               .decay = static_cast<float>(op.attrs.number("weight_decay")),
                               .is_decoupled = is_adam && op.attrs.flag("decoupled"),
                               .nesterov = states == 2 && op.attrs.flag("use_nesterov")};
  const auto enqueue = [=](const KernelArgs& args) {
    OptimizerStep step = fixed;
    for (int i = 0; i < states; ++i) {
      step.from[i] = args.in<float>(i);
      step.to[i] = args.out<float>(i);
    }
    step.gradient = args.in<float>(states + kGradient);
    step.rate = args.in<float>(states + kLearningRate);
    step.gradient_scale = args.in<float>(states + kGradientScale);
    step.first_power = is_adam ? args.in<float>(states + kFirstPower) : nullptr;
    step.second_power = is_adam ? args.in<float>(states + kSecondPower) : nullptr;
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
