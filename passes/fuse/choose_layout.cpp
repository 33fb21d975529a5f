// Runs each stretch of convolutions, and the ops between them, with the channels last.
//
// Every op that moves to NHWC is followed by a transpose back, which stands for its old result. An op that
// can follow reads the NHWC twin instead, so only the transposes at the borders of a stretch stay alive.

#include <algorithm>
#include <map>

#include "ir/layout.h"
#include "ir/ops/support.h"
#include "passes/fuse/facts.h"
#include "passes/fuse/images.h"
#include "passes/fuse/stages.h"
#include "passes/pass.h"

namespace pirogue {
namespace {

const Ints kToLast = {0, 2, 3, 1};
// Also, for each NCHW dim, its place in NHWC.
const Ints kToFirst = {0, 3, 1, 2};

Ints moved_axes(const Ints& axes) {
  Ints moved;
  for (const int64_t axis : axes) moved.push_back(kToFirst[wrap_axis(axis, 4)]);
  return moved;
}

// Rewrites the attribute `axis`, which is one dim or a list, and returns the NCHW dims that it named.
Ints move_axis_attribute(Op& op) {
  const Ints* list = op.attrs.at("axis").get_if<Ints>();
  Ints axes = list != nullptr ? *list : Ints{op.attrs.integer("axis")};
  op.attrs.set("axis", list != nullptr ? Attribute(moved_axes(axes)) : Attribute(moved_axes(axes)[0]));
  for (int64_t& axis : axes) axis = wrap_axis(axis, 4);
  return axes;
}

template <class Item>
std::vector<Item> channels_moved_last(const std::vector<Item>& by_dim) {
  std::vector<Item> moved;
  for (const int64_t dim : kToLast) moved.push_back(by_dim[dim]);
  return moved;
}

// Makes the attributes of an exchange, or of `local_part`, describe the NHWC tensor.
void move_exchange_attributes(Op& op) {
  Layout to = Layout::decode(op.attrs.sharding("to"), op.attrs.ints("windows"), op.attrs.ints("shape"));
  to.windows.resize(4);
  to.windows = channels_moved_last(to.windows);
  op.attrs.set("windows", to.encoded_windows());
  op.attrs.set("shape", channels_moved_last(op.attrs.ints("shape")));
  for (const char* name : {"from", "to"}) {
    Sharding sharding = op.attrs.sharding(name);
    sharding.dims = channels_moved_last(sharding.dims);
    op.attrs.set(name, std::move(sharding));
  }
}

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
    if (op.def != nullptr && op.def->has(kCommunication)) return moved_exchange(op, emitter);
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
    if (is_channels_first_convolution(op)) {
      if (is_fusable(module_, op, target_, sizes_)) return with_data_format(op, emitter);
      return std::nullopt;
    }
    if (op.name == "transpose") return merged_transpose(op, emitter);
    if (op.def->has(kElementwise) || op.name == "concat") return with_all_operands(op, emitter);
    if (!twins_.contains(op.operands[0])) return std::nullopt;
    if (is_one_of(op, {"pool2d", "batch_norm"}) || op.name.ends_with("_interp") ||
        (op.name == "prelu" && op.attrs.string("mode") != "element")) {
      if (op.attrs.string("data_format") == "NCHW") return with_data_format(op, emitter);
      return std::nullopt;
    }
    return with_axes(op, emitter);
  }

  // The choice rests on the attributes alone, which are the same on every rank.
  std::optional<Values> moved_exchange(Op op, Emitter& emitter) {
    if (!op.attrs.flag("image") || op.attrs.ints("shape").size() != 4) return std::nullopt;
    if (!is_fusable(op.attrs.dtype("dtype"), target_)) return std::nullopt;
    for (ValueId& operand : op.operands) {
      if (operand != kNoValue) operand = channels_last(op, operand, emitter);
    }
    move_exchange_attributes(op);
    op.attrs.set("image", false);
    std::vector<Type> types;
    for (const ValueId id : op.results)
      types.push_back({module_.type(id).dtype, channels_moved_last(module_.type(id).shape)});
    Values results = emitter.add(std::move(op), types);
    for (ValueId& result : results) result = back(result, emitter);
    return results;
  }

