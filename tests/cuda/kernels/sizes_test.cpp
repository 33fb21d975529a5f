// Sizes that reach each way through the kernels: packets and their tails, several blocks, and several passes.

#include <cmath>

#include "ir/host_tensor.h"
#include "ir/ops/elementwise_chain.h"
#include "tests/cuda/kernels/harness.h"

namespace pirogue::device_test {
namespace {

class Sizes : public DeviceTest {
 protected:
  // With each of the types in place of every T.
  void expect_for(const Strings& dtypes, const std::string& op, const std::string& text) {
    for (const std::string& dtype : dtypes) {
      std::string typed = text;
      for (size_t at = 0; (at = typed.find("T[", at)) != std::string::npos;) typed.replace(at, 1, dtype);
      expect_as_reference(op, typed);
    }
  }

  // With every `step`th element of an operand replaced, from `first` on.
  void expect_with(const std::string& op, const std::string& text, int operand, int64_t first, int64_t step,
                   double value) {
    Random random(2);
    Answer use = make_use(op, text, random);
    Tensor& tensor = *use.operands[operand];
    Floats values = to_doubles(tensor);
    for (int64_t at = first; at < tensor.size(); at += step) values[at] = value;
    tensor = converted(Tensor::of(tensor.shape(), values), tensor.dtype());
    EXPECT_EQ(difference_of(use), "") << op << " on " << text << " with " << value;
  }

