#include "passes/fuse/fusion_groups.h"

#include <algorithm>
#include <numeric>

#include "ir/ops/declare.h"
#include "ir/ops/fused.h"
#include "passes/fuse/support.h"

namespace pirogue {
namespace {

using Role = FusionGroup::Role;

// A fused convolution states its channels, its window and its paddings.
bool has_known_geometry(const Module& module, const Op& conv) {
  const Type& x = module.type(conv.operands[0]);
  return module.type(conv.operands[1]).is_static() &&
         (x.is_static() || (x.shape.back() != kDynamic && conv.attrs.string("padding_algorithm") != "SAME"));
}

bool starts_group(const Module& module, const Target& target, Sizes sizes, const std::vector<bool>& load_time,
                  const Op& op) {
  if (op.def->fuses_as == FusesAs::Convolution) {
    return op.attrs.string("data_format") == "NHWC" && is_fusable(module, op, target, sizes) &&
           has_known_geometry(module, op);
  }
  if (sizes == Sizes::Open || op.name != "matmul" || !is_fusable(module, op, target, sizes) ||
      op.attrs.flag("transpose_x"))
    return false;
  const Type& x = module.type(op.operands[0]);
  // One column would fill a sixteenth of a panel. The kernel of matmul runs along the depth instead.
  constexpr int64_t kLeastDepth = 32;
  if (target.packs_weights() && x.rank() == 2 && x.shape[1] >= kLeastDepth &&
      module.type(op.results[0]).size() == x.shape[0])
    return false;
  // One row does not repay packing in every run.
  return x.rank() == 2 && module.type(op.operands[1]).rank() == 2 &&
         (!target.packs_weights() || x.shape[0] > 1 || load_time[op.operands[1]]);
}

// A network's first filters find edges: over a flat region their terms cancel, and the batch norm after them
// magnifies what is left. Rounding those weights again can triple a text detector's error. A 16-bit
// filter is rounded just once either way.
bool reads_pixels(const Module& module, const Op& product) {
  constexpr int64_t kMostColours = 4;
  const Type& x = module.type(product.operands[0]);
  return product.name == "conv2d" && x.dtype == DType::F32 && x.shape.back() <= kMostColours;
}

// Open sizes are taken to be equal. The fused op checks its residual again when they are known.
bool is_as_large(const Type& a, const Type& b) {
  return a.is_static() && b.is_static() ? a.size() == b.size() : a.shape == b.shape;
}

// Decides, op by op, what a group can take in.
class GroupGrower {
 public:
  GroupGrower(const Module& module, const Target& target, Sizes sizes, const std::vector<bool>& load_time,
              const Op& product)
      : module_(module),
        target_(target),
        sizes_(sizes),
        load_time_(load_time),
        folds_(load_time[product.operands[1]] && !reads_pixels(module, product)),
        takes_slopes_(target.fuses_prelu && product.def->fuses_as == FusesAs::Convolution),
        period_(module.type(product.results[0]).shape.back()) {}

  // The part that `op` can play as the reader of `value`, the group's end so far.
  std::optional<FusionGroup::Member> member_for(const Op& op, ValueId value) {
    if (!is_fusable(module_, op, target_, sizes_)) return std::nullopt;
    const int other = op.operands[0] == value ? 1 : 0;
    const std::optional<Role> role = role_of(op, value, other);
    if (!role) return std::nullopt;
    if (*role == Role::Residual) has_residual_ = true;
    // The kernels scale before the activation or after it, not both.
    if (*role == Role::AppliedToSums && scaled_first_) return std::nullopt;
    if (*role == Role::AppliedToSums) has_applied_ = true;
    if (*role == Role::Activation) {
      scaled_first_ = past_folding_ || op.name == "prelu";
      activated_ = true;
    }
    if (*role == Role::Activation || *role == Role::AppliedToSums) past_folding_ = true;
    return FusionGroup::Member{op, *role, other};
  }

 private:
  std::optional<Role> role_of(const Op& op, ValueId value, int other) {
    const Type& own = module_.type(value);
    if (own.is_static() && op.def->has(kView)) return Role::Move;
    if (own.is_static() && op.def->leading_dims_moved != nullptr) return moved_by(op);
    if (as_activation(*op.def, op.attrs)) return activated_ ? std::nullopt : std::optional(Role::Activation);
    if (op.name == "prelu")
      return other == 1 && has_room_for_slopes(op) ? std::optional(Role::Activation) : std::nullopt;
    const FusesAs arithmetic = op.def->fuses_as;
    if (arithmetic == FusesAs::Scale) return multiplied(true);
    const bool adds = arithmetic == FusesAs::Sum || (arithmetic == FusesAs::Difference && other == 1);
    if (!adds && arithmetic != FusesAs::Product) return std::nullopt;

    const ValueId term = op.operands[other];
    if (!is_as_large(module_.type(op.results[0]), own)) return std::nullopt;
    const bool by_column = varies_by_column(module_.type(term), own);
    if (arithmetic == FusesAs::Sum && is_as_large(module_.type(term), own) &&
        !(by_column && load_time_[term]) && !has_residual_ && !past_folding_ && !reordered_) {
      return Role::Residual;
    }
    // A gate is left for `join_products`, or for an elementwise chain.
    const bool is_gate =
        target_.joined_rows > 0 && !adds && !load_time_[term] && is_as_large(module_.type(term), own);
    if (!by_column || is_gate) return std::nullopt;
    // What a run gives may be infinite, so it cannot be merged with an earlier factor or shift.
    if (!adds && !load_time_[term] && has_applied_) return std::nullopt;
    if (!adds) return multiplied(load_time_[term]);
    return past_folding_ ? Role::AppliedToSums : Role::FoldedIntoWeights;
  }