  ValueId with_data_format(Op op, Emitter& emitter) {
    op.attrs.set("data_format", "NHWC");
    Values operands = op.operands;
    operands[0] = channels_last(op, operands[0], emitter);
    return back(emit_like(emitter, op, operands), emitter);
  }

  // Follows only when at least half of the result's size is already there with the channels last.
  std::optional<ValueId> with_all_operands(const Op& original, Emitter& emitter) {
    const Type& result = module_.type(original.results[0]);
    int64_t ready = 0;
    for (const ValueId id : original.operands)
      ready += twins_.contains(id) ? likely_size(module_.type(id)) : 0;
    if (result.rank() != 4 || 2 * ready < likely_size(result)) return std::nullopt;
    Op op = original;
    if (op.name == "concat") move_axis_attribute(op);
    Values operands;
    for (const ValueId id : op.operands)
      operands.push_back(id == kNoValue ? id : channels_last(op, id, emitter));
    return back(emit_like(emitter, op, operands), emitter);
  }

  // The ops of one operand whose attributes name dims.
  std::optional<ValueId> with_axes(Op op, Emitter& emitter) {
    const Values twin = {twins_.at(op.operands[0])};
    const bool keeps_rank = module_.type(op.results[0]).rank() == 4;
    if (is_one_of(op, {"slice", "strided_slice"}) && keeps_rank) {
      op.attrs.set("axes", moved_axes(op.attrs.ints("axes")));
    } else if (op.name == "local_part") {
      move_exchange_attributes(op);
    } else if (op.name == "pad") {
      Ints paddings;
      for (const int64_t dim : kToLast) {
        for (const int side : {0, 1}) paddings.push_back(op.attrs.ints("paddings")[2 * dim + side]);
      }
      op.attrs.set("paddings", paddings);
    } else if (is_one_of(op, {"softmax", "log_softmax", "sum", "mean", "max", "min", "argmax", "argmin"})) {
      if (op.attrs.has("flatten") && op.attrs.flag("flatten")) return std::nullopt;
      const Ints axes = move_axis_attribute(op);
      const auto takes = [&](int64_t dim) { return std::find(axes.begin(), axes.end(), dim) != axes.end(); };
      // Without the channels, or without the height and the width, the two layouts are the same.
      if (!keeps_rank && (takes(1) || (takes(2) && takes(3)))) return emit_like(emitter, op, twin);
      if (!keeps_rank) return std::nullopt;
    } else if (op.name != "assign") {
      return std::nullopt;
    }
    return back(emit_like(emitter, op, twin), emitter);
  }

  std::optional<ValueId> merged_transpose(const Op& op, Emitter& emitter) {
    const ValueId x = op.operands[0];
    if (twins_.contains(x)) return permuted(emitter, twins_.at(x), moved_axes(op.attrs.ints("perm")));
    if (op.attrs.ints("perm") == kToFirst) twins_[op.results[0]] = x;
    return std::nullopt;
  }

  // `value` as NHWC, for `reader`. A transpose made here serves only its own block: it may be a region.
  ValueId channels_last(const Op& reader, ValueId value, Emitter& emitter) {
    if (twins_.contains(value)) return twins_.at(value);
    if (reader.def->has(kCommunication)) return permuted(emitter, value, kToLast);  // it may have no result
    const auto [entry, is_new] = converted_.try_emplace({block_numbers_.at(reader.results[0]), value});
    if (is_new) {
      Shape shape = module_.type(value).shape;
      shape.insert(shape.begin(), 4 - shape.size(), 1);
      entry->second = permuted(emitter, reshape_to(emitter, value, shape), kToLast);
    }
    return entry->second;
  }

  ValueId back(ValueId twin, Emitter& emitter) {
    const ValueId value = permuted(emitter, twin, kToFirst);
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
  choose_layout(module, context.target, Sizes::Known);
}

void choose_layout(Module& module, const Target& target, Sizes sizes) {
  if (!target.channels_last) return;
  LayoutChooser chooser(module, target, sizes);
  rewrite_ops(module, [&](Op& op, Emitter& emitter) { return chooser.rewrite(op, emitter); });
  remove_dead_ops(module);
}

}  // namespace pirogue
