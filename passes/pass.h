#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/op_def.h"
#include "ir/target.h"

namespace pirogue {

// Computes an op on constants; see `evaluate` in kernels/kernel.h.
using Evaluator =
    std::function<std::vector<Tensor>(const Signature& op, const std::vector<Tensor>& operands)>;

// Computes values of a program that follow from its parameters and constants alone.
using LoadValues = std::function<std::vector<Tensor>(const Module& module, const Values& values)>;

// What passes are told from outside the program.
struct PassContext {
  std::map<std::string, Type> inputs;  // by name; an input with no entry keeps its declared type
  Evaluator evaluate;
  Target target;
  int rank = 0;  // whose program `partition` makes
  // Whether partial sums of f16 and bf16 travel in f32. A 16-bit precision asks for them to stay as they are.
  bool widens_partials = true;
  LoadValues load;
};

// The pipeline, in order. docs/architecture.md says what each pass does.
void translate_legacy(Module& module, const PassContext& context);
void canonicalize(Module& module, const PassContext& context);
void specialize(Module& module, const PassContext& context);
void fold_constants(Module& module, const PassContext& context);
void complete_sharding(Module& module, const PassContext& context);
void insert_reshard(Module& module, const PassContext& context);
void partition(Module& module, const PassContext& context);
void choose_layout(Module& module, const PassContext& context);
void fuse(Module& module, const PassContext& context);

// `choose-layout` ends a value's name with this to name the same value with its channels last.
inline constexpr std::string_view kChannelsLast = ".nhwc";

// Runs passes by name, and verifies the module after each.
class PassManager {
 public:
  // Fails on a name that no pass has.
  explicit PassManager(const Strings& names);

  // The names of the pipeline's passes from `first` through `last`.
  static Strings pipeline(std::string_view first, std::string_view last);

  // Called after each pass, with the time that it took.
  std::function<void(std::string_view pass, const Module& module, double milliseconds)> after_pass;

  void run(Module& module, const PassContext& context) const;

 private:
  std::vector<size_t> passes_;
};

}  // namespace pirogue
