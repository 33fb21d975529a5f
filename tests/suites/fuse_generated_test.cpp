// Generated programs give the same results on the tested device, with its layouts and fusions, as on the
// plain path.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/ops/support.h"
#include "pirogue/inspect.h"
#include "pirogue/model.h"
#include "tests/suites/case_runner.h"
#include "tests/suites/tested_device.h"

namespace pirogue {
namespace {

// Grows a program from one input. Each step reads the newest value, and now and then an older one.
class Generator {
 public:
  explicit Generator(int seed) : random_(seed) {}

  Module module;
  Inputs inputs;

  void make_image_program() {
    const bool large = chance(8);  // enough for Winograd's method
    push(input(large ? Shape{1, 17, 13, 15}
                     : Shape{between(1, 2), between(1, 6), between(1, 8), between(1, 8)}));
    const bool wide = large && chance(2);
    if (large)
      push(emit("conv2d", {newest(), weight({wide ? 33 : 18, 17, 3, 3}, 0.1F)},
                {{"paddings", Ints{2, 2}}, {"dilations", pair(1, 2)}}));
    if (wide)
      push(emit("conv2d", {newest(), weight({32, 33, 5, 5}, 0.05F)},
                {{"paddings", Ints{3, 4}}, {"dilations", pair(1, 2)}}));
    for (int step = 0; step < 4; ++step) {
      chance(6) ? add_transposed_convolution() : add_convolution();
      while (!chance(4)) chance(4) ? add_image_op() : add_elementwise(1);
    }
    if (chance(3)) push(emit("mean", {newest()}, {{"axis", Ints{between(1, 2), 3}}}));
    fetch(newest());
  }

  void make_product_program() {
    push(input({between(1, 3), between(1, 5), between(1, 6)}));
    for (int step = 0; step < 3; ++step) {
      chance(2) ? add_matmul() : add_einsum();
      while (!chance(4)) chance(4) ? add_move() : add_elementwise(between(0, 2));
    }
    fetch(newest());
  }

 private:
  int64_t between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  bool chance(int one_in) { return between(1, one_in) == 1; }
  Ints pair(int64_t low, int64_t high) { return {between(low, high), between(low, high)}; }

  Tensor random_tensor(const Shape& shape, float largest, float centre = 0) {
    Tensor tensor(DType::F32, shape);
    for (float& value : tensor.values<float>())
      value = centre + largest * static_cast<float>(between(-999, 999)) / 999;
    return tensor;
  }

  ValueId source(const char* kind, const std::string& name, const Shape& shape) {
    Op op;
    op.name = kind;
    op.attrs = {{"name", name}};
    return emitter_.add(op, {Type{DType::F32, shape}})[0];
  }

  ValueId input(const Shape& shape, float largest = 1) {
    const std::string name = "x" + std::to_string(inputs.size());
    inputs[name] = random_tensor(shape, largest);
    return source("data", name, shape);
  }

  ValueId parameter(const Shape& shape, float largest, float centre = 0) {
    const std::string name = "w" + std::to_string(module.weights.size());
    module.weights[name] = random_tensor(shape, largest, centre);
    return source("parameter", name, shape);
  }

  ValueId weight(const Shape& shape, float largest = 1) {
    return chance(5) ? input(shape, largest) : parameter(shape, largest);
  }

  ValueId emit(std::string_view name, Values operands, Attrs attrs = {}) {
    return emitter_.emit(name, std::move(operands), std::move(attrs));
  }
  void fetch(ValueId value) {
    emitter_.emit_all("fetch", {value}, {{"name", "y" + std::to_string(fetches_++)}});
  }
  ValueId newest() const { return values_.back(); }
  Shape shape() const { return module.type(newest()).shape; }

  void push(ValueId value) {
    if (!values_.empty() && chance(15)) fetch(newest());
    values_.push_back(value);
  }

  void add_convolution() {
    const int64_t channels = shape()[1];
    const int64_t groups = chance(3) ? channels : channels % 2 == 0 && chance(3) ? 2 : 1;
    const int64_t outputs = groups == channels && !chance(4) ? channels : groups * between(1, 5);
    const Ints kernel = pair(1, 3);
    const ValueId filter = weight({outputs, channels / groups, kernel[0], kernel[1]}, 0.5F);
    Attrs attrs = {{"groups", groups}, {"padding_algorithm", "SAME"}};
    if (chance(2)) {
      attrs = {{"groups", groups},
               {"strides", pair(1, 2)},
               {"dilations", pair(1, 2)},
               {"paddings", Ints{kernel[0], between(1, 2), between(1, 2), kernel[1]}}};
    }
    push(emit("conv2d", {newest(), filter}, attrs));
  }

