#include "frontend/paddle/pir_ops.h"

#include <algorithm>

#include "ir/importing.h"
#include "ir/op_def.h"
#include "ir/paddle_releases.h"

namespace pirogue {
namespace {

const PirOperand& operand_at(const PirCall& call, size_t index) {
  if (index >= call.operands.size())
    fail("it needs {} operands, but has {}", index + 1, call.operands.size());
  return call.operands[index];
}

// kNoValue if it is absent.
ValueId optional_at(const PirCall& call, size_t index) {
  const PirOperand& operand = operand_at(call, index);
  if (operand.is_vector) fail("operand {} cannot be a vector of tensors", index);
  return operand.values.empty() ? kNoValue : operand.values[0];
}

ValueId tensor_at(const PirCall& call, size_t index) {
  const ValueId value = optional_at(call, index);
  if (value == kNoValue) fail("operand {} is missing", index);
  return value;
}

// Our op `name`, with the call's attributes and no operands yet.
Op start_op(const PirCall& call, std::string_view name) {
  Op op;
  op.name = name;
  op.def = find_op(name);
  if (op.def == nullptr) fail("it needs the op '{}', which Pirogue lacks", name);
  for (const auto& [attr, value] : call.op.attrs) {
    if (op.def->find_attr(attr) != nullptr || !is_pir_label(attr)) op.attrs.set(attr, value);
  }
  return op;
}

// The call's operands are the op's own, a vector standing for a final list, and then those that give
// attributes.
void add_operands(const PirCall& call, Op& op, Emitter& emitter) {
  const OpDef& def = *op.def;
  if (call.operands.size() > def.operands.size() + def.attr_operands.size()) {
    fail("it takes at most {} operands, not {}", def.operands.size() + def.attr_operands.size(),
         call.operands.size());
  }
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const PirOperand& operand = call.operands[i];
    if (i < def.operands.size() && def.operands[i].ends_with('*')) {
      op.operands.insert(op.operands.end(), operand.values.begin(), operand.values.end());
    } else if (i < def.operands.size()) {
      op.operands.push_back(optional_at(call, i));
    } else if (!operand.values.empty()) {
      op.attr_operands.push_back(
          {def.attr_operands[i - def.operands.size()],
           operand.is_vector ? emit_integer_list(emitter, operand.values) : operand.values[0]});
    }
  }
}

Values emit_as(std::string_view name, const PirCall& call, Emitter& emitter) {
  Op op = start_op(call, name);
  add_operands(call, op, emitter);
  return add_as_in_release(call.release, std::move(op), emitter);
}

const PirTensor* declared_result(const PirCall& call) {
  const std::vector<PirValue>& results = call.op.results;
  return results.empty() || results[0].tensors.empty() ? nullptr : &results[0].tensors[0];
}

Values pass_through(const PirCall& call, Emitter& /*emitter*/) { return {tensor_at(call, 0)}; }

// For a variable that a loop or a branch sets later, Paddle makes a scalar and declares it with the later
// type.
Values emit_full(const PirCall& call, Emitter& emitter) {
  const PirTensor* declared = declared_result(call);
  if (declared != nullptr && declared->type && call.op.attrs.ints("shape").empty() &&
      declared->type->rank() > 0 && declared->type->size() != 1) {
    return {emit_placeholder(emitter, *declared->type)};
  }
  return emit_as("full", call, emitter);
}

// Its other operand is only for Paddle to print.
Values emit_assertion(const PirCall& call, Emitter& emitter) {
  emitter.emit("assert", {tensor_at(call, 0)});
  return {};
}

// The in-place form takes the tensor that it overwrites.
Values emit_assign_value(const PirCall& call, Emitter& emitter) {
  return emitter.add(start_op(call, "assign_value"));
}

Values emit_empty(const PirCall& call, Emitter& emitter) {
  Op op = start_op(call, call.op.name == "empty" ? "full" : "full_like");
  add_operands(call, op, emitter);
  op.attrs.set("value", 0);
  return emitter.add(std::move(op));
}

// The number of parts is in the file even where the dim is dynamic.
Values emit_unbind(const PirCall& call, Emitter& emitter) {
  Op op = start_op(call, "unstack");
  add_operands(call, op, emitter);
  if (!call.op.results.empty()) op.attrs.set("num", static_cast<int64_t>(call.op.results[0].tensors.size()));
  return emitter.add(std::move(op));
}

// Our lists come last.
Values emit_index_put(const PirCall& call, Emitter& emitter) {
  Op op = start_op(call, "index_put");
  op.operands = {tensor_at(call, 0), tensor_at(call, 2)};
  for (const ValueId index : operand_at(call, 1).values) op.operands.push_back(index);
  return emitter.add(std::move(op));
}

Values emit_multiplex(const PirCall& call, Emitter& emitter) {
  Values operands = operand_at(call, 0).values;
  operands.insert(operands.begin(), tensor_at(call, 1));
  return {emitter.emit("multiplex", operands)};
}

Values emit_rnn(const PirCall& call, Emitter& emitter) {
  Op op = start_op(call, "rnn");
  Values states = operand_at(call, 1).values;
  if (states.empty() || states.size() > 2) fail("it takes one initial state or two, not {}", states.size());
  states.resize(2, kNoValue);
  op.operands = {tensor_at(call, 0), states[0], states[1], optional_at(call, 3)};
  for (const ValueId weight : operand_at(call, 2).values) op.operands.push_back(weight);
  Values results = emitter.add(std::move(op));
  results.insert(results.begin() + 1, kNoValue);  // the state of its dropout
  return results;
}

// Its attribute may leave the element type open; its result's type says what the items will be.
Values emit_create_array(const PirCall& call, Emitter& emitter) {
  const PirTensor* declared = declared_result(call);
  if (declared == nullptr || !declared->type) return emit_as("create_array", call, emitter);
  return {emit_placeholder(emitter, {declared->type->dtype, declared->type->shape, ValueKind::List})};
}

Values emit_array_item(const PirCall& call, Emitter& emitter) {
  const ValueId index = emit_integer_list(emitter, operand_at(call, 1).values);
  return {emit_list_item(emitter, tensor_at(call, 0), index)};
}

Values emit_select_input(const PirCall& call, Emitter& emitter) {
  Values choices;
  for (size_t i = 1; i < call.operands.size(); ++i) choices.push_back(tensor_at(call, i));
  return {emit_choice(emitter, tensor_at(call, 0), choices)};
}

// Its result's annotation says where to.
Values emit_reshard(const PirCall& call, Emitter& emitter) {
  const PirTensor* declared = declared_result(call);
  if (declared == nullptr || !declared->sharding) return pass_through(call, emitter);
  return {emitter.emit("reshard", {tensor_at(call, 0)})};
}

using Adapter = Values (*)(const PirCall&, Emitter&);

// For the operators that are not simply ours, by their plain names.
Adapter adapter_of(std::string_view name) {
  constexpr std::pair<std::string_view, Adapter> kAdapters[] = {
      {"assert", emit_assertion},
      {"assign_array", pass_through},
      {"assign_out", pass_through},
      {"assign_value", emit_assign_value},
      {"create_array", emit_create_array},
      {"depend", pass_through},
      {"dist_op.reshard", emit_reshard},
      {"dist_op.shard_tensor", pass_through},
      {"empty", emit_empty},
      {"empty_like", emit_empty},
      {"fill", [](const PirCall& call, Emitter& emitter) { return emit_as("full_like", call, emitter); }},
      {"full", emit_full},
      {"index_put", emit_index_put},
      {"mean_all", [](const PirCall& call, Emitter& emitter) { return emit_as("mean", call, emitter); }},
      {"memcpy", pass_through},
      {"memcpy_d2h", pass_through},
      {"memcpy_h2d", pass_through},
      {"multiplex", emit_multiplex},
      {"print", pass_through},
      {"rnn", emit_rnn},
      {"select_input", emit_select_input},
      {"share_data", pass_through},
      {"slice_array_dense", emit_array_item},
      {"sync_batch_norm",
       [](const PirCall& call, Emitter& emitter) { return emit_as("batch_norm", call, emitter); }},
      {"unbind", emit_unbind},

  };
  for (const auto& [known, adapter] : kAdapters) {
    if (known == name) return adapter;
  }
  return nullptr;
}

}  // namespace