  // They take the place of the epilogue's scale.
  bool has_room_for_slopes(const Op& prelu) const {
    const Type& slopes = module_.type(prelu.operands[1]);
    const bool by_channel =
        prelu.attrs.string("mode") == "channel" && prelu.attrs.string("data_format") == "NHWC";
    return takes_slopes_ && !past_folding_ && slopes.is_static() && (by_channel || slopes.size() == 1) &&
           period_ % slopes.size() == 0;
  }

  // Scaling the weights is free only at load, and would miss a residual that is already added.
  Role multiplied(bool known_at_load) const {
    const bool folded = known_at_load && folds_ && !has_residual_ && !past_folding_;
    return folded ? Role::FoldedIntoWeights : Role::AppliedToSums;
  }

  // Whether `term`, broadcast against `own`, repeats with a period that divides the group's.
  bool varies_by_column(const Type& term, const Type& own) const {
    const auto first =
        std::find_if(term.shape.begin(), term.shape.end(), [](int64_t size) { return size != 1; });
    const auto dims = term.shape.end() - first;
    return term.is_static() && dims <= own.rank() &&
           std::equal(first, term.shape.end(), own.shape.end() - dims) && period_ % term.size() == 0;
  }

  // The last dims, which the op leaves alone, keep their columns.
  Role moved_by(const Op& op) {
    const Type& x = module_.type(op.operands[0]);
    const int moved = op.def->leading_dims_moved(signature_of(module_, op));
    period_ = std::gcd(period_, element_count(std::span(x.shape).subspan(moved)));
    reordered_ = true;
    return Role::Move;
  }

  const Module& module_;
  const Target& target_;
  Sizes sizes_;
  const std::vector<bool>& load_time_;
  bool folds_;
  bool takes_slopes_;
  // An element's index in the group's end, and its column in the product, are equal modulo this.
  int64_t period_;
  bool reordered_ = false;
  bool has_residual_ = false;
  bool past_folding_ = false;
  bool has_applied_ = false;
  bool activated_ = false;
  bool scaled_first_ = false;
};

class GroupFinder {
 public:
  GroupFinder(const Module& module, const Target& target, Sizes sizes, const std::vector<bool>& huge)
      : module_(module),
        target_(target),
        sizes_(sizes),
        huge_(huge),
        uses_(count_uses(module)),
        load_time_(find_load_time_values(module)) {}

  void search(const Block& block, std::vector<FusionGroup>& groups) const {
    // Holds the ops that no group has taken yet, by the values that they alone read.
    std::vector<const Op*> readers(uses_.size());
    for (const Op& op : block.ops) {
      for (const Block& region : op.regions) search(region, groups);
      for (const ValueId id : op.operands) {
        if (id != kNoValue && uses_[id] == 1) readers[id] = &op;
      }
    }
    // Backwards, so that of two products that are added, the later one takes the earlier as its residual.
    for (auto op = block.ops.rbegin(); op != block.ops.rend(); ++op) {
      if (!starts_group(module_, target_, sizes_, load_time_, *op)) continue;
      if (!target_.fuses_at_load && load_time_[op->results[0]]) continue;
      groups.push_back(group_from(*op, readers));
      for (const FusionGroup::Member& member : groups.back().members) {
        for (const ValueId id : member.op.operands) {
          if (id != kNoValue) readers[id] = nullptr;
        }
      }
    }
  }

 private:
  bool is_gate_of_many_rows(const FusionGroup& group, const std::vector<const Op*>& readers) const {
    const Op& product = group.members[0].op;
    const Op* reader = readers[group.members.back().op.results[0]];
    return target_.fuses_chains && target_.joined_rows > 0 &&
           product.def->fuses_as == FusesAs::MatrixProduct &&
           module_.type(product.results[0]).shape[0] > target_.joined_rows &&
           group.members.back().role == Role::Activation && reader != nullptr &&
           reader->def->fuses_as == FusesAs::Product &&
           module_.type(reader->results[0]) == module_.type(group.members.back().op.results[0]);
  }

  FusionGroup group_from(const Op& product, const std::vector<const Op*>& readers) const {
    FusionGroup group{{{product, Role::Product}}, load_time_[product.operands[1]]};
    GroupGrower grower(module_, target_, sizes_, load_time_, product);
    for (ValueId end = product.results[0]; readers[end] != nullptr;
         end = group.members.back().op.results[0]) {
      const Op& reader = *readers[end];
      // A product of weights is made at load, and must not be drawn into the run.
      if (load_time_[end] && !reader.results.empty() && !load_time_[reader.results[0]]) break;
      if (!reader.results.empty() && huge_[reader.results[0]]) break;
      std::optional<FusionGroup::Member> member = grower.member_for(reader, end);
      if (!member) break;
      group.members.push_back(std::move(*member));
    }
    // The gate is an elementwise kernel anyway, which does the activation for nothing.
    if (is_gate_of_many_rows(group, readers)) group.members.pop_back();
    while (group.members.back().role == Role::Move) group.members.pop_back();
    return group;
  }

  const Module& module_;
  const Target& target_;
  Sizes sizes_;
  const std::vector<bool>& huge_;
  std::vector<int> uses_;
  std::vector<bool> load_time_;
};

}  // namespace

std::vector<FusionGroup> find_fusion_groups(const Module& module, const Target& target, Sizes sizes,
                                            const std::vector<bool>& huge) {
  std::vector<FusionGroup> groups;
  GroupFinder(module, target, sizes, huge).search(module.body, groups);
  return groups;
}

}  // namespace pirogue
