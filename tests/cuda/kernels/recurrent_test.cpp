// Recurrent layers and ops on sequences, beyond what the ops' examples reach.

#include "tests/cuda/kernels/harness.h"

namespace pirogue::device_test {
namespace {

using Recurrent = DeviceTest;

// Two layers in both directions, of 5 steps, 3 sequences, 6 inputs and 34 units.
std::string rnn_use(const std::string& type, const std::string& mode, const std::string& lengths) {
  const int rows = 34 * (mode == "LSTM" ? 4 : mode == "GRU" ? 3 : 1);
  std::string text = fmt::format("{0}[5, 3, 6], {0}[4, 3, 34], {1}, {2}", type,
                                 mode == "LSTM" ? type + "[4, 3, 34]" : "none", lengths);
  for (const int columns : {6, 34, 6, 34, 68, 34, 68, 34})
    text += fmt::format(", {}[{}, {}] in -0.125..0.25", type, rows, columns);
  for (int bias = 0; bias < 8; ++bias) text += fmt::format(", {}[{}]", type, rows);
  return text + fmt::format(" {{mode = \"{}\", hidden_size = 34, num_layers = 2, is_bidirec = true}}", mode);
}

TEST_F(Recurrent, LayersRunBothWaysOverUnevenLengths) {
  for (const char* mode : {"LSTM", "GRU", "RNN_TANH", "RNN_RELU"})
    expect_as_reference("rnn", rnn_use("f32", mode, "i32[3] in 0..6"));
  expect_as_reference("rnn", rnn_use("f64", "GRU", "none"));
}

TEST_F(Recurrent, SequencesFollowTheirOffsets) {
  Random random(2);
  const auto expect = [&](const char* op, const std::string& text) {
    Answer use = make_use(op, text, random);
    use.operands[0] = use.operands[0]->with_lod({{0, 4, 4, 5, 11}});
    EXPECT_EQ(difference_of(use), "") << op << " on " << text;
  };
  expect("lstm", "f32[11, 12], none, none, f32[3, 12], f32[1, 21] {use_peepholes = true}");
  expect("lstm",
         "f32[11, 12], f32[4, 3], f32[4, 3], f32[3, 12], f32[1, 12] {use_peepholes = false, is_reverse = "
         "true, cell_activation = \"relu\"}");
  for (const char* kind : {"SUM", "MAX", "FIRST", "LAST", "SQRT", "AVERAGE"})
    expect("sequence_pool", fmt::format("f32[11, 70] {{pooltype = \"{}\", pad_value = 3.0}}", kind));
}

}  // namespace
}  // namespace pirogue::device_test
