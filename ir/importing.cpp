#include "ir/importing.h"

#include <algorithm>

#include "ir/control_flow.h"
#include "ir/host_tensor.h"
#include "ir/op_def.h"
#include "ir/support/limits.h"

namespace pirogue {
namespace {

bool is_single(const Type& type) { return type.kind == ValueKind::Dense && type.size() == 1; }

// `value` in the shape of `other`, if both hold one element.
ValueId fit_single(Emitter& emitter, ValueId value, const Type& other) {
  const Type& type = emitter.type(value);
  if (type.rank() == other.rank() || !is_single(type) || !is_single(other)) return value;
  return emitter.emit("reshape", {value}, {{"shape", other.shape}});
}

Block close(const Emitter& outer, OpenRegion region) {
  Emitter(outer, region.block).emit("yield", std::move(region.yields));
  return std::move(region.block);
}

bool reads(const OpenRegion& region, ValueId value) {
  bool found = false;
  walk(region.block, [&](const Op& op) {
    const Values inputs = op.inputs();
    found |= std::find(inputs.begin(), inputs.end(), value) != inputs.end();
  });
  return found || std::find(region.yields.begin(), region.yields.end(), value) != region.yields.end();
}

void replace_reads(OpenRegion& region, ValueId old, ValueId heir) {
  walk(region.block, [&](Op& op) {
    std::replace(op.operands.begin(), op.operands.end(), old, heir);
    for (AttrOperand& operand : op.attr_operands) {
      if (operand.value == old) operand.value = heir;
    }
  });
  std::replace(region.yields.begin(), region.yields.end(), old, heir);
}

// Adds `op`, and puts its results at the places `kept` of `results`.
Values add_at(Emitter& emitter, Op op, const std::vector<size_t>& kept, Values results) {
  if (kept.empty() && !has_effect(op)) return results;
  const Values made = emitter.add(std::move(op));
  for (size_t i = 0; i < kept.size(); ++i) results[kept[i]] = made[i];
  return results;
}

}  // namespace

void refuse_missing_ops(const Location& model, const std::map<std::string, int>& counts) {
  if (counts.empty()) return;
  for (const auto& entry : counts) {
    constexpr std::string_view kCollectives[] = {
        "all_gather",   "all_reduce",  "all_to_all", "c_allgather", "c_allreduce",    "c_broadcast",
        "c_concat",     "c_embedding", "c_identity", "c_reduce",    "c_softmax_with", "c_split",
        "mp_allreduce", "p_recv",      "p_send",     "recv_v2",     "reduce_scatter", "send_v2"};
    if (std::ranges::none_of(kCollectives,
                             [&](std::string_view start) { return entry.first.starts_with(start); }))
      continue;
    fail_at(
        model,
        "it has the op {}, so Paddle has already cut it for one rank; save the program from before that: the "
        "model on one device, or the forward program that dist.to_static keeps, with its shard_tensor marks",
        entry.first);
  }
  std::string list;
  for (const auto& [name, count] : counts)
    list += fmt::format("{}{} ({})", list.empty() ? "" : ", ", name, count);
  fail_at(model, "the model uses {} that Pirogue lacks: {}",
          counts.size() == 1 ? "an op" : fmt::format("{} ops", counts.size()), list);
}

ValueId emit_integer_list(Emitter& emitter, const Values& items) {
  Ints known;
  for (const ValueId item : items) {
    const std::optional<Tensor> constant = emitter.constant_value(item);
    if (constant && constant->size() == 1) known.push_back(to_ints(*constant)[0]);
  }
  if (known.size() == items.size()) return emitter.emit("full_int_array", {}, {{"value", known}});
  Values pieces;
  for (ValueId item : items) {
    if (emitter.type(item).dtype != DType::I64) item = emitter.emit("cast", {item}, {{"dtype", DType::I64}});
    if (emitter.type(item).shape != Shape{1}) item = emitter.emit("reshape", {item}, {{"shape", Ints{1}}});
    pieces.push_back(item);
  }
  return pieces.size() == 1 ? pieces[0] : emitter.emit("concat", pieces, {{"axis", 0}});
}

ValueId emit_list_item(Emitter& emitter, ValueId list, ValueId index) {
  index = emit_integer_list(emitter, {index});
  const ValueId from_end = emitter.emit("less_than", {index, emitter.scalar(0, DType::I64)});
  const ValueId wrapped = emitter.emit("add", {index, emitter.emit("array_length", {list})});
  return emitter.emit("array_read", {list, emitter.emit("where", {from_end, wrapped, index})});
}

bool is_undefined(const Emitter& emitter, ValueId value) {
  constexpr float kMagic = 1.77113e27F;
  if (value == kNoValue) return true;
  if (!is_single(emitter.type(value)) || !is_float(emitter.type(value).dtype)) return false;
  const std::optional<Tensor> constant = emitter.constant_value(value);
  return constant && converted(*constant, DType::F32).values<float>()[0] == kMagic;
}

ValueId emit_placeholder(Emitter& emitter, const Type& type) {
  if (type.kind == ValueKind::List)
    return emitter.emit("create_array", {}, {{"dtype", type.dtype}, {"item_rank", type.rank()}});
  Shape shape = type.shape;
  std::replace(shape.begin(), shape.end(), kDynamic, int64_t{0});
  return emitter.emit("full", {}, {{"shape", shape}, {"value", 0}, {"dtype", type.dtype}});
}

void adopt_list_length(Type& inferred, const Type& declared) {
  if (inferred.kind == ValueKind::Dense && is_integer(inferred.dtype) && inferred.shape == Shape{kDynamic} &&
      declared.rank() == 1 && declared.shape[0] > 0 && declared.shape[0] <= kMaxRank) {
    inferred.shape = declared.shape;
  }
}

OpenRegion reopen(Block region) {
  if (region.ops.empty() || !region.ops.back().is(OpKind::Yield)) fail("each region must end in yield");
  Values yields = std::move(region.ops.back().operands);
  region.ops.pop_back();
  return {std::move(region), std::move(yields)};
}

bool has_effect(const Op& op) {
  const auto any_has_effect = [](const Block& region) {
    return std::any_of(region.ops.begin(), region.ops.end(), has_effect);
  };
  const OpDef* def =
      op.def != nullptr ? op.def : find_op(std::string_view(op.name).substr(op.name.find('.') + 1));
  return (def != nullptr && def->has(kHasEffect)) ||
         std::any_of(op.regions.begin(), op.regions.end(), any_has_effect);
}

Values emit_if(Emitter& emitter, ValueId condition, OpenRegion then_branch, OpenRegion else_branch,
               const std::vector<bool>& used) {
  const Values then_values = std::exchange(then_branch.yields, {});
  const Values else_values = std::exchange(else_branch.yields, {});
  if (then_values.size() != used.size() || else_values.size() != used.size()) {
    fail("it has {} results, but its branches yield {} and {}", used.size(), then_values.size(),
         else_values.size());
  }
  Emitter in_then(emitter, then_branch.block);
  Emitter in_else(emitter, else_branch.block);
  std::vector<size_t> kept;
  for (size_t i = 0; i < used.size(); ++i) {
    if (!used[i]) continue;
    ValueId first = then_values[i];
    ValueId second = else_values[i];
    if (first == kNoValue && second == kNoValue) fail("neither branch gives a value for result {}", i);
    if (second != kNoValue && is_undefined(emitter, first)) {
      first = emit_placeholder(in_then, emitter.type(second));
    } else if (is_undefined(emitter, second)) {
      second = emit_placeholder(in_else, emitter.type(first));
    }
    then_branch.yields.push_back(first);
    else_branch.yields.push_back(fit_single(in_else, second, emitter.type(first)));
    kept.push_back(i);
  }
  Op op;
  op.name = "if";
  op.operands = {condition};
  op.regions.push_back(close(emitter, std::move(then_branch)));
  op.regions.push_back(close(emitter, std::move(else_branch)));
  return add_at(emitter, std::move(op), kept, Values(used.size(), kNoValue));
}

Values emit_while(Emitter& emitter, ValueId condition, Values initial, OpenRegion body,
                  const std::vector<bool>& used) {
  const Values arguments = std::exchange(body.block.arguments, {});
  const size_t count = used.size();
  if (initial.size() != count || arguments.size() != count || body.yields.size() != count + 1) {
    fail("it has {} results, so it must carry as many values, and its body yield a condition and as many",
         count);
  }
  if (count > kMaxPaddleCarried) fail("a loop may carry {} values at most, not {}", kMaxPaddleCarried, count);
  Values results(count, kNoValue);
  for (size_t i = 0; i < count; ++i) {
    // A variable that the body only hands on need not be carried.
    if (body.yields[i + 1] != arguments[i] || initial[i] == kNoValue) continue;
    replace_reads(body, arguments[i], initial[i]);
    results[i] = initial[i];
  }
  Op op;
  op.name = "while";
  op.operands = {condition};
  Values yields = {body.yields[0]};
  std::vector<size_t> kept;
  Emitter inside(emitter, body.block);
  for (size_t i = 0; i < count; ++i) {
    const bool read = reads(body, arguments[i]);
    if (results[i] != kNoValue || (!used[i] && !read)) continue;
    if (body.yields[i + 1] == kNoValue) fail("its body yields nothing for the carried value {}", i);
    Type& carried = emitter.module().value(arguments[i]).type;
    if (!read) carried = emitter.type(body.yields[i + 1]);
    const ValueId first = is_undefined(emitter, initial[i]) ? emit_placeholder(emitter, carried)
                                                            : fit_single(emitter, initial[i], carried);
    const ValueId next = fit_single(inside, body.yields[i + 1], carried);
    carried = join_types(emitter.type(first), emitter.type(next));
    op.operands.push_back(first);
    body.block.arguments.push_back(arguments[i]);
    yields.push_back(next);
    kept.push_back(i);
  }
  body.yields = std::move(yields);
  op.regions.push_back(close(emitter, std::move(body)));
  return add_at(emitter, std::move(op), kept, std::move(results));
}

ValueId emit_choice(Emitter& emitter, ValueId index, const Values& choices) {
  if (choices.empty()) fail("it has nothing to choose from");
  const ValueId number = emitter.emit("cast", {index}, {{"dtype", DType::I64}});
  ValueId chosen = choices[0];
  for (size_t i = 1; i < choices.size(); ++i) {
    const ValueId is_this =
        emitter.emit("equal", {number, emitter.scalar(static_cast<int64_t>(i), DType::I64)});
    chosen = emit_if(emitter, is_this, {{}, {choices[i]}}, {{}, {chosen}}, {true})[0];
  }
  return chosen;
}

}  // namespace pirogue
