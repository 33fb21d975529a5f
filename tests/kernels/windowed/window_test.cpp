// A window must hold what a range of the result depends on, and nothing else. What it depends on is found by
// changing one item of the operand at a time.

#include <set>

#include "ir/emitter.h"
#include "ir/sharding/rule.h"
#include "tests/kernels/windowed/expect.h"

namespace pirogue::windowed_test {
namespace {

constexpr int64_t kLength = 11;

struct Case {
  const char* op;
  Attrs attrs;
  int64_t filter_width = 0;
  size_t rank = 4;
};

// The op along the last dim of an operand that has only that dim.
class Line {
 public:
  explicit Line(const Case& test) : test_(test), shape_(test.rank, 1) {
    shape_.back() = kLength;
    if (test.filter_width > 0) filter_ = floats({1, 1, 1, test.filter_width}, Floats(test.filter_width, 1));
  }

  Factor factor() const {
    Module module;
    Emitter emitter(module, module.body);
    Values operands = {emitter.constant(counting(shape_))};
    if (filter_) operands.push_back(emitter.constant(*filter_));
    emitter.emit(test_.op, operands, test_.attrs);
    const Rule rule = rule_of(signature_of(module, module.body.ops.back()));
    return rule.factors[rule.results[0].back().at(0)];
  }

  // The result for an operand that is 1 at `index`, and otherwise 0.
  Floats response(int64_t index) const {
    Tensor x(DType::F32, shape_);
    x.values<float>()[index] = 1;
    return to_doubles(run(test_.op, {x, filter_}, test_.attrs));
  }

 private:
  const Case& test_;
  Shape shape_;
  std::optional<Tensor> filter_;
};

std::set<int64_t> indices_in(const Window& window) {
  std::set<int64_t> indices;
  for (const pirogue::Run& run : window) {
    for (int64_t i = 0; i < run.count; ++i) indices.insert(run.start + i * run.step);
  }
  return indices;
}

void expect_exact_windows(const Case& test) {
  const Line line(test);
  const Factor factor = line.factor();
  ASSERT_EQ(factor.kind, FactorKind::Windowed) << test.op;
  std::vector<Floats> responses;
  for (int64_t index = 0; index < kLength; ++index) responses.push_back(line.response(index));
  for (int64_t begin = 0; begin < factor.size; ++begin) {
    std::set<int64_t> needed;
    for (int64_t last = begin; last < factor.size; ++last) {
      for (int64_t index = 0; index < kLength; ++index) {
        if (responses[index][last] != 0) needed.insert(index);
      }
      ASSERT_EQ(indices_in(factor.window(0, {begin, last + 1})), needed)
          << test.op << " " << to_string(test.attrs) << ", results " << begin << " to " << last;
    }
  }
}

TEST(Windows, HoldJustWhatIsRead) {
  const Case cases[] = {
      {"strided_slice", {{"axes", 3}, {"starts", -2}, {"ends", 0}, {"strides", -3}}},
      {"roll", {{"axis", 3}, {"shifts", 4}}},
      {"flip", {{"axis", 3}}},
      {"tile", {{"repeat_times", 3}}},
      {"pad", {{"paddings", Ints{0, 0, 0, 0, 0, 0, 4, -2}}}},
      {"pad3d", {{"paddings", Ints{4, 2, 0, 0, 0, 0}}, {"mode", "reflect"}}, 0, 5},
      {"pad3d", {{"paddings", Ints{4, 2, 0, 0, 0, 0}}, {"mode", "replicate"}}, 0, 5},
      {"conv2d", {{"paddings", Ints{0, 5}}}, 3},
      {"conv2d", {{"strides", Ints{1, 2}}}, 1},
      {"conv2d", {{"strides", Ints{1, 3}}, {"paddings", Ints{0, 1}}}, 2},
      {"conv2d", {{"strides", Ints{1, 2}}, {"dilations", Ints{1, 2}}, {"paddings", Ints{0, 3}}}, 3},
      {"conv2d_transpose", {{"strides", Ints{1, 2}}, {"paddings", Ints{0, 1}}}, 4},
      {"conv2d_transpose", {{"strides", Ints{1, 3}}}, 1},
      {"pool2d", {{"kernel_size", Ints{1, 3}}, {"strides", Ints{1, 3}}, {"ceil_mode", true}}},
      {"pool2d", {{"kernel_size", Ints{1, 4}}, {"adaptive", true}}},
      {"nearest_interp", {{"out_h", 1}, {"out_w", 4}}},
      {"nearest_interp", {{"out_h", 1}, {"out_w", 25}}},
      {"bilinear_interp", {{"out_h", 1}, {"out_w", 2}, {"align_corners", false}, {"align_mode", 0}}},
  };
  for (const Case& test : cases) expect_exact_windows(test);
}

}  // namespace
}  // namespace pirogue::windowed_test
