#include "ir/host_tensor.h"
#include "ir/ops/decoder.h"
#include "ir/ops/support.h"
#include "passes/fuse/dataflow.h"
#include "passes/fuse/decoder.h"
#include "passes/fuse/support.h"

namespace pirogue {
namespace {

// A 16-bit program does both in f32, between casts, so the patterns look through those.
class LayerPatterns {
 public:
  struct Match {
    const char* name;
    ValueId x;
    Values terms;  // which the fused op takes in f32
    Attrs attrs;
  };

  LayerPatterns(const Dataflow& flow, const Emitter& constants) : flow_(flow), constants_(constants) {}

  std::optional<Match> match(ValueId result) const {
    const Type& type = flow_.type(result);
    if (accumulator_of(type.dtype) != DType::F32 || type.rank() == 0 || !type.lod.empty())
      return std::nullopt;
    std::optional<Match> found = as_rms_norm(result);
    if (!found) found = as_rotation(result);
    if (!found) return std::nullopt;
    if (flow_.type(before_widening(found->x)) == type) found->x = before_widening(found->x);
    return flow_.type(found->x) == type ? found : std::nullopt;
  }

 private:
  // The operand of the cast that makes `value`, if both are f32 or narrower floats and `wide` says which is
  // f32. A cast that changes nothing has become an `assign`.
  ValueId before_cast(ValueId value, bool wide) const {
    const Op* cast = flow_.maker(value, "cast");
    if (cast == nullptr) cast = flow_.maker(value, "assign");
    if (cast == nullptr) return value;
    const DType from = flow_.type(cast->operands[0]).dtype, to = flow_.type(value).dtype;
    return (wide ? to : from) == DType::F32 && accumulator_of(wide ? from : to) == DType::F32
               ? cast->operands[0]
               : value;
  }
  ValueId before_widening(ValueId value) const { return before_cast(value, true); }
  ValueId before_rounding(ValueId value) const { return before_cast(value, false); }

  // The operands of the binary op that makes `value`, in both orders.
  std::vector<std::pair<ValueId, ValueId>> both_ways(ValueId value, std::string_view name) const {
    const Op* op = flow_.maker(value, name);
    if (op == nullptr) return {};
    return {{op->operands[0], op->operands[1]}, {op->operands[1], op->operands[0]}};
  }

  bool is_square_of(ValueId value, ValueId x) const {
    if (const Op* square = flow_.maker(value, "square")) return square->operands[0] == x;
    if (const Op* power = flow_.maker(value, "pow"))
      return power->operands[0] == x && power->attrs.number("y") == 2;
    const Op* product = flow_.maker(value, "multiply");
    return product != nullptr && product->operands == Values{x, x};
  }

  bool is_mean_square_of(ValueId value, ValueId x) const {
    const Op* mean = flow_.maker(value, "mean");
    Shape kept = flow_.type(x).shape;
    if (kept.empty()) return false;
    kept.back() = 1;
    return mean != nullptr && flow_.type(value).shape == kept && is_square_of(mean->operands[0], x);
  }

  // The epsilon, if `value` is the mean of x's squares plus one.
  std::optional<double> epsilon_in(ValueId value, ValueId x) const {
    const Op* scale = flow_.maker(value, "scale");
    if (scale != nullptr && scale->attrs.number("scale") == 1 && is_mean_square_of(scale->operands[0], x))
      return scale->attrs.number("bias");
    for (const auto& [mean, term] : both_ways(value, "add")) {
      const std::optional<Tensor> constant = constants_.constant_value(term);
      if (constant && constant->size() == 1 && is_mean_square_of(mean, x)) return to_doubles(*constant)[0];
    }
    return std::nullopt;
  }

  std::optional<Match> as_unscaled_norm(ValueId value) const {
    for (const auto& [x, factor] : both_ways(before_rounding(value), "multiply")) {
      const Op* root = flow_.maker(factor, "rsqrt");
      if (const std::optional<double> epsilon =
              root != nullptr ? epsilon_in(root->operands[0], x) : std::nullopt)
        return Match{"fused_rms_norm", x, {}, {{"epsilon", *epsilon}}};
    }
    return std::nullopt;
  }

