#include "pirogue/weights.h"

#include "frontend/data/random.h"
#include "interpreter/compile/executable.h"
#include "ir/support/api_call.h"
#include "passes/narrow_weights.h"
#include "passes/pipeline.h"

namespace pirogue {

Program narrow_weights(const Program& program, WeightFormat format, Narrowing when) {
  return api_call([&] {
    Module module = program.module();
    const PassContext context = context_for(tuned_cpu_kernels(), {});
    PassManager({"translate-legacy"}).run(module, context);
    add_narrowing(module, format);
    if (when == Narrowing::Now) store_narrowed_weights(module, context.load);
    return Program(std::move(module));
  });
}

Program with_random_weights(const Program& program) {
  return api_call([&] {
    Module filled = program.module();
    PassManager({"translate-legacy"}).run(filled, context_for(tuned_cpu_kernels(), {}));
    fill_random_weights(filled);
    Module module = program.module();
    module.weights = std::move(filled.weights);
    return Program(std::move(module));
  });
}

}  // namespace pirogue
