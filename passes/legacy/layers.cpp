// Legacy layers that need more than a rename.

#include "ir/term.h"
#include "passes/legacy/legacy_op.h"

namespace pirogue {
namespace {

Term with_fused_activation(LegacyOp& op, Term x) {
  const std::string name = op.string("fuse_activation", "");
  if (name.empty()) return x;
  if (name == "relu" || name == "sigmoid" || name == "tanh") return x.op(name);
  if (name == "leaky_relu") return x.op(name, {{"negative_slope", op.number("fuse_alpha", 0)}});
  fail("the fused activation '{}' is unsupported", name);
}

// Paddle's optimiser moves a bias, a residual and an activation into it, which apply in that order.
void translate_convolution(LegacyOp& op, std::string_view name) {
  Term y(op.emitter(), Call(op, name, {op.input("Input"), op.input("Filter")}).emit());
  if (const Term bias(op.emitter(), op.optional_input("Bias")); bias) {
    const bool channels_last = op.string("data_format", "NCHW") == "NHWC";
    y = y + bias.op("reshape", {{"shape", channels_last ? Ints{-1} : Ints{-1, 1, 1}}});
  }
  if (op.flag("fuse_residual_connection", false)) y = y + Term(op.emitter(), op.input("ResidualData"));
  op.give("Output", with_fused_activation(op, y).id());
}

void translate_dropout(LegacyOp& op) {
  Call call(op, "dropout", {op.input("X"), op.optional_input("Seed")});
  call.take("p", "dropout_prob");
  // Paddle takes any other spelling as the mode that scales at inference.
  const bool upscales = op.string("dropout_implementation", "") == "upscale_in_train";
  op.give("Out", call.set("mode", upscales ? "upscale_in_train" : "downgrade_in_infer").emit());
}

void translate_rnn(LegacyOp& op) {
  Values operands = op.inputs("PreState");
  if (operands.empty() || operands.size() > 2)
    fail("it takes one initial state or two, not {}", operands.size());
  operands.resize(2, kNoValue);
  operands.insert(operands.begin(), op.input("Input"));
  operands.push_back(op.optional_input("SequenceLength"));
  for (const ValueId weight : op.inputs("WeightList")) operands.push_back(weight);
  op.give_each("Out State*", Call(op, "rnn", std::move(operands)).emit_all());
}

void translate_multiclass_nms(LegacyOp& op) {
  Call call(op, "multiclass_nms3", {op.input("BBoxes"), op.input("Scores")});
  op.give("Out", call.set("return_index", false).emit());
}

// Older files ask for no counts, but our op gives them all the same.
void translate_distribute_fpn_proposals(LegacyOp& op) {
  const Values results =
      Call(op, "distribute_fpn_proposals", {op.input("FpnRois"), op.optional_input("RoisNum")}).emit_all();
  op.give_each("MultiFpnRois* MultiLevelRoIsNum*", results);
  op.give("RestoreIndex", results.back());
}

}  // namespace

void add_layer_translations(Translations& translations) {
  for (const char* name : {"conv2d", "depthwise_conv2d"})
    translations[name] = [name](LegacyOp& op) { translate_convolution(op, name); };
  translations["fused_conv2d"] = translations["conv2d"];
  translations["distribute_fpn_proposals"] = translate_distribute_fpn_proposals;
  translations["dropout"] = translate_dropout;
  translations["multiclass_nms"] = translate_multiclass_nms;
  translations["rnn"] = translate_rnn;
}

}  // namespace pirogue