  const Strings floats_ = {"f32", "f16", "bf16", "f64"};
  const Strings usual_ = {"f32", "f16"};
  const Strings of_each_size_ = {"u8", "f16", "f32", "i64", "c128"};
};

TEST_F(Sizes, OfElementwiseOps) {
  expect_as_reference("floor_divide", "i64[300], i64[300] in 1..5");
  expect_for(floats_, "gelu", "T[2104] {approximate = true}");
  expect_for(floats_, "softplus", "T[2104]");
  expect_for(usual_, "subtract", "T[65539], T[]");
  expect_for({"f32", "f16", "i64", "c128"}, "multiply", "T[9, 1, 136], T[3, 136]");
  expect_for(usual_, "divide", "T[5, 3, 1], T[5, 3, 168] in 1..3");
  expect_for(usual_, "add", "T[2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 8], T[2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 1]");
  expect_for(usual_, "prelu", R"(T[2, 5, 8, 8], T[5] {mode = "channel"})");
  expect_for({"f32", "bf16", "i64", "bool"}, "less_than", "T[70, 64], T[70, 1]");
  expect_for({"bool", "i32"}, "bitwise_xor", "T[65541], T[65541]");
  expect_for(of_each_size_, "where", "bool[35, 128], T[128], T[35, 1]");
  expect_for(usual_, "where", "bool[65539], T[65539], T[]");
  expect_for(floats_, "add_n", "T[40], T[40], T[40], T[40], T[40], T[40]");
  std::string many = "T[44]";
  for (int i = 0; i < 18; ++i) many += ", T[44]";
  expect_for({"f32", "bf16", "i32", "c64"}, "add_n", many);
}

TEST_F(Sizes, OfChainsOfEveryOp) {
  Random random(3);
  int steps = 0;
  for (const OpDef& def : all_ops()) {
    if (!def.has(kElementwise) || def.has(kInternal) || def.examples.empty()) continue;
    const bool binary = def.operands.size() == 2;
    if (def.operands.size() > 2 || def.operands[0] != "x") continue;
    const Signature example = signature_of(make_use(def.name, def.examples[0], random));
    std::optional<ChainStep> step = as_chain_step(def, example.attrs);
    if (!step) continue;
    ++steps;
    step->x = 3;
    step->y = binary ? 4 : ChainStep::kNone;
    Answer use =
        make_use("elementwise_chain", "f32[5, 12] in -1..1, f32[12] in 1..2, f32[5, 1] in 1..2", random);
    use.attrs =
        chain_attrs({{"multiply", 0, 2}, {"maximum", 1, 2}, *step, {"subtract", 3, 5}, {"add", 6, 4}});
    EXPECT_EQ(difference_of(use), "") << def.name;
  }
  EXPECT_GT(steps, 60);
}

TEST_F(Sizes, OfCasts) {
  const Strings all = {"f32", "f64", "f16", "bf16", "i64", "i32", "i16", "i8", "u8", "bool", "c64", "c128"};
  for (const std::string& to : all) expect_for(all, "cast", "T[19] in -300..300 {dtype = \"" + to + "\"}");
  expect_for({"f16", "u8"}, "cast", R"(T[4099] {dtype = "f32"})");
  for (const double odd : {1e30, -1e10, static_cast<double>(NAN)}) {
    for (const char* to : {"i64", "i32", "u8", "f16", "bool"})
      expect_with("cast", fmt::format("f32[9] {{dtype = \"{}\"}}", to), 0, 0, 2, odd);
  }
}

TEST_F(Sizes, OfCopies) {
  expect_for(of_each_size_, "transpose", "T[2, 70, 67] {perm = [0, 2, 1]}");
  expect_for(usual_, "transpose", "T[9, 3, 10, 2] {perm = [2, 1, 0, 3]}");
  expect_for(usual_, "transpose", "T[3, 17, 4, 32] {perm = [0, 2, 1, 3]}");
  expect_as_reference("transpose",
                      "i16[2, 2, 2, 2, 3, 2, 2, 2, 2, 3] {perm = [9, 8, 7, 6, 5, 4, 3, 2, 1, 0]}");
  expect_for(of_each_size_, "concat", "T[50, 48], T[50, 0], T[50, 16], T[50, 3] {axis = 1}");
  expect_for(usual_, "roll", "T[4, 5, 6, 24] {shifts = [1, 2, -1, 8], axis = [0, 1, 2, 3]}");
  expect_for(usual_, "strided_slice",
             "T[40, 96] {axes = [0, 1], starts = [38, 8], ends = [1, 88], strides = [-2, 1]}");
  expect_for(usual_, "tile", "T[3, 1, 16] {repeat_times = [2, 20, 3]}");
  expect_for(of_each_size_, "pad", "T[30, 32] {paddings = [1, 2, 16, 16], pad_value = 3.0}");
  expect_for({"u8"}, "write_slice", "T[65541], T[5], i32[] in 0..65000 {axis = 0}");
  expect_for(usual_, "write_slice", "T[2, 40, 3, 16], T[2, 25, 3, 16], i64[] in 1..16 {axis = 1}");
  expect_for(of_each_size_, "embedding", "i32[3, 25] in 0..11, T[11, 80] {padding_idx = 4}");
  expect_for(usual_, "tril", "T[2, 33, 41] {diagonal = -2}");
}

TEST_F(Sizes, OfReductions) {
  expect_for({"f32", "f16", "bf16", "f64", "i64", "c128"}, "sum", "T[7, 333] {axis = [1]}");
  expect_for(usual_, "mean", "T[2, 20001] {axis = [1]}");
  expect_for(usual_, "max", "T[300, 5] {axis = [1]}");
  expect_for({"f32", "bf16", "i64"}, "sum", "T[2, 4200, 3] {axis = [1]}");
  expect_for(usual_, "min", "T[3, 131, 24] {axis = [1]}");
  expect_for(usual_, "mean", "T[3, 4, 1, 5, 6, 7] {axis = [0, 3, 5]}");
  expect_for(usual_, "sum", "T[3, 0, 8] {axis = [1]}");
  for (const int64_t at : {0, 5, 9000, 20000}) {
    expect_with("max", "f32[20001]", 0, at, 30000, NAN);
    expect_with("min", "f16[20001]", 0, at, 30000, -7);
    expect_with("any", "bool[20001] in 0..1", 0, at, 30000, 1);
    expect_with("all", "bool[20001] in 1..2", 0, at, 30000, 0);
  }
}

TEST_F(Sizes, OfSoftmaxAndNorms) {
  // The logarithm shows an error in a small weight.
  for (const char* shape : {"T[37, 24]", "T[3, 197]", "T[3, 768]", "T[1, 16384]", "T[2, 16385]"}) {
    expect_for(floats_, "log_softmax", shape);
    expect_for(usual_, "softmax", shape + std::string(" in -30..30"));
    const std::string terms = ", T[" + std::string(shape).substr(std::string(shape).find(' ') + 1);
    expect_for(floats_, "layer_norm", shape + terms + terms + " {begin_norm_axis = 1}");
  }
  expect_for(usual_, "log_softmax", "T[2, 19, 70] {axis = 1}");
  expect_for(usual_, "log_softmax", "T[2, 700, 3] {axis = 1}");
  for (const char* shape : {"f32[2, 600] {axis = 1}", "f32[300, 2] {axis = 0}"}) {
    expect_with("softmax", shape, 0, 0, 2, -INFINITY);
    expect_with("softmax", shape, 0, 77, 9000, NAN);
  }
  expect_as_reference("layer_norm", "f32[3, 256] in 100..104, none, f32[256] {begin_norm_axis = 1}");
  expect_as_reference("layer_norm", "f16[3, 64], f32[64] {begin_norm_axis = 1}");
  expect_for(floats_, "batch_norm", "T[3, 5, 9, 8], T[5], T[5] in 1..2, T[5], T[5]");
  expect_for(floats_, "batch_norm",
             R"(T[3, 5, 9, 16], T[16], T[16] in 1..2, none, T[16] {data_format = "NHWC"})");
}

// (x - mean) / deviation * scale + bias, in f64, of [batch, pixels, channels].
Tensor group_norm_of(const Tensor& x, const Tensor& terms, int64_t groups) {
  const int64_t pixels = x.shape()[1], channels = x.shape()[2], width = channels / groups;
  const std::vector<double> values = to_doubles(x), factors = to_doubles(terms);
  Tensor result(DType::F64, x.shape());
  for (int64_t group = 0; group < x.shape()[0] * groups; ++group) {
    std::vector<int64_t> places;
    for (int64_t i = 0; i < pixels * width; ++i)
      places.push_back((group / groups * pixels + i / width) * channels + group % groups * width + i % width);
    double mean = 0, variance = 0;
    for (const int64_t at : places) mean += values[at];
    mean /= static_cast<double>(places.size());
    for (const int64_t at : places)
      variance += std::pow(values[at] - mean, 2) / static_cast<double>(places.size());
    for (const int64_t at : places)
      result.values<double>()[at] =
          ((values[at] - mean) / std::sqrt(variance + 1e-5) + 1) * factors[at % channels];
  }
  return converted(result, x.dtype());
}

TEST_F(Sizes, GroupNormOfAnyImageAndAnyMean) {
  Random random(3);
  const std::tuple<Shape, int64_t> cases[] = {
      {{2, 1, 6}, 2}, {{3, 33, 12}, 4}, {{1, 1201, 16}, 1}, {{2, 95, 5}, 5}, {{1, 7, 1100}, 2}};
  for (const auto& [shape, groups] : cases) {
    const Tensor terms = testing::random_tensor(random, {DType::F32, {shape[2]}}, -2, 2);
    const Attrs attrs = {{"groups", groups}, {"data_format", "NLC"}};
    for (const DType dtype : {DType::F32, DType::F16, DType::BF16}) {
      // Plain, nearly flat, and flat.
      for (const auto& [mean, spread] : {std::pair{0.0F, 1.0F}, {10000.1F, 0.01F}, {1000.1F, 0.0F}}) {
        Tensor x = testing::random_tensor(random, {DType::F32, shape}, -2, 2);
        for (float& value : x.values<float>()) value = mean + spread * value;
        if (mean == 0) x.values<float>()[0] = 300;  // a strand's origin, far from its mean
        x = converted(x, dtype);
        EXPECT_EQ(difference_of({"group_norm", {x, terms, terms}, attrs, {group_norm_of(x, terms, groups)}}),
                  "")
            << to_string(type_of(x)) << " around " << mean;
      }
    }
  }
}

TEST_F(Sizes, LayerNormOfAFlatRowIsZero) {
  for (const int64_t length : {768, 777, 20001}) {
    Tensor flat(DType::F32, {2, length});
    std::fill(flat.values<float>().begin(), flat.values<float>().end(), 1000.1F);
    const Tensor result = ops_test::run({"layer_norm", {flat}, {{"begin_norm_axis", 1}}}, on_device())[0];
    EXPECT_EQ(to_doubles(result), Floats(2 * length, 0.0)) << length;
  }
}

TEST_F(Sizes, OfPoolsWithTheChannelsLast) {
  for (const char* kind : {"max", "avg"}) {
    const std::string attrs = fmt::format(
        R"([2, 7, 6, 16] {{kernel_size = [3, 2], strides = [2, 1], paddings = [1, 2], data_format = "NHWC", pooling_type = "{}"}})",
        kind);
    expect_for(usual_, "pool2d", "T" + attrs);
    for (const double value : {NAN, -INFINITY})
      expect_with("pool2d", "f32" + attrs, 0, 3, value < 0 ? 16 : 100, value);
  }
}

TEST_F(Sizes, OfAttentionInDecoding) {
  for (const char* position : {"0..1", "130..131", "399..400"})
    expect_for(floats_, "attention",
               std::string("T[1, 1, 2, 64], T[1, 400, 1, 64], T[1, 400, 1, 64], i64[] in ") + position +
                   " {causal = true}");
  expect_for(usual_, "attention",
             "T[2, 3, 2, 20], T[2, 300, 2, 20], T[2, 300, 2, 20], i32[] in 250..290 {causal = true}");
  expect_for(usual_, "attention", "T[1, 2, 1, 264], T[1, 150, 1, 264], T[1, 150, 1, 264]");
  expect_for(usual_, "attention", "T[1, 1, 1, 3], T[1, 1100, 1, 3], T[1, 1100, 1, 3] {scale = 4.0}");
}

// The heads of a group share a tile, and its keys are split among blocks from the fourth tile on.
TEST_F(Sizes, OfAttentionWithGroupedHeads) {
  for (const char* position : {"190..191", "192..193", "699..700"})
    expect_for({"f32", "bf16"}, "attention",
               std::string("T[2, 1, 6, 24], T[2, 700, 2, 24], T[2, 700, 2, 24], i64[] in ") + position +
                   " {causal = true}");
  expect_for(usual_, "attention", "T[1, 23, 3, 72], T[1, 270, 1, 72], T[1, 270, 1, 72] {causal = true}");
  expect_for(usual_, "attention", "T[1, 1, 5, 7], T[1, 2200, 1, 7], T[1, 2200, 1, 7] {scale = -2.0}");
}

TEST_F(Sizes, AttentionKeepsAValueFromTheQueriesBeforeIt) {
  for (const char* dtype : {"f32", "f16"}) {
    for (const int keys : {20, 260}) {
      const std::string text = fmt::format(
          "{0}[1, 20, 2, 8], {0}[1, {1}, 1, 8], {0}[1, {1}, 1, 8] {{causal = true}}", dtype, keys);
      for (const double value : {INFINITY, NAN})
        expect_with("attention", text, 2, (keys - 7) * 8 + 3, 9999, value);
    }
  }
}

TEST_F(Sizes, OfAttentionInPrefill) {
  expect_for({"f32", "f16", "bf16"}, "attention",
             "T[1, 70, 2, 64], T[1, 70, 1, 64], T[1, 70, 1, 64] {causal = true}");
  expect_for(usual_, "attention", "T[2, 17, 1, 15], T[2, 65, 1, 15], T[2, 65, 1, 15]");
  expect_for(usual_, "attention",
             "T[1, 20, 1, 120], T[1, 200, 1, 120], T[1, 200, 1, 120], i64[] in 115..120 {causal = true}");
}

TEST_F(Sizes, AttentionReadsNothingBeyondThePosition) {
  for (const char* dtype : {"f32", "f16"}) {
    for (const int queries : {1, 16}) {
      const std::string text = fmt::format(
          "{0}[1, {1}, 1, 8], {0}[1, 90, 1, 8], {0}[1, 90, 1, 8], i64[] in 30..31", dtype, queries);
      for (const int operand : {1, 2}) expect_with("attention", text, operand, (30 + queries) * 8, 1, NAN);
    }
  }
}

}  // namespace
}  // namespace pirogue::device_test