  void add_transposed_convolution() {
    const Ints kernel = pair(1, 4), strides = pair(1, 3);
    push(emit("conv2d_transpose", {newest(), weight({shape()[1], between(1, 4), kernel[0], kernel[1]}, 0.5F)},
              {{"strides", strides},
               {"paddings", Ints{between(0, (kernel[0] - 1) / 2), between(0, (kernel[1] - 1) / 2)}},
               {"output_padding", Ints{between(0, strides[0] - 1), 0}}}));
  }

  void add_image_op() {
    const ValueId x = newest();
    const int64_t axis = between(-3, 3);
    switch (between(0, 7)) {
      case 0:
        return push(emit("pool2d", {x},
                         {{"kernel_size", Ints{2, 3}},
                          {"paddings", Ints{1, 1}},
                          {"strides", pair(1, 2)},
                          {"pooling_type", chance(2) ? "max" : "avg"}}));
      case 1:
        return push(emit("multiply", {x, emit("mean", {x}, {{"axis", Ints{2, 3}}, {"keepdim", true}})}));
      case 2:
        return push(emit("concat", {x, same_shaped()}, {{"axis", axis}}));
      case 3:
        return push(emit(chance(2) ? "nearest_interp" : "bilinear_interp", {x}, {{"out_size", pair(1, 9)}}));
      case 4:
        return push(emit("softmax", {x}, {{"axis", axis}}));
      case 5:
        return push(emit("pad", {x}, {{"paddings", Ints{0, 0, 0, 1, 2, 0, 0, 1}}, {"pad_value", 0.5}}));
      case 6:
        return push(emit("prelu", {x, weight({shape()[1]})}, {{"mode", "channel"}}));
      default:
        return add_move();
    }
  }

  void add_move() {
    const Shape sizes = shape();
    const int rank = static_cast<int>(sizes.size());
    Ints order = dims_from(0, rank);
    std::shuffle(order.begin(), order.end() - between(0, 1), random_);
    Shape shuffled;
    for (const int64_t dim : order) shuffled.push_back(sizes[dim]);
    if (chance(2)) return push(emit("transpose", {newest()}, {{"perm", order}}));
    if (chance(2)) return push(emit("reshape", {newest()}, {{"shape", shuffled}}));
    push(emit("slice", {newest()},
              {{"axes", Ints{order[0]}}, {"starts", Ints{shuffled[0] / 2}}, {"ends", Ints{99}}}));
  }

  ValueId same_shaped() {
    const auto found = std::find_if(values_.begin(), values_.end(),
                                    [&](ValueId id) { return module.type(id).shape == shape(); });
    return *found != newest() || chance(4) ? *found : weight(shape());
  }

  void add_elementwise(int64_t usual_dim) {
    const ValueId x = newest();
    const char* const activations[] = {"relu", "relu6", "hardswish", "hardsigmoid",
                                       "gelu", "swish", "tanh",      "leaky_relu"};
    const char* const binaries[] = {"add", "add", "multiply", "subtract"};
    Shape along_one(shape().size(), 1);
    const int64_t dim = chance(4) ? between(0, std::ssize(along_one) - 1) : usual_dim;
    if (!chance(5)) along_one[dim] = shape()[dim];
    const int64_t kind = between(0, 5);
    if (kind == 0) return push(emit(activations[between(0, 7)], {x}));
    if (kind == 1)
      return push(emit("scale", {x}, {{"scale", -0.7}, {"bias", 0.3}, {"bias_after_scale", chance(2)}}));
    if (kind == 2) {
      const Shape channels = {shape()[1]};
      return push(emit("batch_norm", {x, weight(channels), parameter(channels, 0.5F, 1), weight(channels),
                                      weight(channels)}));
    }
    const ValueId other = kind == 3 ? same_shaped() : weight(along_one);
    push(emit(binaries[between(0, 3)], chance(4) ? Values{other, x} : Values{x, other}));
  }

  void add_matmul() {
    const Shape x = shape();
    const bool transpose_x = chance(4), transpose_y = chance(2), on_the_left = chance(4);
    const int64_t depth = x[transpose_x != on_the_left ? 1 : 2], width = between(1, 20);
    Shape y = transpose_y != on_the_left ? Shape{width, depth} : Shape{depth, width};
    if (chance(4)) y.insert(y.begin(), chance(2) ? x[0] : 1);
    const ValueId other = weight(y, 0.5F);
    push(on_the_left
             ? emit("matmul", {other, newest()}, {{"transpose_x", transpose_y}, {"transpose_y", transpose_x}})
             : emit("matmul", {newest(), other},
                    {{"transpose_x", transpose_x}, {"transpose_y", transpose_y}}));
  }

