#include "passes/fuse/any_size.h"

#include <algorithm>

#include "ir/ops/fused.h"
#include "ir/schedule.h"
#include "passes/fuse/images.h"
#include "passes/fuse/support.h"
#include "passes/pipeline.h"
#include "passes/train/differentiate.h"
namespace pirogue {
namespace {

bool is_fused_convolution(const Op& op) { return op.def->has(kInternal) && op.attrs.has("kernel_size"); }

bool convolves_images_of_any_size(const Module& module) {
  if (!module.meshes.empty() || has_gradients_to_take(module) || find_schedule(module) != nullptr)
    return false;
  bool takes_any_size = false;
  for (const Op* input : ops_of(module, OpKind::Data)) {
    if (input->attrs.integer("lod_level") > 0) return false;
    const Type& type = module.type(input->results[0]);
    takes_any_size |= type.rank() == 4 && (input->attrs.flag("flexible") || !type.is_static());
  }
  bool convolves = false;
  walk(module.body, [&](const Op& op) { convolves |= is_channels_first_convolution(op); });
  return takes_any_size && convolves;
}

void open_image_sizes(Module& module) {
  for (const Op* input : ops_of(module, OpKind::Data)) {
    Shape& shape = module.value(input->results[0]).type.shape;
    if (shape.size() == 4 && input->attrs.flag("flexible")) shape = {kDynamic, shape[1], kDynamic, kDynamic};
  }
}

// An op may guess whether an open dim is 1, and its result's type later shows whether it was right. If only
// that result's shape was read, the guess has been folded into constants and nothing is left to check.
bool has_folded_a_guess(const Module& canonical, const Module& folded) {
  const std::vector<int> uses = count_uses(folded);
  bool found = false;
  walk(canonical.body, [&](const Op& op) {
    found |=
        op.def->has(kGuessesRank) && uses[op.results[0]] == 0 && !folded.type(op.operands[0]).is_static();
  });
  return found;
}

// `specialize` expands only static ops, but some need no sizes.
void expand_for_any_size(Module& module) {
  rewrite_ops(module, [&](Op& op, Emitter& emitter) -> std::optional<Values> {
    if (!op.def->has(kExpandsAnySize) || !is_plain(module, op, Sizes::Open)) return std::nullopt;
    const Values results = op.def->expand(emitter, signature_of(module, op), op.operands);
    return results.empty() ? std::nullopt : std::optional(results);
  });
}

// Winograd's filters stay ops: they are large, and only some sizes need them.
void make_packed_weights_parameters(Module& module, const LoadValues& load) {
  const std::vector<bool> at_load = find_load_time_values(module);
  std::vector<ValueId*> operands;
  Values values;
  walk(module.body, [&](Op& op) {
    if (!is_fused_convolution(op)) return;
    for (size_t i = kWeights; i < std::min<size_t>(op.operands.size(), kWinogradWeights); ++i) {
      if (op.operands[i] == kNoValue || !at_load[op.operands[i]]) continue;
      operands.push_back(&op.operands[i]);
      values.push_back(op.operands[i]);
    }
  });
  const std::vector<Tensor> tensors = load(module, values);

  Block parameters;
  Emitter emitter(module, parameters);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::string name = fmt::format("\x01{}", i);  // as no weight of a user's is named
    Op parameter;
    parameter.name = "parameter";
    parameter.attrs.set("name", name);
    *operands[i] = emitter.add(std::move(parameter), {type_of(tensors[i])})[0];
    module.weights[name] = tensors[i];
  }
  module.body.ops.insert(module.body.ops.begin(), std::make_move_iterator(parameters.ops.begin()),
                         std::make_move_iterator(parameters.ops.end()));
  remove_dead_ops(module);
}

// Leaves out the values that no op defines and the weights that no op reads, which each size would copy.
Module compacted(Module old) {
  Module module;
  module.source = old.source;
  module.body = std::move(old.body);
  module.body.ops.shrink_to_fit();
  Values new_ids(old.values.size(), kNoValue);
  const auto renumber = [&](ValueId& id) {
    if (id == kNoValue) return;
    if (new_ids[id] == kNoValue) new_ids[id] = module.add_value(old.type(id), old.value(id).name);
    id = new_ids[id];
  };
  walk(module.body, [&](Op& op) {
    for (ValueId& id : op.operands) renumber(id);
    for (AttrOperand& operand : op.attr_operands) renumber(operand.value);
    for (ValueId& id : op.results) renumber(id);
    for (Block& region : op.regions)
      std::for_each(region.arguments.begin(), region.arguments.end(), renumber);
    if (takes_weight(op)) module.weights.insert(old.weights.extract(op.attrs.string("name")));
  });
  return module;
}

// The passes relied on the open types, and on images being neither empty nor sequences. The fused kernels
// need their sizes before the run.
bool keeps_assumptions(const Module& any_size, const Module& sized) {
  for (ValueId id = 0; id < static_cast<ValueId>(any_size.values.size()); ++id) {
    const Type& type = sized.type(id);
    if (!compatible(any_size.type(id), type)) return false;
    if (type.rank() == 4 && (!type.lod.empty() || type.size() == 0)) return false;
  }
  bool all_plain = true;
  walk(sized.body, [&](const Op& op) { all_plain &= !is_fused_convolution(op) || is_plain(sized, op); });
  return all_plain;
}

}  // namespace

std::optional<Module> fuse_for_any_size(const Module& canonical, PassContext context,
                                        const LoadValues& load) {
  if (!context.target.fuses_any_size || context.half_type() || !convolves_images_of_any_size(canonical))
    return std::nullopt;
  context.sizes = Sizes::Open;
  Module module = canonical;
  open_image_sizes(module);
  try {
    run_passes(Stage::Specialize, Stage::Specialize, module, context, Verify::Never);
    if (has_folded_a_guess(canonical, module)) return std::nullopt;
    expand_for_any_size(module);
    run_passes(Stage::Optimize, Stage::Optimize, module, context, Verify::Never);
    make_packed_weights_parameters(module, load);
  } catch (const Error&) {
    return std::nullopt;  // it may lie in a branch that no size takes; if not, compiling for a size reports
                          // it
  }
  return compacted(std::move(module));
}

std::optional<Module> fit_to_inputs(const Module& any_size, const PassContext& context) {
  for (const auto& input : context.inputs) {
    if (!input.second.lod.empty()) return std::nullopt;
  }
  Module module = any_size;
  try {
    specialize(module, context);
  } catch (const Error&) {
    return std::nullopt;
  }
  if (!keeps_assumptions(any_size, module)) return std::nullopt;
  return module;
}

}  // namespace pirogue
