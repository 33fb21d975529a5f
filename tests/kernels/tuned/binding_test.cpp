// Each op that has a tuned kernel, against its plain one, on cases that the tuned one takes and declines.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/ops/elementwise_chain.h"
#include "ir/ops/fused.h"
#include "kernels/kernel.h"
#include "tests/kernels/tuned/cases.h"

namespace pirogue::cpu::tuned {
namespace {

class TunedBinding : public testing::Test {
 protected:
  Tensor random(const Shape& shape, float largest = 4) {
    return Tensor::of(shape, source.floats(element_count(shape), largest));
  }

  Shape random_shape(int rank) {
    Shape shape(rank);
    for (int64_t& size : shape) size = source.one_of({1, 2, 3, 9});
    return shape;
  }

  // An empty operand is left out.
  void compare(const std::string& name, const std::vector<Tensor>& operands, Attrs attrs = {}) {
    Module module;
    Emitter emitter(module, module.body);
    Values values;
    for (const Tensor& operand : operands) {
      values.push_back(operand.size() == 0 ? kNoValue : module.add_value(type_of(operand)));
    }
    emitter.emit(name, values, attrs);
    SCOPED_TRACE(fmt::format("{} {} {}", name, shape_string(operands[0].shape()), to_string(attrs)));
    const Signature op = signature_of(module, module.body.ops.back());
    const std::vector<Tensor> tuned = evaluate(tuned_cpu_kernels(), op, operands, pool);
    const std::vector<Tensor> plain = evaluate(reference_kernels(), op, operands, pool);
    for (size_t i = 0; i < plain.size(); ++i) {
      const std::vector<double> got = to_doubles(tuned[i]);
      expect_close({got.begin(), got.end()}, to_doubles(plain[i]), 2e-5);
    }
  }