  // The other operand and the result each take three of the letters, in any order.
  void add_einsum() {
    Shape sizes = shape();
    sizes.push_back(between(1, 18));
    std::string other = "abcd", result = "abcd";
    std::shuffle(other.begin(), other.end(), random_);
    other.resize(between(2, 3));
    if (other.find('d') == std::string::npos) result.pop_back();
    std::shuffle(result.begin(), result.end(), random_);
    result.resize(3);
    Shape y;
    for (const char letter : other) y.push_back(sizes[letter - 'a']);
    push(emit("einsum", {newest(), weight(y, 0.5F)}, {{"equation", "abc," + other + "->" + result}}));
  }

  std::mt19937 random_;
  Emitter emitter_{module, module.body};
  Values values_;
  int fetches_ = 0;
};

void expect_same_on_both_paths(const Program& program, const Inputs& inputs, int threads) {
  const std::vector<Tensor> tuned =
      Session(Model(program, testing::on_tested_device({.threads = threads}, threads))).run(inputs);
  const std::vector<Tensor> plain =
      Session(Model(program, {.threads = 1, .reference_kernels = true})).run(inputs);
  for (size_t output = 0; output < plain.size(); ++output) {
    ASSERT_EQ(tuned[output].shape(), plain[output].shape());
    const std::vector<double> got = to_doubles(tuned[output]), want = to_doubles(plain[output]);
    double largest = 1;
    for (const double value : want)
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    for (size_t i = 0; i < want.size(); ++i) {
      if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
      ASSERT_NEAR(got[i], want[i], 2e-5 * largest) << "output " << output << " of\n" << program.text();
    }
  }
}

// Every fourth program has its input split three ways on some dim, which often leaves a rank with nothing.
void check_generated(int seeds, void (Generator::*make)()) {
  for (int seed = 0; seed < testing::tested_share(seeds) && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    (generator.*make)();
    Program program(generator.module);
    const size_t rank = std::get<Tensor>(generator.inputs.at("x0")).shape().size();
    std::string dims;
    for (size_t dim = 0; dim < rank; ++dim) dims += dim == seed / 4 % rank ? ",tp" : ",_";
    if (seed % 4 == 3) program.shard("x0", Mesh::parse("tp=3"), "[" + dims.substr(1) + "]");
    expect_same_on_both_paths(program, generator.inputs, 1 + seed % 3);
  }
}

TEST(FuseGenerated, ImageProgramsKeepTheirResults) { check_generated(200, &Generator::make_image_program); }

// With one image, a shard and its halo are one stretch of memory. Five ranks leave some with nothing.
TEST(FuseGenerated, SplitImagesKeepTheirResults) {
  for (int seed = 0; seed < std::max<int64_t>(testing::tested_share(60), 15) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(1000 + seed);
    generator.make_image_program();
    Program program(generator.module);
    const char* const meshes[] = {"h=2,w=1", "h=5,w=1", "h=2,w=2"};
    program.shard("x0", Mesh::parse(meshes[seed % 3]), "[_, _, h, w]");
    expect_same_on_both_paths(program, generator.inputs, 1);
  }
}

// As an imported model's are. Their convolutions are then fused before the sizes are known.
TEST(FuseGenerated, FlexibleImageProgramsKeepTheirResults) {
  for (int seed = 0; seed < testing::tested_share(200) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(2000 + seed);
    generator.make_image_program();
    for (Op& op : generator.module.body.ops) {
      if (op.name == "data") op.attrs.set("flexible", true);
    }
    expect_same_on_both_paths(Program(generator.module), generator.inputs, 1 + seed % 2);
  }
}

TEST(FuseGenerated, ProductProgramsKeepTheirResults) {
  check_generated(400, &Generator::make_product_program);
}

TEST(FuseGenerated, ProgramsInSixteenBitsPassTheCheck) {
  const int64_t seeds = testing::setting("PIROGUE_TEST_PROGRAMS", testing::tested_share(160));
  std::vector<int> chosen = {473, 1980};  // these end in numbers that f16 hardly tells from 0
  for (int seed = 0; seed < seeds; ++seed) chosen.push_back(seed);
  for (const int seed : chosen) {
    Generator generator(3000 + seed);
    seed % 2 == 0 ? generator.make_image_program() : generator.make_product_program();
    const Precision precision = seed / 2 % 2 == 0 ? Precision::F16 : Precision::BF16;
    const Program program(generator.module);
    const Model model(program, testing::on_tested_device({.threads = 1, .precision = precision}));
    const CheckResult check =
        check_against_one_device(model, generator.inputs, Session(model).run(generator.inputs));
    EXPECT_TRUE(check.passed) << "seed " << seed << ": " << check.message << "\n" << program.text();
  }
}

Tensor wave(const Shape& shape) {
  Tensor tensor(DType::F32, shape);
  float phase = 0;
  for (float& value : tensor.values<float>()) value = std::sin(phase += 0.7F) / 4;
  return tensor;
}

TEST(FuseGenerated, AnInfinityStaysWithinItsWindows) {
  Program program = Program::parse(R"(program {
    %x = data() {name = "x"} : f32[1, 16, 16, 16]
    %w = parameter() {name = "w"} : f32[16, 16, 3, 3]
    %y = conv2d(%x, %w) {paddings = [1, 1]}
    fetch(%y) {name = "y"}
  })");
  program.set_weight("w", wave({16, 16, 3, 3}));
  Tensor x = wave({1, 16, 16, 16});
  x.values<float>()[100] = INFINITY;
  expect_same_on_both_paths(program, {{"x", x}}, 2);
}

// Images that are large enough to go through a depthwise convolution and its neighbours in bands.
TEST(FuseGenerated, SeparableBlocksOfLargeImages) {
  const char* const windows[] = {"3, 3]|paddings = [1, 1]", "5, 5]|paddings = [2, 2], strides = [2, 2]",
                                 "3, 3]|paddings = [0, 9, 2, 2], dilations = [2, 2]",
                                 "1, 3]|paddings = [3, 0], strides = [3, 1]"};
  for (int round = 0; round < (PIROGUE_SLOW_BUILD ? 4 : testing::tested_share(8)); ++round) {
    const std::string window = windows[round % 4];
    const Shape image = round < 4 ? Shape{2, 3, 37, 60} : Shape{1, 3, 7, 600};
    Program program = Program::parse(fmt::format(R"(program {{
      %x = data() {{name = "x"}} : f32{}
      %up = parameter() {{name = "up"}} : f32[64, 3, 1, 1]
      %each = parameter() {{name = "each"}} : f32[64, 1, {}
      %down = parameter() {{name = "down"}} : f32[3, 64, 1, 1]
      %slopes = parameter() {{name = "slopes"}} : f32[64]
      %a = conv2d(%x, %up)
      %b = sigmoid(%a)
      %c = depthwise_conv2d(%b, %each) {{groups = 64, {}}}
      %d = prelu(%c, %slopes) {{mode = "channel"}}
      %e = conv2d(%d, %down)
      %y = {}
      fetch(%y) {{name = "y"}} }})",
                                                 shape_string(image), window.substr(0, window.find('|')),
                                                 window.substr(window.find('|') + 1),
                                                 round % 4 == 0 ? "add(%e, %x)" : "relu(%e)"));
    for (const auto& [name, type] : describe(program).parameters) program.set_weight(name, wave(type.shape));
    expect_same_on_both_paths(program, {{"x", wave(image)}}, 1 + round % 3);
  }
}

