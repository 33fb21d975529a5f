#include "tests/cuda/kernels/fused_programs.h"

#include <cmath>
#include <map>

#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/text.h"
#include "kernels/cuda/kernel.h"
#include "kernels/cuda/target.h"
#include "passes/load_time.h"
#include "passes/pass.h"
#include "passes/pipeline.h"

namespace pirogue::device_test {
namespace {

Module parsed(std::string body, DType dtype) {
  for (size_t at = 0; (at = body.find("T[", at)) != std::string::npos;) body.replace(at, 1, to_string(dtype));
  for (size_t at = 0; (at = body.find("\"T\"", at)) != std::string::npos;)
    body.replace(at + 1, 1, to_string(dtype));
  return parse_module("program {\n" + body + "\nfetch(%y) {name = \"y\"}\n}", "test.pir");
}

// Inputs depend only on their names. One called "positive" is so, and one called "spoiled" starts with a NaN.
// Those of f32 use all their bits, so that a product in TF32 shows. The others are exact in 16 bits.
Tensor result_of(const Module& module, DType tested, const KernelLibrary& kernels) {
  cpu::ThreadPool pool(1);
  std::map<ValueId, Tensor> values;
  for (const Op& op : module.body.ops) {
    if (op.name == "fetch") return values.at(op.operands[0]);
    if (op.name == "data" || op.name == "parameter") {
      const std::string& name = op.attrs.string("name");
      const Type& type = module.type(op.results[0]);
      Random random(std::hash<std::string>()(name));
      const double least = name == "positive" ? 1 : -0.5;
      Tensor tensor = testing::random_tensor(random, {DType::F32, type.shape}, least, least + 1.125);
      if (tested == DType::F32) {
        for (float& value : tensor.values<float>())
          value *= 1 + static_cast<float>(random.between(1, 4095)) * 0x1p-22F;
      }
      if (name == "spoiled") tensor.values<float>()[0] = NAN;
      values[op.results[0]] = converted(tensor, type.dtype);
    } else if (op.name == "constant") {
      values[op.results[0]] = *op.attrs.at("value").get_if<Tensor>();
    } else {
      std::vector<Tensor> operands;
      for (const ValueId id : op.operands) operands.push_back(id == kNoValue ? Tensor() : values.at(id));
      const std::vector<Tensor> results = evaluate(kernels, signature_of(module, op), operands, pool);
      for (size_t i = 0; i < results.size(); ++i) values[op.results[i]] = results[i];
    }
  }
  return {};
}

// %s is the product with its bias.
std::string linear(int rows, int depth, int columns) {
  return input("x", fmt::format("{}, {}", rows, depth)) + weight("w", fmt::format("{}, {}", depth, columns)) +
         weight("b", std::to_string(columns)) + input("r", fmt::format("{}, {}", rows, columns)) +
         "%p = matmul(%x, %w)\n%s = add(%p, %b)\n";
}

// The same of a channels-last image.
std::string convolution(int channels, const std::string& filter, int outputs, const std::string& attrs) {
  return input("x", fmt::format("2, 6, 5, {}", channels)) + weight("w", filter) +
         weight("b", std::to_string(outputs)) + input("r", fmt::format("2, 6, 5, {}", outputs)) +
         "%p = conv2d(%x, %w) {data_format = \"NHWC\", " + attrs + "}\n%s = add(%p, %b)\n";
}

std::vector<FusedProgram> make_programs() {
  const std::string with_residual = "%t = add(%s, %r)\n%y = relu(%t)";
  const std::string scaled_last = "%t = hardswish(%s)\n%y = scale(%t) {scale = 0.5, bias = 0.25}";
  const std::string scaled_first = "%t = add(%s, %r)\n%u = multiply(%t, %b)\n%y = relu(%u)";
  std::vector<FusedProgram> programs;
  for (const std::string& start :
       {linear(1, 72, 9), linear(3, 64, 16), linear(19, 70, 24), linear(5, 3, 7)}) {
    for (const std::string& end :
         {with_residual, scaled_last, scaled_first, std::string("%y = gelu(%s) {approximate = true}")})
      programs.push_back({start + end, {"fused_matmul"}});
  }
  for (const char* activation :
       {"relu6", "leaky_relu", "hardsigmoid", "sigmoid", "silu", "tanh", "gelu", "exp"})
    programs.push_back({linear(6, 8, 8) + fmt::format("%y = {}(%s)", activation), {"fused_matmul"}});
  programs.push_back(
      {input("x", "1, 64") + input("w", "64, 5") + "%p = matmul(%x, %w)\n%y = relu(%p)", {"fused_matmul"}});
  programs.push_back({input("x", "2, 3, 8") + weight("w", "8, 3, 2, 4") + weight("b", "3, 2, 4") +
                          "%p = einsum(%x, %w) {equation = \"bte,eshd->btshd\"}\n%y = add(%p, %b)",
                      {"fused_matmul"}});

  for (const std::string& end : {with_residual, scaled_last, scaled_first, std::string("%y = add(%s, %r)")}) {
    programs.push_back({convolution(8, "8, 8, 3, 3", 8, "paddings = [1, 1]") + end, {"fused_conv2d"}});
    programs.push_back({convolution(5, "6, 5, 2, 3", 6, "paddings = [0, 1, 2, 0]") + end, {"fused_conv2d"}});
    programs.push_back(
        {convolution(6, "4, 3, 3, 1", 4, "paddings = [2, 0], dilations = [2, 1], groups = 2") + end,
         {"fused_conv2d"}});
    programs.push_back({convolution(8, "16, 8, 1, 1", 16, "groups = 1") + end, {"fused_conv2d"}});
    programs.push_back({convolution(16, "16, 1, 3, 3", 16, "paddings = [1, 1], groups = 16") + end,
                        {"fused_depthwise_conv2d"}});
    programs.push_back({convolution(3, "3, 1, 3, 2", 3, "paddings = [2, 0, 0, 1], groups = 3") + end,
                        {"fused_depthwise_conv2d"}});
  }
  programs.push_back({input("x", "1, 8, 7, 6") + weight("w", "8, 8, 3, 3") + weight("positive", "8") +
                          weight("b", "8") +
                          "%p = conv2d(%x, %w) {strides = [2, 2]}\n%n = batch_norm(%p, %b, %positive, "
                          "%positive, %b)\n%y = relu(%n)",
                      {"transpose", "fused_conv2d", "transpose"}});
  programs.push_back(
      {input("x", "1, 3, 4, 8") + weight("w", "8, 5, 2, 2") +
           "%p = conv2d_transpose(%x, %w) {strides = [2, 2], data_format = \"NHWC\"}\n%y = sigmoid(%p)",
       {"fused_conv2d", "transpose"}});
  return programs;
}

}  // namespace

std::string input(const std::string& name, const std::string& dims) {
  return fmt::format("%{0} = data() {{name = \"{0}\"}} : T[{1}]\n", name, dims);
}

std::string weight(const std::string& name, const std::string& dims) {
  return fmt::format("%{0} = parameter() {{name = \"{0}\"}} : T[{1}]\n", name, dims);
}

const std::vector<FusedProgram>& fused_programs() {
  static const std::vector<FusedProgram> programs = make_programs();
  return programs;
}

std::string difference_when_fused(const FusedProgram& program, DType dtype, const KernelLibrary& kernels) {
  Module module = parsed(program.body, dtype);
  const PassContext context{.target = kCudaTarget};
  specialize(module, context);
  PassManager({"choose-layout", "hoist", "fuse-layers", "lower", "fuse"}).run(module, context);
  verify(module);
  const std::vector<bool> load_time = find_load_time_values(module);
  Strings ops;
  for (const Op& op : module.body.ops) {
    if (!op.def->is_structural() && !op.def->has(kView) && !load_time[op.results[0]]) ops.push_back(op.name);
  }
  if (ops != program.ops) return "it becomes\n" + print_module(module);
  const Tensor expected =
      converted(result_of(parsed(program.body, DType::F64), dtype, reference_kernels()), dtype);
  return ops_test::difference(result_of(module, dtype, kernels), expected).substr(0, 400);
}

std::string relu_of_nan_difference(const KernelLibrary& kernels) {
  const std::string ending = weight("b", "32") + "%s = add(%p, %b)\n%y = relu(%s)";
  const auto convolution = [&](const char* filter) {
    return FusedProgram{input("spoiled", "1, 4, 4, 32") + weight("w", filter) +
                            "%p = conv2d(%spoiled, %w) {data_format = \"NHWC\"}\n" + ending,
                        {"fused_conv2d"}};
  };
  std::string found;
  for (const FusedProgram& program : {FusedProgram{input("spoiled", "16, 32") + weight("w", "32, 32") +
                                                       "%p = matmul(%spoiled, %w)\n" + ending,
                                                   {"fused_matmul"}},
                                      convolution("32, 32, 1, 1"), convolution("32, 32, 3, 3")}) {
    for (const DType dtype : {DType::F32, DType::F16, DType::BF16})
      found += difference_when_fused(program, dtype, kernels);
  }
  return found;
}

}  // namespace pirogue::device_test
