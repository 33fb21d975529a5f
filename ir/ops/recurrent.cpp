// The ops that walk along sequences.

#include "ir/ops/recurrent.h"

#include "ir/gradients/gradients.h"
#include "ir/ops/selection.h"
#include "ir/ops/sliding.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

void require_shape(const Signature& op, int operand, const Shape& shape, std::string_view what) {
  require_same_dtype(op, 0, operand);
  if (!compatible(op.operand(operand).shape, shape))
    fail("{} must have the shape {}, but is {}", what, shape_string(shape), to_string(op.operand(operand)));
}

void require_lengths(const Signature& op, int operand, int64_t batch) {
  require_dtype(op, operand, {DType::I32, DType::I64});
  merge_dims(op.operand(operand).size(), batch, "the number of lengths and the batch");
}

void require_one_of(const Signature& op, std::string_view name, const Strings& choices) {
  const std::string& value = op.attrs.string(name);
  if (std::count(choices.begin(), choices.end(), value) == 0)
    fail("{} must be one of {}, not '{}'", name, to_string(Attribute(choices)), value);
}

void check_rnn_weights(const Signature& op, const RnnGeometry& rnn) {
  const int64_t given = op.operand_count() - RnnGeometry::kFirstWeight;
  if (given != 4 * rnn.cells()) fail("it needs {} weights and biases, not {}", 4 * rnn.cells(), given);
  const int64_t rows = rnn.gates() * rnn.hidden;
  for (int64_t cell = 0; cell < rnn.cells(); ++cell) {
    require_shape(op, rnn.weight(cell), {rows, rnn.inputs_of(cell)}, fmt::format("weight {}", 2 * cell));
    require_shape(op, rnn.weight(cell) + 1, {rows, rnn.hidden}, fmt::format("weight {}", 2 * cell + 1));
    for (const int i : {0, 1})
      require_shape(op, rnn.bias(cell) + i, {rows}, fmt::format("bias {}", 2 * cell + i));
  }
}

Types infer_rnn(const Signature& op) {
  const RnnGeometry rnn = rnn_geometry(op);
  check_rnn_weights(op, rnn);
  const bool is_lstm = rnn.mode == RnnGeometry::Mode::Lstm;
  if (op.has(RnnGeometry::kCell) != is_lstm) fail("init_c must be given for an LSTM, and only then");
  const Type state{op.operand(0).dtype, {rnn.cells(), rnn.batch, rnn.hidden}};
  require_shape(op, RnnGeometry::kHidden, state.shape, "init_h");
  if (is_lstm) require_shape(op, RnnGeometry::kCell, state.shape, "init_c");
  if (op.has(RnnGeometry::kLengths)) require_lengths(op, RnnGeometry::kLengths, rnn.batch);
  Types results(is_lstm ? 3 : 2, state);
  results[0].shape = {rnn.steps, rnn.batch, rnn.directions * rnn.hidden};
  return results;
}

Rule rnn_rule(const Signature& op) {
  Rule rule = Rule::einsum(op, "_b_,_b_,_b_->_b_,_b_,_b_");
  if (op.has(RnnGeometry::kLengths)) {
    // Lengths of more dims than one have no dim that is sure to be the batch.
    if (op.operand(RnnGeometry::kLengths).rank() != 1) return Rule::whole(op);
    rule.operands[RnnGeometry::kLengths][0] = {0};
  }
  return rule;
}

Types infer_lstm(const Signature& op) {
  require_dense(op);
  require_float(op, 0);
  require_rank(op, 0, 2);
  require_rank(op, 3, 2);
  const Type& input = op.operand(0);
  const int64_t hidden = op.operand(3).shape[0];
  const auto times = [&](int64_t count) { return element_count(Shape{count, hidden}); };
  require_shape(op, 0, {kDynamic, times(4)}, "the input");
  require_shape(op, 3, {hidden, times(4)}, "the weight");
  require_shape(op, 4, {1, times(op.attrs.flag("use_peepholes") ? 7 : 4)}, "the bias");
  const int64_t sequences = input.lod.empty() ? kDynamic : static_cast<int64_t>(input.lod.back().size()) - 1;
  if (op.has(1)) require_shape(op, 1, {sequences, hidden}, "h0");
  if (op.has(2)) require_shape(op, 2, {sequences, hidden}, "c0");
  for (const char* name : {"gate_activation", "cell_activation", "candidate_activation"})
    require_one_of(op, name, {"sigmoid", "tanh", "relu", "identity"});
  return Types(2, {input.dtype, {input.shape[0], hidden}, ValueKind::Dense, input.lod});
}

Types infer_sequence_pool(const Signature& op) {
  require_dense(op);
  require_float(op, 0);
  require_one_of(op, "pooltype", {"AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"});
  Type result = op.operand(0);
  if (result.rank() == 0) fail("x has no dim to pool along");
  result.shape[0] = result.lod.empty() ? kDynamic : static_cast<int64_t>(result.lod.back().size()) - 1;
  if (!result.lod.empty()) result.lod.pop_back();
  return {result};
}

Types infer_viterbi_decode(const Signature& op) {
  require_dense(op);
  require_float(op, 0);
  require_rank(op, 0, 3);
  const Shape& shape = op.operand(0).shape;
  require_shape(op, 1, {shape[2], shape[2]}, "transition_params");
  require_lengths(op, 2, shape[0]);
  const int64_t least = op.attrs.flag("include_bos_eos_tag") ? 2 : 1;
  if (shape[2] != kDynamic && shape[2] < least) fail("it needs at least {} tags, not {}", least, shape[2]);
  return {{op.operand(0).dtype, {shape[0]}}, {DType::I64, {shape[0], kDynamic}}};
}