// Both branches, the loop and the code after them read the same image; the loop also reads a product that
// nothing else does.
TEST(FuseGenerated, RegionsKeepTheirResults) {
  Program program = Program::parse(R"(program {
    %x = data() {name = "x"} : f32[1, 4, 5, 6]
    %turns = data() {name = "turns"} : i64[]
    %w = parameter() {name = "w"} : f32[4, 4, 1, 1]
    %zero = full() {shape = [], value = 0, dtype = "i64"}
    %any = less_than(%zero, %turns)
    %a = if(%any) then {
      %t = conv2d(%x, %w)
      %r = relu(%t)
      yield(%r)
    } else {
      %e = conv2d(%x, %w)
      yield(%e)
    }
    %outer = conv2d(%x, %w)
    %n, %y = while(%any, %zero, %a) do (%i : i64[], %h : f32[1, 4, 5, 6]) {
      %c = conv2d(%h, %w)
      %s = add(%c, %outer)
      %next = increment(%i)
      %more = less_than(%next, %turns)
      yield(%more, %next, %s)
    }
    fetch(%y) {name = "y"}
  })");
  program.set_weight("w", wave({4, 4, 1, 1}));
  for (const int64_t turns : {0, 3}) {
    expect_same_on_both_paths(program,
                              {{"x", wave({1, 4, 5, 6})}, {"turns", Tensor::of<int64_t>({}, {turns})}}, 1);
  }
}

}  // namespace
}  // namespace pirogue