bool is_pir_label(std::string_view attr) {
  constexpr std::string_view kNames[] = {
      "struct_name",   "op_role",          "op_role_var",      "op_namescope",     "op_callstack",
      "op_device",     "origin_id",        "chunk_id",         "persistable",      "trainable",
      "stop_gradient", "is_persistable",   "is_inplace",       "use_cudnn",        "use_mkldnn",
      "use_onednn",    "mkldnn_data_type", "onednn_data_type", "use_quantizer",    "with_quant_attr",
      "sym_shape_str", "fwd_recompute_id", "bwd_recompute_id", "execution_stream", "scheduling_priority"};
  return std::find(std::begin(kNames), std::end(kNames), attr) != std::end(kNames);
}

std::string_view plain_name(std::string_view name) {
  return name.substr(0, name.size() - (name.ends_with('_') ? 1 : 0));
}

bool has_pir_operator(std::string_view name) {
  // Some ops of ours are no operators of Paddle's, and a model's op of the same name would mean something
  // else.
  const OpDef* def = find_op(plain_name(name));
  return adapter_of(plain_name(name)) != nullptr ||
         (def != nullptr && !def->is_structural() && !def->has(kCommunication) && !def->has(kInternal));
}

Values emit_pir_operator(const PirCall& call, Emitter& emitter) {
  const std::string_view name = plain_name(call.op.name);
  const Adapter adapter = adapter_of(name);
  return adapter != nullptr ? adapter(call, emitter) : emit_as(name, call, emitter);
}

}  // namespace pirogue
