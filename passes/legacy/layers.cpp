// Legacy layers that need more than a rename.

#include "passes/legacy/legacy_op.h"

namespace pirogue {
namespace {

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
  translations["distribute_fpn_proposals"] = translate_distribute_fpn_proposals;
  translations["dropout"] = translate_dropout;
  translations["multiclass_nms"] = translate_multiclass_nms;
  translations["rnn"] = translate_rnn;
}

}  // namespace pirogue