  std::optional<Match> as_rms_norm(ValueId value) const {
    for (const auto& [unit, scale] : both_ways(before_rounding(value), "multiply")) {
      std::optional<Match> norm = flow_.uses(unit) == 1 ? as_unscaled_norm(unit) : std::nullopt;
      const Type& terms = flow_.type(scale);
      if (!norm || terms.rank() == 0 || terms.shape.back() != terms.size() ||
          terms.size() != flow_.type(unit).shape.back())
        continue;
      norm->terms = {scale};
      return norm;
    }
    return as_unscaled_norm(value);
  }

  // Whether `value` is the half of x's last dim that starts at `start`.
  bool is_half_of(ValueId value, ValueId x, int64_t start) const {
    const Op* slice = flow_.maker(value, "slice");
    Shape half = flow_.type(x).shape;
    const int64_t size = half.back();
    half.back() /= 2;
    if (slice == nullptr || before_widening(slice->operands[0]) != x || flow_.type(value).shape != half ||
        slice->attrs.ints("starts").size() != 1)
      return false;
    const int64_t given = slice->attrs.ints("starts")[0];
    return given == start || given == start - size;
  }

  // If `value` is x with the halves of its last dim swapped: whether the new first half is negated.
  std::optional<bool> as_swap_of(ValueId value, ValueId x) const {
    const Type& type = flow_.type(x);
    if (type.rank() == 0 || type.shape.back() % 2 != 0 || flow_.type(value).shape != type.shape)
      return std::nullopt;
    const int64_t half = type.shape.back() / 2;
    if (const Op* roll = flow_.maker(value, "roll")) {
      const Ints& axes = roll->attrs.ints("axis");
      const bool swaps =
          before_widening(roll->operands[0]) == x && axes.size() == 1 &&
          wrap_axis(axes[0], type.rank()) == type.rank() - 1 &&
          (roll->attrs.ints("shifts") == Ints{half} || roll->attrs.ints("shifts") == Ints{-half});
      return swaps ? std::optional(false) : std::nullopt;
    }
    const Op* concat = flow_.maker(value, "concat");
    if (concat == nullptr || concat->operands.size() != 2 || !is_half_of(concat->operands[1], x, 0))
      return std::nullopt;
    const Op* scale = flow_.maker(concat->operands[0], "scale");
    const bool negates =
        scale != nullptr && scale->attrs.number("scale") == -1 && scale->attrs.number("bias") == 0;
    const bool swaps = is_half_of(negates ? scale->operands[0] : concat->operands[0], x, half);
    return swaps ? std::optional(negates) : std::nullopt;
  }

  std::optional<Match> as_rotation(ValueId value) const {
    for (const auto& [straight, crossed] : both_ways(before_rounding(value), "add")) {
      for (const auto& [x, cosines] : both_ways(straight, "multiply")) {
        for (const auto& [swapped, sines] : both_ways(crossed, "multiply")) {
          const std::optional<bool> negates = as_swap_of(before_widening(swapped), before_widening(x));
          const Shape& table = flow_.type(cosines).shape;
          if (negates && table == flow_.type(sines).shape && rows_sharing_angles(flow_.type(x).shape, table))
            return Match{"fused_rotary",
                         x,
                         {before_rounding(cosines), before_rounding(sines)},
                         {{"negates", *negates}}};
        }
      }
    }
    return std::nullopt;
  }

  const Dataflow& flow_;
  const Emitter& constants_;
};

}  // namespace

// A pattern's inner ops may match a shorter one. They then have no reader, and are dropped.
void fuse_norms_and_rotations(Module& module) {
  const std::vector<bool> at_load = find_load_time_values(module);
  rewrite_blocks(module, [&](const std::vector<Op>& ops, const Dataflow& flow, BlockWriter& writer) {
    const LayerPatterns patterns(flow, writer);
    for (const Op& op : ops) {
      const bool may_match = op.results.size() == 1 && !at_load[op.results[0]];
      const std::optional<LayerPatterns::Match> match =
          may_match ? patterns.match(op.results[0]) : std::nullopt;
      if (!match) {
        writer.keep(op);
        continue;
      }
      writer.set_location(op.location);
      Values operands = {match->x};
      for (const ValueId term : match->terms) operands.push_back(writer.as_f32(term));
      writer.define(op.results, match->name, operands, match->attrs);
    }
  });
}

}  // namespace pirogue