  ThreadPool pool{2};
  Case source{best_vector_kernels(), pool, std::mt19937(1)};
};

TEST_F(TunedBinding, Activations) {
  Tensor x = random({203});
  std::copy_n(std::vector<float>{NAN, INFINITY, -INFINITY, 100, -100}.begin(), 5, x.values<float>().begin());
  for (const OpDef& def : all_ops()) {
    if (def.activation == nullptr) continue;
    compare(def.name, {x}, def.name == "clip" ? Attrs{{"min", -1}, {"max", 0.5}} : Attrs{});
  }
  compare("gelu", {x}, {{"approximate", true}});
  compare("hardsigmoid", {x}, {{"slope", 0.3}, {"offset", 0.1}});
  compare("hardtanh", {x}, {{"t_min", -2}, {"t_max", 1}});
  compare("leaky_relu", {x}, {{"negative_slope", 3}});
}

TEST_F(TunedBinding, ChainsOfEveryElementwiseOp) {
  Tensor x = random({5, 7, 37});
  std::copy_n(std::vector<float>{NAN, INFINITY, -INFINITY, 0, 1e-3F}.begin(), 5, x.values<float>().begin());
  for (const OpDef& def : all_ops()) {
    Attrs attrs;
    for (const AttrDef& attr : def.attrs) attrs.set(attr.name, attr.fallback.value_or(2));
    std::optional<ChainStep> step = def.has(kElementwise) ? as_chain_step(def, attrs) : std::nullopt;
    if (!step) continue;
    step->x = 0;
    step->y = def.operands.size() > 1 ? 1 : ChainStep::kNone;
    compare("elementwise_chain", {x, random({7, 1}), random({37})}, chain_attrs({*step, {"add", 3, 2}}));
  }
}

TEST_F(TunedBinding, StepsOfOptimisers) {
  const Tensor x = random({3, 4099}), rate = random({1}, 0.5), power = Tensor::of<float>({1}, {0.81F});
  const Tensor squares = evaluate("square", {random(x.shape())})[0];
  compare("sgd_step", {x, random(x.shape()), rate, random({1})}, {{"weight_decay", 0.5}});
  for (const bool flag : {false, true}) {
    compare("momentum_step", {x, random(x.shape()), random(x.shape()), rate}, {{"use_nesterov", flag}});
    compare("adam_step", {x, random(x.shape()), squares, random(x.shape()), rate, random({1}), power, power},
            {{"weight_decay", 0.5}, {"decoupled", flag}});
  }
}

TEST_F(TunedBinding, GradientsOfWindows) {
  for (int round = 0; round < 40; ++round) {
    const int64_t channels = source.one_of({1, 3, 19}), groups = source.one_of({1, 1, 0}) == 1 ? 1 : channels;
    const Ints kernel = {source.one_of({1, 2, 3}), source.one_of({1, 3, 5})};
    const Tensor x =
        random({source.one_of({1, 3}), source.one_of({5, 23}), source.one_of({9, 14}), channels});
    Attrs attrs = {{"strides", Ints{source.one_of({1, 2}), source.one_of({1, 3})}},
                   {"paddings", Ints{kernel[0] / 2, source.one_of({0, 1}) * (kernel[1] / 2)}},
                   {"data_format", "NHWC"}};
    Attrs pool = attrs;
    pool.set("kernel_size", kernel);
    compare("max_pool2d_grad", {x, random(evaluate("pool2d", {x}, pool)[0].shape())}, pool);
    attrs.set("dilations", Ints{source.one_of({1, 2}), source.one_of({1, 2})});
    attrs.set("groups", groups);
    const Tensor y = evaluate(
        "conv2d", {x, random({groups > 1 ? groups : 21, channels / groups, kernel[0], kernel[1]})}, attrs)[0];
    attrs.set("kernel_size", kernel);
    compare("conv2d_filter_grad", {x, random(y.shape(), 0.1F)}, attrs);
  }
}

TEST_F(TunedBinding, BinaryOps) {
  for (const char* name : {"add", "subtract", "multiply", "divide"}) {
    compare(name, {random({3, 1, 19}), random({4, 1})});
    compare(name, {random({}), random({})});
  }
  const Tensor x = random({2, 5, 3, 5});
  compare("prelu", {x, random({1})});
  compare("prelu", {x, random({5})}, {{"mode", "channel"}});
  compare("prelu", {x, random({5})}, {{"mode", "channel"}, {"data_format", "NHWC"}});
  compare("prelu", {x, random({75})}, {{"mode", "element"}});
}

TEST_F(TunedBinding, OpsAlongAxes) {
  for (int round = 0; round < 60; ++round) {
    const Tensor x = random(random_shape(4));
    Ints order = {0, 1, 2, 3};
    std::shuffle(order.begin(), order.end(), source.random);
    compare("transpose", {x}, {{"perm", order}});
    for (const char* name : {"softmax", "log_softmax", "argmax"}) compare(name, {x}, {{"axis", order[0]}});
    compare("layer_norm", {x}, {{"begin_norm_axis", order[0]}, {"epsilon", 0.1}});
    order.resize(source.between(1, 3));
    for (const char* name : {"sum", "mean", "max"}) compare(name, {x}, {{"axis", order}});
    compare("mean", {x}, {{"axis", order}, {"count", 1000}});
  }
}

// Rows that are flat, nearly flat, far from zero, huge, tiny, or have one value that is unlike the others.
TEST_F(TunedBinding, OpsAlongHostileRows) {
  for (const int64_t length : {1, 7, 768, 5001}) {
    std::vector<std::vector<float>> rows;
    for (const float flat : {3.3F, -1e6F / 3, 1e30F, 0.F}) rows.emplace_back(length, flat);
    rows.emplace_back(length, 0.7F).back() = std::nextafter(0.7F, 1.F);
    for (const float largest : {1e25F, 1e-25F}) rows.push_back(source.floats(length, largest));
    for (float& value : rows.emplace_back(source.floats(length))) value += 10000;
    for (const float outlier : {-9999.F, 1e9F, INFINITY, -INFINITY, NAN}) {
      rows.emplace_back(source.floats(length)).front() = outlier;
      rows.emplace_back(source.floats(length)).back() = outlier;
    }
    for (const std::vector<float>& row : rows) {
      SCOPED_TRACE(fmt::format("from {} to {}", row.front(), row.back()));
      const Tensor x = Tensor::of({1, length}, row);
      compare("layer_norm", {x}, {{"epsilon", 1e-12}});
      compare("softmax", {x});
      compare("log_softmax", {x});
      compare("softmax", {evaluate("expand", {x.reshaped({length, 1})}, {{"shape", Ints{length, 3}}})[0]},
              {{"axis", 0}});
      compare("argmax", {x}, {{"axis", 1}});
    }
  }
}

TEST_F(TunedBinding, ArgmaxTakesTheFirstOfATieAndPassesOverNan) {
  for (int round = 0; round < 60; ++round) {
    Tensor x(DType::F32, {source.one_of({1, 3, 100}), 3, source.one_of({1, 2, 8, 21, 70})});
    const float choices[] = {NAN, -INFINITY, -2, 0, -0.F, 1, 5, INFINITY};
    const int64_t last = source.between(0, 7);
    for (float& value : x.values<float>()) value = choices[source.between(0, last)];
    compare("argmax", {x}, {{"axis", source.between(1, 2)}, {"flatten", round % 5 == 0}});
  }
}

TEST_F(TunedBinding, Concat) {
  for (int round = 0; round < 40; ++round) {
    const int64_t axis = source.between(0, 2);
    Shape shape = {source.one_of({1, 3, 400}), source.between(1, 3), source.one_of({1, 8, 21})};
    std::vector<Tensor> operands;
    for (int64_t left = source.between(1, 3); left > 0; --left) {
      shape[axis] = source.one_of({1, 4, 24, 37});
      operands.push_back(random(shape));
    }
    compare("concat", operands, {{"axis", axis}});
  }
}

TEST_F(TunedBinding, PoolingAndResizing) {
  for (int round = 0; round < 40; ++round) {
    const Tensor x = random({2, source.between(3, 7), source.between(3, 7), source.between(1, 20)});
    const auto pair = [&](int64_t low, int64_t high) {
      return Ints{source.between(low, high), source.between(low, high)};
    };
    compare("pool2d", {x},
            {{"kernel_size", pair(1, 3)},
             {"strides", pair(1, 3)},
             {"paddings", pair(0, 1)},
             {"ceil_mode", source.coin()},
             {"exclusive", source.coin()},
             {"adaptive", source.coin()},
             {"pooling_type", source.coin() ? "max" : "avg"},
             {"data_format", "NHWC"}});
    for (const char* name : {"nearest_interp", "bilinear_interp", "bicubic_interp"}) {
      compare(name, {x},
              {{"out_size", pair(1, 11)},
               {"align_corners", source.coin()},
               {"data_format", source.coin() ? "NHWC" : "NCHW"}});
    }
  }
}

TEST_F(TunedBinding, GroupNorms) {
  for (int round = 0; round < 20; ++round) {
    const int64_t groups = source.one_of({1, 3}), channels = groups * source.one_of({1, 4, 13});
    const Tensor x =
        evaluate("scale", {random({2, source.one_of({1, 5, 70}), source.one_of({3, 31}), channels})},
                 {{"bias", source.one_of({0, 10000})}})[0];
    compare("group_norm", {x, source.coin() ? random({channels}) : Tensor(), random({channels})},
            {{"groups", groups}, {"data_format", "NHWC"}});
  }
}

TEST_F(TunedBinding, DeformableAndTransposedConvolutions) {
  for (int round = 0; round < 30; ++round) {
    const auto pair = [&](int64_t low, int64_t high) {
      return Ints{source.between(low, high), source.between(low, high)};
    };
    const int64_t channels = 6 * source.one_of({1, 7}), groups = source.between(1, 3),
                  moved = source.between(1, 3);
    const Ints kernel = pair(1, 3), size = pair(5, 9);
    const Tensor x = random({2, channels, size[0], size[1]}),
                 filter =
                     random({groups * source.one_of({1, 19}), channels / groups, kernel[0], kernel[1]}, 0.3F);
    Attrs attrs = {
        {"strides", pair(1, 2)}, {"paddings", pair(0, 2)}, {"dilations", pair(1, 2)}, {"groups", groups}};
    const Shape y = evaluate("conv2d", {x, filter}, attrs)[0].shape();
    attrs.set("deformable_groups", moved);
    const int64_t planes = moved * kernel[0] * kernel[1];
    compare("deformable_conv",
            {x, random({2, 2 * planes, y[2], y[3]}), filter,
             source.coin() ? random({2, planes, y[2], y[3]}, 1) : Tensor()},
            attrs);

    const Ints taps = pair(1, 8);
    compare(
        "depthwise_conv2d_transpose",
        {random({2, size[0], size[1], channels}), random({channels, 1, taps[0], taps[1]}, 0.3F)},
        {{"strides", pair(1, 4)}, {"paddings", pair(-1, 2)}, {"groups", channels}, {"data_format", "NHWC"}});
  }
}

TEST_F(TunedBinding, HeadsOfDetectors) {
  for (int round = 0; round < 20; ++round) {
    const Tensor boxes = evaluate("scale", {random({5, 4}, 12)}, {{"bias", 8}})[0];
    compare("roi_align",
            {random({2, source.one_of({3, 37}), 9, 11}), boxes, Tensor::of<int32_t>({2}, {2, 3})},
            {{"pooled_height", 2},
             {"pooled_width", 3},
             {"sampling_ratio", source.one_of({-1, 2, 5})},
             {"aligned", source.coin()}});
    compare("grid_sample", {random({3, 2, 9, 11}), random({3, 13, 17, 2}, 1.2F)},
            {{"align_corners", source.coin()}, {"padding_mode", source.coin() ? "zeros" : "reflection"}});
    const int64_t classes = source.one_of({1, 2, 3, 21}), overlaps = source.between(0, 1);
    compare("yolo_box",
            {random({2, 2 * (classes + 5 + overlaps), 5, 9}, 2), Tensor::of<int32_t>({2, 2}, {9, 12, 7, 8})},
            {{"anchors", Ints{10, 13, 16, 30}},
             {"class_num", classes},
             {"conf_thresh", 0.4},
             {"iou_aware", overlaps == 1}});
  }
}

TEST_F(TunedBinding, BroadcastMatmul) {
  for (int round = 0; round < 40; ++round) {
    const Shape sizes = random_shape(3);
    const bool transpose_x = source.coin(), transpose_y = source.coin();
    const auto operand = [&](int64_t rows, int64_t columns, bool transposed) {
      Shape shape = {source.one_of({1, 2}), source.one_of({1, 3}), rows, columns};
      if (transposed) std::swap(shape[2], shape[3]);
      return random({shape.begin() + source.between(0, 2), shape.end()});
    };
    compare("matmul", {operand(sizes[0], sizes[1], transpose_x), operand(sizes[1], sizes[2], transpose_y)},
            {{"transpose_x", transpose_x}, {"transpose_y", transpose_y}});
  }
}

TEST_F(TunedBinding, WideAndDeepProductsOfVectors) {
  for (const bool transposed : {false, true}) {
    const Tensor matrix = random(transposed ? Shape{2100, 300} : Shape{300, 2100}, 0.1F);
    compare("matmul", {random({1, 300}), matrix}, {{"transpose_y", transposed}});
    compare("matmul", {matrix, random({300, 1})}, {{"transpose_x", !transposed}});
  }
}

// Equal terms all round the same way, so the error of one long sum in f32 grows with its length.
TEST_F(TunedBinding, LongProductsOfEqualTerms) {
  const auto filled = [](const Shape& shape, float value) {
    return Tensor::of(shape, std::vector(element_count(shape), value));
  };
  for (const int64_t depth : {20'000, 150'001}) {
    for (const auto& [rows, columns] : {std::pair<int64_t, int64_t>(1, 1), {1, 5}, {5, 1}, {3, 4}, {9, 2}}) {
      for (const bool transposed : {false, true}) {
        SCOPED_TRACE(fmt::format("{} by {} by {}, {}", rows, depth, columns, transposed));
        const std::vector<Tensor> operands = {
            filled({rows, depth}, 1),
            filled(transposed ? Shape{columns, depth} : Shape{depth, columns}, 0.7F)};
        const Signature op{
            find_op("matmul"), {{"transpose_x", false}, {"transpose_y", transposed}}, {Type{}, Type{}}};
        for (const KernelLibrary* kernels : {&tuned_cpu_kernels(), &reference_kernels()}) {
          const std::vector<double> got = to_doubles(evaluate(*kernels, op, operands, pool)[0]);
          expect_close({got.begin(), got.end()}, std::vector(rows * columns, depth * double{0.7F}), 1e-5);
        }
      }
    }
  }
}

TEST_F(TunedBinding, RecurrentLayers) {
  for (int round = 0; round < 24; ++round) {
    const bool lstm = source.coin();
    const int64_t layers = source.between(1, 3), directions = source.between(1, 2),
                  batch = source.between(1, 3);
    const int64_t inputs = source.between(1, 30), hidden = source.between(1, 20),
                  gates = (lstm ? 4 : 3) * hidden;
    const Shape state = {layers * directions, batch, hidden};
    std::vector<Tensor> operands = {random({source.between(2, 5), batch, inputs}), random(state, 1),
                                    lstm ? random(state, 1) : Tensor(), Tensor()};
    for (int64_t cell = 0; cell < layers * directions; ++cell) {
      operands.push_back(random({gates, cell < directions ? inputs : directions * hidden}, 0.3F));
      operands.push_back(random({gates, hidden}, 0.3F));
    }
    for (int64_t bias = 0; bias < 2 * layers * directions; ++bias) operands.push_back(random({gates}, 1));
    compare("rnn", operands,
            {{"mode", lstm ? "LSTM" : "GRU"},
             {"num_layers", layers},
             {"is_bidirec", directions == 2},
             {"input_size", inputs},
             {"hidden_size", hidden}});
  }
}

TEST_F(TunedBinding, AttentionChecksItsPosition) {
  const Tensor q = random({2, 5, 4, 8}), k = random({2, 9, 2, 8}), v = random({2, 9, 2, 8});
  compare("attention", {q, k, v});
  compare("attention", {q, k, v}, {{"causal", true}, {"scale", 0.1}});
  compare("attention", {q, k, v, Tensor::of<int64_t>({}, {4})}, {{"causal", true}});
  compare("attention", {q, k, v, Tensor::of<int32_t>({1}, {0})});

  const Signature op{
      find_op("attention"), {{"scale", 0.0}, {"causal", true}}, {Type{}, Type{}, Type{}, Type{}}};
  for (const int64_t position : {-1, 5}) {
    EXPECT_THROW(evaluate(tuned_cpu_kernels(), op, {q, k, v, Tensor::of<int64_t>({}, {position})}, pool),
                 Error);
  }
}

}  // namespace
}  // namespace pirogue::cpu::tuned
