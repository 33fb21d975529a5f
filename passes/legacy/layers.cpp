// Legacy layers that need more than a rename.

#include <charconv>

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

void translate_generate_proposals(LegacyOp& op) {
  Call call(op, "generate_proposals",
            {op.input("Scores"), op.input("BboxDeltas"), op.input("ImInfo"), op.input("Anchors"),
             op.input("Variances")});
  call.take("pre_nms_top_n", "pre_nms_topN").take("post_nms_top_n", "post_nms_topN").set("has_scale", true);
  op.give_each("RpnRois RpnRoiProbs RpnRoisNum", call.emit_all());
}

void translate_density_prior_box(LegacyOp& op) {
  Values results = Call(op, "density_prior_box", {op.input("Input"), op.input("Image")}).emit_all();
  if (op.flag("flatten_to_2d", false)) {
    for (ValueId& result : results) result = op.emit("reshape", {result}, {{"shape", Ints{-1, 4}}});
  }
  op.give_each("Boxes Variances", results);
}

// A Y that is a list of i32 holds the offsets themselves.
void translate_lod_reset(LegacyOp& op) {
  const ValueId y = op.optional_input("Y");
  const bool is_list = y != kNoValue && op.type(y).dtype == DType::I32 && op.rank(y) == 1;
  Call call(op, "lod_reset", {op.input("X"), is_list ? kNoValue : y});
  op.give("Out", (is_list ? call.set_operand("target_lod", y) : call).emit());
}

// Their tolerances are written as text.
void translate_closeness(LegacyOp& op, std::string_view name) {
  Call call(op, name, {op.input("Input"), op.input("Other")});
  for (const auto& [attr, slot] : {std::pair("rtol", "Rtol"), std::pair("atol", "Atol")}) {
    const Attribute* given = op.attr(attr);
    if (const std::string* text = given != nullptr ? given->get_if<std::string>() : nullptr) {
      double number = 0;
      if (std::from_chars(text->data(), text->data() + text->size(), number).ptr !=
          text->data() + text->size())
        fail("{} is no number: '{}'", attr, *text);
      call.set(attr, number);
    }
    call.take(attr, slot);
  }
  op.give("Out", call.emit());
}

void translate_matrix_rank(LegacyOp& op) {
  const ValueId tolerance = op.optional_input("TolTensor");
  Call call = tolerance == kNoValue ? Call(op, "matrix_rank", {op.input("X")})
                                    : Call(op, "matrix_rank_tol", {op.input("X"), tolerance});
  op.give("Out", Term(op.emitter(), call.emit()).cast(DType::I32).id());
}

void translate_lu(LegacyOp& op) {
  Values results = Call(op, "lu", {op.input("X")}).take("pivot", "pivots").emit_all();
  if (op.rank(results[2]) == 0) results[2] = op.emit("reshape", {results[2]}, {{"shape", 1}});
  op.give_each("Out Pivots Infos", results);
}

}  // namespace

void add_layer_translations(Translations& translations) {
  for (const char* name : {"conv2d", "depthwise_conv2d"})
    translations[name] = [name](LegacyOp& op) { translate_convolution(op, name); };
  translations["fused_conv2d"] = translations["conv2d"];
  translations["distribute_fpn_proposals"] = translate_distribute_fpn_proposals;
  for (const char* name : {"allclose", "isclose"})
    translations[name] = [name](LegacyOp& op) { translate_closeness(op, name); };
  translations["density_prior_box"] = translate_density_prior_box;
  translations["generate_proposals"] = translate_generate_proposals;
  translations["lod_reset"] = translate_lod_reset;
  translations["lu"] = translate_lu;
  translations["matrix_rank"] = translate_matrix_rank;
  translations["dropout"] = translate_dropout;
  translations["multiclass_nms"] = translate_multiclass_nms;
  translations["rnn"] = translate_rnn;
}

}  // namespace pirogue
