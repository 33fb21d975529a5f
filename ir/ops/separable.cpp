#include "ir/ops/separable.h"

#include <algorithm>

#include "ir/ops/support.h"

namespace pirogue {
namespace {

constexpr const char* kStagePrefixes[kSeparableStages] = {"before_", "depthwise_", "after_"};

const OpDef& stage_def(int stage) { return *find_op(stage == 1 ? "fused_depthwise_conv2d" : "fused_conv2d"); }

Types infer_separable(const Signature& op) { return separable_stages(op).back().op.results; }

double separable_flops(const Signature& op, const LocalShapes& /*local*/) {
  double flops = 0;
  for (const SeparableStage& stage : separable_stages(op))
    flops += stage.op.def->flops(stage.op, {{stage.op.operand(kInput).shape}, {stage.op.result().shape}});
  return flops;
}

}  // namespace

std::vector<SeparableStage> separable_stages(const Signature& op) {
  if (!op.has(kStageOperands + kWeights)) fail("it needs a depthwise stage");
  std::vector<SeparableStage> stages;
  for (int stage = 0; stage < kSeparableStages; ++stage) {
    const int first = stage * kStageOperands;
    if (!op.has(first + kWeights)) continue;
    if (!stages.empty() && stages.back().op.has(kResidual)) fail("only its last stage may have a residual");
    Signature own{.def = &stage_def(stage),
                  .operands = {stages.empty() ? op.operand(kInput) : stages.back().op.result()}};
    for (int i = kWeights; i <= kShift; ++i)
      own.operands.push_back(op.has(first + i) ? op.operands[first + i] : std::nullopt);
    for (const AttrDef& attr : own.def->attrs)
      own.attrs.set(attr.name, op.attrs.at(kStagePrefixes[stage] + attr.name));
    own.results = infer_results(own);
    if (stage != 1 && !is_pointwise(fused_conv_geometry(own))) fail("its outer stages must be pointwise");
    stages.push_back({std::move(own), first});
  }
  return stages;
}

Op separable_op(const Op* before, const Op& depthwise, const Op* after) {
  Op op;
  op.name = "fused_separable_conv2d";
  op.location = depthwise.location;
  op.operands = {(before != nullptr ? *before : depthwise).operands[kInput]};
  int stage = 0;
  for (const Op* own : {before, &depthwise, after}) {
    if (own != nullptr) {
      op.operands.insert(op.operands.end(), own->operands.begin() + 1, own->operands.end());
      for (const auto& [name, value] : own->attrs) op.attrs.set(kStagePrefixes[stage] + name, value);
    }
    op.operands.resize(1 + ++stage * kStageOperands, kNoValue);
  }
  return op;
}

// It follows the fused ops, whose attributes it repeats.
void declare_separable_ops(OpDefs& ops) {
  OpDef def{.name = "fused_separable_conv2d",
            .summary =
                "A pointwise `fused_conv2d`, a `fused_depthwise_conv2d` and another pointwise one, each on "
                "the result of the last. A stage with no weights is left out.",
            .operands = {"x"},
            .traits = kInternal | kSumsProducts,
            .infer = infer_separable,
            .flops = separable_flops};
  for (int stage = 0; stage < kSeparableStages; ++stage) {
    const OpDef& own =
        *std::ranges::find(ops, stage == 1 ? "fused_depthwise_conv2d" : "fused_conv2d", &OpDef::name);
    for (const char* name : {"weights?", "bias?", "residual?", "scale?", "shift?"})
      def.operands.push_back(kStagePrefixes[stage] + std::string(name));
    for (const AttrDef& attr : own.attrs)
      def.attrs.push_back({kStagePrefixes[stage] + attr.name, attr.kind, attr.fallback.value_or(0)});
  }
  ops.push_back(std::move(def));
}

}  // namespace pirogue
