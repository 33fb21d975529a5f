#include "passes/fuse/join_convolutions.h"

#include "ir/ops/separable.h"
#include "passes/fuse/support.h"

namespace pirogue {
namespace {

class ConvolutionJoiner {
 public:
  ConvolutionJoiner(Module& module, const Target& target)
      : module_(module), target_(target), uses_(count_uses(module)) {}

  void join(Block& block) {
    std::unordered_map<ValueId, Op*> makers, readers;
    for (Op& op : block.ops) {
      for (Block& region : op.regions) join(region);
      if (op.name != "fused_conv2d" || !can_be_stage(op)) continue;
      makers[op.results[0]] = readers[op.operands[kInput]] = &op;
    }
    for (Op& op : block.ops) {
      if (op.name != "fused_depthwise_conv2d" || !module_.type(op.results[0]).is_static()) continue;
      Op* before = neighbour(makers, op.operands[kInput]);
      Op* after = has_residual(op) ? nullptr : neighbour(readers, op.results[0]);
      if (before != nullptr && has_residual(*before)) before = nullptr;
      if (before == nullptr && after == nullptr) continue;
      // It takes the place of its last stage, and the others are then dead.
      Op joined = separable_op(before, op, after);
      Op& last = after != nullptr ? *after : op;
      Emitter(module_, block).check(joined);
      joined.results = last.results;
      last = std::move(joined);
    }
  }

 private:
  static bool has_residual(const Op& op) {
    return op.operands.size() > kResidual && op.operands[kResidual] != kNoValue;
  }

  // Its weights are read again for every few rows, so they must stay in cache too.
  bool can_be_stage(const Op& op) const {
    return module_.type(op.results[0]).is_static() &&
           module_.type(op.operands[kWeights]).byte_size() <= target_.joined_image_bytes &&
           is_pointwise(fused_conv_geometry(signature_of(module_, op)));
  }

  Op* neighbour(const std::unordered_map<ValueId, Op*>& ops, ValueId image) const {
    const auto found = ops.find(image);
    const bool pays = uses_[image] == 1 && module_.type(image).byte_size() > target_.joined_image_bytes;
    return pays && found != ops.end() && found->second->name == "fused_conv2d" ? found->second : nullptr;
  }

  Module& module_;
  const Target& target_;
  std::vector<int> uses_;
};

}  // namespace

void join_convolutions(Module& module, const Target& target) {
  ConvolutionJoiner(module, target).join(module.body);
  remove_dead_ops(module);
}

}  // namespace pirogue
