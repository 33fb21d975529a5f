// Times every declared op on one thread, and lists those that are far from the machine's limit.

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <regex>

#include "interpreter/compile/model_impl.h"
#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/op_def.h"
#include "ir/support/error.h"
#include "ir/text/syntax.h"
#include "kernels/cpu/machine_limits.h"
#include "passes/op_work.h"
#include "pirogue/pirogue.h"

namespace pirogue {
namespace {

constexpr int64_t kElements = 1 << 20;  // in the largest tensor of an example
constexpr double kSlowShare = 0.1;

// Uses from real models, written as examples are, for the ops whose cost depends on more than size. An
// operand followed by `!` is a weight.
constexpr std::pair<const char*, const char*> kModelUses[] = {
    {"argmax", "f32[1, 512, 512, 2] {axis = 3}"},
    {"argmax", "f32[1, 19, 256, 256] {axis = 1}"},
    {"bilinear_interp", "f32[1, 3, 356, 244] {out_h = 712, out_w = 488}"},
    {"nearest_interp", "f32[1, 64, 80, 80] {out_h = 160, out_w = 160}"},
    {"conv2d", "f32[1, 128, 56, 56], f32[128, 128, 3, 3]! {paddings = [2, 2], dilations = [2, 2]}"},
    {"conv2d", "f32[1, 128, 56, 56], f32[128, 4, 3, 3]! {paddings = [1, 1], groups = 32}"},
    {"conv2d_transpose", "f32[1, 64, 80, 80], f32[64, 64, 2, 2]! {strides = [2, 2]}"},
    {"conv3d", "f32[1, 64, 16, 28, 28], f32[64, 64, 3, 3, 3]! {paddings = [1, 1, 1]}"},
    {"conv3d_transpose", "f32[1, 64, 8, 28, 28], f32[64, 32, 2, 2, 2]! {strides = [2, 2, 2]}"},
    {"deformable_conv",
     "f32[1, 256, 38, 38], f32[1, 18, 38, 38], f32[256, 256, 3, 3]!, f32[1, 9, 38, 38] {paddings = [1, 1]}"},
    {"depthwise_conv2d", "f32[1, 128, 56, 56], f32[128, 1, 3, 3]! {paddings = [1, 1], groups = 128}"},
    {"depthwise_conv2d_transpose",
     "f32[1, 24, 80, 64], f32[64, 1, 8, 8]! {paddings = [2, 2], strides = [4, 4], groups = 64, data_format = "
     "\"NHWC\"}"},
    {"grid_sample", "f32[1, 3, 712, 488], f32[1, 712, 488, 2] in -1..1"},
    {"nms", "f32[4096, 4] in 0..1 {threshold = 0.5}"},
    {"matrix_nms",
     "f32[1, 7581, 4] in 0..1, f32[1, 80, 7581] in -99..1 {score_threshold = 0.01, nms_top_k = -1, "
     "keep_top_k = 100}"},
    {"inverse", "f32[256, 256]"},
    {"det", "f32[256, 256]"},
    {"slogdet", "f32[256, 256]"},
    {"variates", R"(f32[16384] in 0..1, f32[16384] in 1..9 {distribution = "poisson"})"},
    {"mean", "f32[1, 64, 128, 128] {axis = [1]}"},
    {"mean", "f32[1, 128, 128, 64] {axis = [3]}"},
    {"mean", "f32[8, 2048, 7, 7] {axis = [2, 3]}"},
    {"multiclass_nms3",
     "f32[1, 22743, 4] in 0..1, f32[1, 80, 22743] in 0..1 {score_threshold = 0.01, nms_top_k = 1000, "
     "keep_top_k = 100}"},
    {"pool2d", "f32[1, 64, 112, 112] {kernel_size = [3, 3], strides = [2, 2], paddings = [1, 1]}"},
    {"rnn",
     R"(f32[40, 16, 128], f32[1, 16, 128], f32[1, 16, 128], i32[16] in 20..41, f32[512, 128]!, f32[512, 128]!, f32[512]!, f32[512]! {mode = "LSTM", hidden_size = 128})"},
    {"roi_align",
     "f32[1, 256, 80, 120], f32[300, 4] in 0..80, i32[1] in 300..301 {pooled_height = 7, pooled_width = 7, "
     "sampling_ratio = 2}"},
    {"softmax", "f32[1, 512, 512, 2]"},
    {"softmax", "f32[1, 19, 256, 256] {axis = 1}"},
    {"softmax", "f32[1024, 1024]"},
    {"transpose", "f32[1, 256, 56, 56] {perm = [0, 2, 3, 1]}"},
    {"transpose", "f32[1, 64, 64, 256] {perm = [0, 3, 1, 2]}"},
    {"yolo_box",
     "f32[1, 255, 76, 76], i32[1, 2] in 608..609 {anchors = [10, 13, 16, 30, 33, 23], class_num = 80}"},
};

// A program of one op.
class OpUse {
 public:
  OpUse(const std::string& name, const std::string& example) {
    const size_t brace = std::min(example.find('{'), example.size());
    const std::string types = example.substr(0, brace);
    const std::regex operand(R"(none|(\w+\[[^\]]*\])(!?)(?: in (-?\d+)\.\.(-?\d+))?)");
    std::string text = "program {\n";
    Strings names;
    for (std::sregex_iterator match(types.begin(), types.end(), operand), end; match != end; ++match) {
      const std::string own = fmt::format("x{}", names.size());
      names.push_back((*match)[1].matched ? "%" + own : "none");
      if (!(*match)[1].matched) continue;
      text += fmt::format("%{0} = {1}() {{name = \"{0}\"}} : {2}\n", own,
                          match->length(2) > 0 ? "parameter" : "data", match->str(1));
      ranges_.push_back((*match)[3].matched ? std::pair(std::stod(match->str(3)), std::stod(match->str(4)))
                                            : std::pair(-2.0, 2.0));
    }
    Module module = Program::parse(text + "}").module();
    add_op(module, name, names, example.substr(brace));
    program_.emplace(std::move(module));
  }