// Every row of the input meets every weight matrix.
double recurrent_flops(const Signature& op, const LocalShapes& local) {
  double weights = 0;
  for (int i = 1; i < op.operand_count(); ++i) {
    if (op.has(i) && local.operands[i].size() == 2) weights += elements_of(local.operands[i]);
  }
  const Shape& x = local.operands[0];
  return 2 * weights * elements_of({x.begin(), x.end() - 1});
}

}  // namespace

RnnGeometry rnn_geometry(const Signature& op) {
  require_dense(op);
  require_float(op, 0);
  require_rank(op, 0, 3);
  const Strings modes = {"LSTM", "GRU", "RNN_TANH", "RNN_RELU"};  // in the order of Mode
  require_one_of(op, "mode", modes);
  if (!op.attrs.flag("is_test") && op.attrs.number("dropout_prob") != 0 && op.attrs.integer("num_layers") > 1)
    fail(
        "dropout between its layers is unsupported; use an op for each layer, with a `dropout` between them");
  const Shape& x = op.operand(0).shape;
  return {.mode = static_cast<RnnGeometry::Mode>(
              std::find(modes.begin(), modes.end(), op.attrs.string("mode")) - modes.begin()),
          .steps = x[0],
          .batch = x[1],
          .inputs = x[2],
          .hidden = bounded_integer(op, "hidden_size", 1),
          .layers = bounded_integer(op, "num_layers", 1),
          .directions = op.attrs.flag("is_bidirec") ? 2 : 1};
}

void declare_recurrent_ops(OpDefs& ops) {
  ops.push_back({
      .name = "rnn",
      .summary =
          "Layers of LSTM, GRU or simple cells over x of [steps, batch, inputs]. It refuses to drop out. "
          "`weights` "
          "has an input and a hidden weight for each direction of each layer, then the biases in the same "
          "order. Gives the outputs, which are zero past a sequence's length, the last hidden states, and "
          "an LSTM's last cell states.",
      .operands = {"x", "init_h", "init_c?", "sequence_length?", "weights*"},
      .attrs = {{"dropout_prob", AttrKind::Float, 0.0},
                {"is_bidirec", AttrKind::Bool, false},
                {"input_size", AttrKind::Int, 10},
                {"hidden_size", AttrKind::Int, 100},
                {"num_layers", AttrKind::Int, 1},
                {"mode", AttrKind::String, "RNN_TANH"},
                {"seed", AttrKind::Int, 0},
                {"is_test", AttrKind::Bool, false}},
      .infer = infer_rnn,
      .rule = rnn_rule,
      .differentiable_form = gradients::unrolled_rnn,
      .flops = recurrent_flops,
      .examples =
          {"f32[4, $b, $i], f32[1, $b, 2], f32[1, $b, 2], i32[$b] in 0..5, f32[8, $i], f32[8, 2], f32[8], "
           "f32[8] {mode = \"LSTM\", hidden_size = 2}",
           "f32[$t, $b, 2], f32[2, $b, 1], none, none, f32[3, 2], f32[3, 1], f32[3, 2], f32[3, 1], f32[3], "
           "f32[3], f32[3], f32[3] {mode = \"GRU\", hidden_size = 1, is_bidirec = true}"},
  });
  ops.push_back({
      .name = "lstm",
      .summary =
          "An LSTM over the sequences that the input's offsets mark. The input is already projected onto the "
          "gates: candidate, input, forget, output. Peephole weights follow the bias. Gives every hidden "
          "and cell state.",
      .operands = {"input", "h0?", "c0?", "weight", "bias"},
      .attrs = {{"use_peepholes", AttrKind::Bool, true},
                {"is_reverse", AttrKind::Bool, false},
                {"is_test", AttrKind::Bool, false},
                {"gate_activation", AttrKind::String, "sigmoid"},
                {"cell_activation", AttrKind::String, "tanh"},
                {"candidate_activation", AttrKind::String, "tanh"}},
      .infer = infer_lstm,
      .differentiable_form = gradients::unrolled_lstm,
      .flops = recurrent_flops,
  });
  ops.push_back({
      .name = "sequence_pool",
      .summary =
          "One row for each sequence that x's innermost offsets mark. `pooltype` is AVERAGE, SUM, SQRT (the "
          "sum over the root of the length), MAX, FIRST or LAST. An empty sequence gives `pad_value`.",
      .operands = {"x"},
      .attrs = {{"is_test", AttrKind::Bool, false},
                {"pooltype", AttrKind::String, "AVERAGE"},
                {"pad_value", AttrKind::Float, 0.0}},
      .infer = infer_sequence_pool,
      .differentiable_form = gradients::sequence_pool_by_slices,
  });
  ops.push_back({
      .name = "viterbi_decode",
      .summary =
          "The best score and path of tags for each sequence; paths are padded with 0 to the longest. With "
          "`include_bos_eos_tag`, the last row of transitions scores the first tag, and the row before it "
          "the last tag.",
      .operands = {"potentials", "transition_params", "lengths"},
      .attrs = {{"include_bos_eos_tag", AttrKind::Bool, true}},
      .infer = infer_viterbi_decode,
      .examples = {"f32[$b, 5, 4], f32[4, 4], i64[$b] in 1..6"},
  });
}

}  // namespace pirogue
