// Runs each stretch of convolutions, and the ops between them, with the channels last.
//
// Every op that moves to NHWC is followed by a transpose back, which stands for its old result. An op that
// can follow reads the NHWC twin instead, so only the transposes at the borders of a stretch stay alive.

#include <algorithm>
#include <map>

#include "ir/ops/channels_last.h"
#include "ir/ops/support.h"
#include "passes/fuse/images.h"
#include "passes/fuse/support.h"
#include "passes/pass.h"

namespace pirogue {
namespace {

// An open size counts as a small one, which is still more than the 1 of a dim that is broadcast.
int64_t likely_size(const Type& type) {
  constexpr int64_t kOpenSize = 8;
  Shape shape = type.shape;
  std::replace(shape.begin(), shape.end(), kDynamic, kOpenSize);
  return element_count(shape);
}

class LayoutChooser {
 public:
  LayoutChooser(Module& module, const Target& target, Sizes sizes)
      : module_(module), target_(target), sizes_(sizes), block_numbers_(module.values.size()) {
    number_blocks(module.body);
  }

  std::optional<Values> rewrite(const Op& op, Emitter& emitter) {
    if (op.def != nullptr && op.def->has(kCommunication))
      return op.def->has(kRoutesRows) ? std::nullopt : moved_exchange(op, emitter);
    if (!is_plain(module_, op, sizes_) || op.results.size() != 1 || op.operands.empty()) return std::nullopt;
    for (const ValueId id : op.operands) {
      if (id != kNoValue && !module_.type(id).lod.empty()) return std::nullopt;
    }
    const auto first_new = static_cast<ValueId>(module_.values.size());
    const std::optional<ValueId> result = moved(op, emitter);
    if (result && twins_.contains(*result) && twins_.at(*result) >= first_new)
      module_.rename(twins_.at(*result), module_.value(op.results[0]).name + std::string(kChannelsLast));
    return result ? std::optional(Values{*result}) : std::nullopt;
  }

 private:
  std::optional<ValueId> moved(const Op& op, Emitter& emitter) {
    if (op.name == "transpose") return merged_transpose(op, emitter);
    if (!should_move(op)) return std::nullopt;
    Op twin = op;
    if (op.def->to_channels_last != nullptr &&
        !op.def->to_channels_last(signature_of(module_, op), twin.attrs))
      return std::nullopt;
    Values operands = op.operands;
    const bool gives_image = op.def->channels_last != ChannelsLast::OperandsOnly;
    const size_t images =
        op.def->channels_last == ChannelsLast::WithAll || !gives_image ? operands.size() : 1;
    for (size_t i = 0; i < images; ++i) {
      if (operands[i] != kNoValue) operands[i] = channels_last(op, operands[i], emitter);
    }
    const ValueId result = emit_like(emitter, std::move(twin), operands);
    return gives_image && module_.type(result).rank() == 4 ? back(result, emitter) : result;
  }

  bool should_move(const Op& op) const {
    switch (op.def->channels_last) {
      case ChannelsLast::Preferred:
      case ChannelsLast::OperandsOnly:
        return is_fusable(module_, op, target_, sizes_);
      case ChannelsLast::WithFirst:
        return twins_.contains(op.operands[0]);
      case ChannelsLast::WithAll:
        return is_mostly_moved(op);
      default:
        return false;
    }
  }

  // Whether at least half of the result's size is already there with the channels last.
  bool is_mostly_moved(const Op& op) const {
    const Type& result = module_.type(op.results[0]);
    int64_t ready = 0;
    for (const ValueId id : op.operands) ready += twins_.contains(id) ? likely_size(module_.type(id)) : 0;
    return result.rank() == 4 && 2 * ready >= likely_size(result);
  }

  // The choice rests on the attributes alone, which are the same on every rank.
  std::optional<Values> moved_exchange(Op op, Emitter& emitter) {
    if (!op.attrs.flag("image") || op.attrs.ints("shape").size() != 4) return std::nullopt;
    if (!is_fusable(op.attrs.dtype("dtype"), target_)) return std::nullopt;
    for (ValueId& operand : op.operands) {
      if (operand != kNoValue) operand = channels_last(op, operand, emitter);
    }
    move_shardings({op.def, op.attrs}, op.attrs);
    op.attrs.set("image", false);
    std::vector<Type> types;
    for (const ValueId id : op.results)
      types.push_back({module_.type(id).dtype, with_channels_last(module_.type(id).shape)});
    Values results = emitter.add(std::move(op), types);
    for (ValueId& result : results) result = back(result, emitter);
    return results;
  }

  std::optional<ValueId> merged_transpose(const Op& op, Emitter& emitter) {
    const ValueId x = op.operands[0];
    if (twins_.contains(x))
      return permuted(emitter, twins_.at(x), axes_in_channels_last(op.attrs.ints("perm")));
    if (op.attrs.ints("perm") == kToChannelsFirst) twins_[op.results[0]] = x;
    return std::nullopt;
  }

  // `value` as NHWC, for `reader`. A transpose made here serves only its own block: it may be a region.
  ValueId channels_last(const Op& reader, ValueId value, Emitter& emitter) {
    if (twins_.contains(value)) return twins_.at(value);
    if (reader.def->has(kCommunication))
      return permuted(emitter, value, kToChannelsLast);  // it may have no result
    const auto [entry, is_new] = converted_.try_emplace({block_numbers_.at(reader.results[0]), value});
    if (is_new) {
      Shape shape = module_.type(value).shape;
      shape.insert(shape.begin(), 4 - shape.size(), 1);
      entry->second = permuted(emitter, reshape_to(emitter, value, shape), kToChannelsLast);
    }
    return entry->second;
  }

  ValueId back(ValueId twin, Emitter& emitter) {
    const ValueId value = permuted(emitter, twin, kToChannelsFirst);
    twins_[value] = twin;
    return value;
  }

  void number_blocks(const Block& block) {
    const int number = block_count_++;
    for (const Op& op : block.ops) {
      for (const ValueId result : op.results) block_numbers_[result] = number;
      for (const Block& region : op.regions) number_blocks(region);
    }
  }

  Module& module_;
  const Target& target_;
  Sizes sizes_;
  std::unordered_map<ValueId, ValueId> twins_;
  std::map<std::pair<int, ValueId>, ValueId> converted_;
  std::vector<int> block_numbers_;  // by value
  int block_count_ = 0;
};

}  // namespace

void choose_layout(Module& module, const PassContext& context) {
  if (!context.target.channels_last) return;
  LayoutChooser chooser(module, context.target, context.sizes);
  rewrite_ops(module, [&](Op& op, Emitter& emitter) { return chooser.rewrite(op, emitter); });
  remove_dead_ops(module);
}

}  // namespace pirogue