  int64_t largest_tensor() const {
    int64_t largest = 0;
    for (const Value& value : program_->module().values) largest = std::max(largest, value.type.size());
    return largest;
  }

  const OpWork& work() const { return work_; }

  // The least of some runs.
  double seconds() {
    Inputs inputs;
    const Module module = program_->module();
    for (size_t i = 0; i < ranges_.size(); ++i) {
      const Op& source = module.body.ops[i];
      const Tensor value = filled(module.type(source.results[0]), ranges_[i]);
      if (source.is(OpKind::Parameter)) program_->set_weight(source.attrs.string("name"), value);
      if (source.is(OpKind::Data)) inputs[source.attrs.string("name")] = value;
    }
    Session session(Model(*program_, {.threads = 1}));
    std::vector<Tensor> outputs = session.run(inputs);
    // An op that expands shows its products only then.
    double products = 0;
    const Module expanded = model_of(session)->specialized(model_of(session)->types_of(inputs));
    for (const Op& part : expanded.body.ops)
      products += part.def->has(kSumsProducts) ? op_work(signature_of(expanded, part)).flops : 0;
    work_.flops = std::max(work_.flops, products);
    double least = INFINITY;
    for (double spent = 0; spent < 0.02; spent += least) {
      const auto start = std::chrono::steady_clock::now();
      session.run_into(inputs, outputs);
      least =
          std::min(least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return least;
  }

 private:
  void add_op(Module& module, const std::string& name, const Strings& operands, const std::string& attrs) {
    Op op;
    op.name = name;
    ValueId next = 0;
    for (const std::string& operand : operands) op.operands.push_back(operand == "none" ? kNoValue : next++);
    text::Lexer lexer(attrs, name);
    if (!attrs.empty()) {
      lexer.list("{", "}", [&] {
        const std::string attr = lexer.name_of(lexer.take());
        lexer.expect("=");
        op.attrs.set(attr, text::read_attribute(lexer, {}));
      });
    }
    Emitter emitter(module, module.body);
    const Values results = emitter.add(std::move(op));
    work_ = op_work(signature_of(module, module.body.ops.back()));
    for (const ValueId id : results) emitter.emit("fetch", {id}, {{"name", fmt::format("y{}", id)}});
  }

  Tensor filled(const Type& type, std::pair<double, double> range) {
    Floats values(type.size());
    for (double& value : values) value = std::uniform_real_distribution(range.first, range.second)(random_);
    if (!is_float(type.dtype) && !is_complex(type.dtype))
      std::ranges::for_each(values, [](double& value) { value = std::floor(value); });
    return converted(Tensor::of(type.shape, values), type.dtype);
  }

  std::vector<std::pair<double, double>> ranges_;
  std::optional<Program> program_;
  OpWork work_;
  std::minstd_rand random_;
};

// With the same size for every $name, as large as it can be.
std::string enlarged(const OpDef& op) {
  std::string best;
  for (int64_t size = 4; size <= kElements; size *= 2) {
    const std::string example =
        std::regex_replace(op.examples[0], std::regex(R"(\$\w+)"), std::to_string(size));
    if (OpUse(op.name, example).largest_tensor() > kElements || example == best) break;
    best = example;
  }
  return best;
}

void time_ops(const Strings& only) {
  cpu::ThreadPool pool(1);
  const cpu::MachineLimits limits = cpu::measure_limits(pool);
  std::vector<std::pair<double, std::string>> rows;
  for (const OpDef& op : all_ops()) {
    if (op.has(kInternal) || op.examples.empty() || (!only.empty() && std::ranges::count(only, op.name) == 0))
      continue;
    try {
      Strings examples;
      for (const auto& [name, example] : kModelUses) {
        if (name == op.name) examples.emplace_back(example);
      }
      if (examples.empty()) examples.push_back(enlarged(op));
      for (const std::string& example : examples) {
        OpUse use(op.name, example);
        if (use.work().bytes == 0 || use.largest_tensor() < kElements / 64)
          continue;  // a view, or of a fixed size
        const double seconds = use.seconds();
        const double least =
            std::max(limits.flops > 0 ? use.work().flops / limits.flops : 0, use.work().bytes / limits.bytes);
        rows.emplace_back(least / seconds,
                          fmt::format("{:9.3f} ms  {} {}", seconds * 1000, op.name, example.substr(0, 100)));
      }
    } catch (const Error& error) {
      fmt::print("{} is not timed: {}\n", op.name, error.what());
    }
  }
  std::ranges::sort(rows);
  for (const auto& [share, text] : rows) {
    if (share < kSlowShare || !only.empty()) fmt::print("{:5.1f}% {}\n", 100 * share, text);
  }
  fmt::print("{} of {} uses are under {}% of their limit, of {:.0f} GFLOP/s or a copy at {:.0f} GB/s\n",
             std::ranges::count_if(rows, [](const auto& row) { return row.first < kSlowShare; }), rows.size(),
             100 * kSlowShare, limits.flops / 1e9, limits.bytes / 1e9);
}

}  // namespace
}  // namespace pirogue

int main(int argc, char** argv) { pirogue::time_ops({argv + 1, argv + argc}); }
