#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/op_def.h"
#include "ir/target.h"
#include "pirogue/options.h"

namespace pirogue {

// Computes an op on constants; see `evaluate` in kernels/kernel.h.
using Evaluator =
    std::function<std::vector<Tensor>(const Signature& op, const std::vector<Tensor>& operands)>;

// Computes values of a program that follow from its parameters and constants alone.
using LoadValues = std::function<std::vector<Tensor>(const Module& module, const Values& values)>;

// With `Open`, the passes work for every size of image at once, and only on convolutions and the ops between
// them. See passes/fuse/any_size.h.
enum class Sizes : uint8_t { Known, Open };

// What passes are told from outside the program.
struct PassContext {
  std::map<std::string, Type> inputs;  // by name; an input with no entry keeps its declared type
  Evaluator evaluate;
  Target target;
  int rank = 0;  // whose program `partition` makes
  Precision precision = Precision::F32;
  Sizes sizes = Sizes::Known;
  LoadValues load;
  // For a prediction: `split-batch` writes out only so many micro-batches as show the time and the memory of
  // all.
  bool samples_micro_batches = false;

  // What `precision` turns f32 work into, if it changes any type.
  std::optional<DType> half_type() const;
  // Whether a 16-bit result must be rounded before f32 work reads it. A program may count on the rounding of
  // its own types, but not on that of a precision.
  bool keeps_rounding(const Module& module) const { return !half_type() || module.has_own_halves; }
};

// The passes, in the order of passes/pipeline.cpp. docs/architecture.md says what each does.
void translate_legacy(Module& module, const PassContext& context);
void canonicalize(Module& module, const PassContext& context);
void mark_caches(Module& module, const PassContext& context);
void specialize(Module& module, const PassContext& context);
void differentiate(Module& module, const PassContext& context);
void update_rows(Module& module, const PassContext& context);
void step_early(Module& module, const PassContext& context);
void fold_into_weights(Module& module, const PassContext& context);
void fold_constants(Module& module, const PassContext& context);
void convert_precision(Module& module, const PassContext& context);
void complete_sharding(Module& module, const PassContext& context);
void split_optimizer(Module& module, const PassContext& context);
void recompute(Module& module, const PassContext& context);
void split_batch(Module& module, const PassContext& context);
void order_stages(Module& module, const PassContext& context);
void insert_reshard(Module& module, const PassContext& context);
void place_moves(Module& module, const PassContext& context);
void partition(Module& module, const PassContext& context);
void widen_halves(Module& module, const PassContext& context);
void choose_layout(Module& module, const PassContext& context);
void decompose(Module& module, const PassContext& context);
void hoist_out_of_loops(Module& module, const PassContext& context);
void fuse_layers(Module& module, const PassContext& context);
void lower_for_fusion(Module& module, const PassContext& context);
void fuse(Module& module, const PassContext& context);
void chain_elementwise(Module& module, const PassContext& context);
void fuse_casts(Module& module, const PassContext& context);
void overlap_exchanges(Module& module, const PassContext& context);

// `choose-layout` ends a value's name with this to name the same value with its channels last.
inline constexpr std::string_view kChannelsLast = ".nhwc";

}  // namespace pirogue
