// Every gradient is the slope that finite differences show, and is the same under any sharding.

#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "interpreter/inspect/compare.h"
#include "ir/host_tensor.h"
#include "ir/term.h"
#include "ir/text.h"
#include "tests/suites/case_runner.h"
#include "tests/suites/tested_device.h"
#include "tests/support/ops_named.h"
#include "tests/support/programs.h"

namespace pirogue::testing {
namespace {

// A generated program with a loss, a weighted sum of its outputs, and that loss's gradient by each input of
// f64.
class Differentiated {
 public:
  explicit Differentiated(Case generated)
      : module_(std::move(generated.module)), seed_(generated.seed), random_(~seed_) {
    Values outputs, sources;
    for (Op& op : module_.body.ops) {
      if (op.is(OpKind::Fetch) && holds_doubles(op.operands[0])) outputs.push_back(op.operands[0]);
      if (op.is(OpKind::Parameter) && holds_doubles(op.results[0])) make_input(op);
      if (!op.is(OpKind::Data)) continue;
      Tensor value = generated.values.at(op.results[0]);
      if (holds_doubles(op.results[0])) {
        // Generated values tie, and lie where functions have kinks.
        value = sum_of(value, noise(value.shape(), 0.01, 0.1), 1);
        sources.push_back(op.results[0]);
        names_.push_back(op.attrs.string("name"));
      }
      inputs_.emplace(op.attrs.string("name"), value);
    }
    if (outputs.empty()) names_.clear();
    if (is_empty()) return;
    std::erase_if(module_.body.ops, [](const Op& op) { return op.is(OpKind::Fetch); });
    Emitter emitter(module_, module_.body, "loss");
    Terms sums;
    for (const Term& output : terms_of(emitter, outputs))
      sums.push_back((output * Term(emitter, emitter.constant(noise(output.shape(), -1, 1)))).op("sum"));
    sources.insert(sources.begin(), of_all("add_n", sums).id());
    emitter.emit("fetch", {sources[0]}, {{"name", "loss"}});
    for (const ValueId id : emitter.emit_all("grad", sources))
      emitter.emit("fetch", {id}, {{"name", fmt::format("g{}", id)}});
  }

  bool is_empty() const { return names_.empty(); }
  std::string text() const { return fmt::format("seed {}:\n{}", seed_, print_module(module_)); }

  // On one rank. Nothing if a gradient is too large to be checked.
  std::optional<std::vector<Tensor>> plain_results() {
    Module plain = module_;
    plain.meshes.clear();
    for (Value& value : plain.values) value.sharding.reset();
    plain_.emplace(Model(Program(plain), {.threads = 1, .reference_kernels = true}));
    std::vector<Tensor> results = plain_->run(inputs_);
    for (const Tensor& result : results) {
      if (!std::ranges::all_of(to_doubles(result), [](double number) { return std::fabs(number) < 1e5; }))
        return std::nullopt;
    }
    return results;
  }

  // For each input, the slope in a random direction against the central difference. Empty if all agree.
  std::string fault_by_differences(const std::vector<Tensor>& results) {
    for (size_t i = 0; i < names_.size(); ++i) {
      const Tensor value = std::get<Tensor>(inputs_.at(names_[i])), direction = noise(value.shape(), -1, 1);
      const Floats gradient = to_doubles(results[i + 1]);
      const double slope =
          std::inner_product(gradient.begin(), gradient.end(), direction.values<double>().begin(), 0.0);
      const auto loss_at = [&](double step) {
        Inputs moved = inputs_;
        moved[names_[i]] = sum_of(value, direction, step);
        return plain_->run(moved)[0].values<double>()[0];
      };
      const auto differs_at = [&](double step) {
        return !(std::fabs((loss_at(step) - loss_at(-step)) / (2 * step) - slope) <=
                 1e-5 * (1 + std::fabs(slope)));
      };
      // The longer step may cross a kink, and the shorter may drown in rounding.
      if (differs_at(1e-5) && differs_at(1e-7))
        return fmt::format("by {}, the slope is {}, but differences give {}", names_[i], slope,
                           (loss_at(1e-6) - loss_at(-1e-6)) / 2e-6);
    }
    return {};
  }

  std::string fault_when_sharded(const std::vector<Tensor>& expected) const {
    Program program(module_);
    program.set_schedule({.micro_batches = 1 + static_cast<int>(seed_ % 3),
                          .recompute = seed_ % 4 == 1 ? Strings{"*"} : Strings{}});
    const std::vector<Tensor> actual =
        Session(Model(program, on_tested_device({.threads = 1}, seed_))).run(inputs_);
    for (size_t i = 0; i < expected.size(); ++i) {
      const Difference difference = compare(actual[i], expected[i], 1e-9);
      if (difference.first && !(difference.max_abs_error < 1e-9))
        return fmt::format("output {}: {}", i, difference.description);
    }
    return {};
  }

 private:
  bool holds_doubles(ValueId id) const {
    return module_.type(id).dtype == DType::F64 && module_.type(id).is_static();
  }

  void make_input(Op& parameter) {
    module_.weights.erase(parameter.attrs.string("name"));
    parameter.name = "data";
    parameter.def = find_op("data");
    Emitter(module_, module_.body).check(parameter, {module_.type(parameter.results[0])});
  }

  Tensor noise(const Shape& shape, double low, double high) {
    Tensor tensor(DType::F64, shape);
    for (double& value : tensor.values<double>())
      value = low + (high - low) * static_cast<double>(random_.between(0, 1 << 30)) / (1 << 30);
    return tensor;
  }

  static Tensor sum_of(const Tensor& x, const Tensor& y, double factor) {
    Tensor total = clone(x);
    for (int64_t i = 0; i < x.size(); ++i) total.values<double>()[i] += factor * y.values<double>()[i];
    return total;
  }

  Module module_;
  uint64_t seed_;
  Random random_;
  Inputs inputs_;
  Strings names_;  // of the inputs that have gradients
  std::optional<Session> plain_;
};

bool lacks_gradient(const Error& error) {
  return std::string_view(error.what()).find("has no gradient") != std::string_view::npos ||
         std::string_view(error.what()).find("no gradient can pass") != std::string_view::npos;
}

// An op is covered by being declared with examples.
TEST(Gradients, OfEveryOp) {
  const int64_t rounds = setting("PIROGUE_TEST_ROUNDS", 1);
  const char* only = std::getenv("PIROGUE_TEST_OP");
  std::set<std::string> without;
  int checked = 0;
  for (const OpDef& def : all_ops()) {
    if (def.has(kInternal) || def.name == "stop_gradient" || (only != nullptr && def.name != only)) continue;
    // A slow device takes one example of each op.
    for (const std::string& example :
         std::span(def.examples).first(std::min<size_t>(def.examples.size(), tested_share(8)))) {
      for (int64_t attempt = 0, done = 0; done < rounds && attempt < rounds * 10; ++attempt) {
        ProgramGenerator generator(std::hash<std::string>()(def.name + example) + attempt, true);
        if (!generator.add(def, example)) continue;
        Differentiated program(generator.finish(1 + static_cast<int>((done + example.size()) % 2)));
        if (program.is_empty()) break;
        try {
          const std::optional<std::vector<Tensor>> results = program.plain_results();
          if (!results) continue;
          std::string fault = program.fault_by_differences(*results);
          if (fault.empty()) fault = program.fault_when_sharded(*results);
          EXPECT_TRUE(fault.empty()) << def.name << ": " << fault << "\n" << program.text();
          ++checked;
          done = fault.empty() ? done + 1 : rounds;
        } catch (const Error& error) {
          EXPECT_TRUE(lacks_gradient(error)) << def.name << ": " << error.what() << "\n" << program.text();
          // One that expands is reported at its own place, under the name of the part that is at fault.
          EXPECT_THAT(error.what(), ::testing::HasSubstr(def.expand == nullptr ? def.name : "generated:0: "));
          without.insert(def.name);
          break;
        }
      }
    }
  }
  if (only != nullptr) return;
  EXPECT_GT(checked, 100);
  // docs/training.md lists them.
  EXPECT_THAT(without,
              ::testing::ElementsAre("box_coder", "cumsum_segments", "eigh", "eigvalsh", "lstsq", "lu",
                                     "lu_unpack", "psroi_pool", "qr", "roi_align", "roi_pool", "sum_segments",
                                     "svd", "viterbi_decode", "warpctc", "yolo_box"));
}

TEST(Gradients, OfRandomPrograms) {
  const int64_t first = setting("PIROGUE_TEST_SEED", 0),
                count = setting("PIROGUE_TEST_PROGRAMS", tested_share(60));
  int faults = 0;
  int64_t checked = 0;
  for (int64_t seed = first; checked < count && seed < first + 4 * count + 20 && faults < 8; ++seed) {
    ProgramGenerator generator(seed, true);
    Random random(~seed);
    for (int64_t ops = random.between(1, 12); ops > 0;) ops -= generator.add_any() ? 1 : 0;
    Case generated = generator.finish(static_cast<int>(random.between(2, 6)));
    // Differences cannot see that a gradient is stopped, and drown in the rounding of anything narrower.
    const bool is_smooth =
        ops_named(generated.module, "stop_gradient").empty() && ops_named(generated.module, "cast").empty();
    Differentiated program(std::move(generated));
    if (program.is_empty()) continue;
    std::string fault;
    try {
      const std::optional<std::vector<Tensor>> results = program.plain_results();
      if (!results) continue;
      if (is_smooth) fault = program.fault_by_differences(*results);
      if (fault.empty()) fault = program.fault_when_sharded(*results);
      ++checked;
    } catch (const Error& error) {
      if (!lacks_gradient(error)) fault = error.what();
    }
    EXPECT_TRUE(fault.empty()) << fault << "\n" << program.text();
    faults += fault.empty() ? 0 : 1;
  }
  EXPECT_EQ(checked, count);
}

std::vector<double> gradient_of(const std::string& ops, const std::vector<double>& x) {
  const Program program = program_on(
      2,
      fmt::format("%x = data() {{name = \"x\"}} : f64[{}] @m[p]\n{}\n%y = grad(%loss, %x)", x.size(), ops));
  return to_doubles(
      Session(Model(program, on_tested_device())).run({{"x", Tensor::of({std::ssize(x)}, x)}})[0]);
}

TEST(Gradients, PassLoopsAndBranches) {
  // Three turns of v *= x make x^4.
  std::string loop = loop_of(3, "%x", "f64[3]", "%next = multiply(%v, %x)");
  loop.replace(loop.find("%y"), 2, "%power");
  EXPECT_THAT(gradient_of(loop + "\n%loss = sum(%power)", {1, 2, -3}), ::testing::ElementsAre(4, 32, -108));

  const std::string branch = R"(%total = sum(%x)
      %zero = full() {shape = [], value = 0, dtype = "f64"}
      %is_positive = greater_than(%total, %zero)
      %z = if(%is_positive) : f64[2] then { %a = square(%x) yield(%a) } else { %b = scale(%x) {scale = 5} yield(%b) }
      %loss = sum(%z))";
  EXPECT_THAT(gradient_of(branch, {1, 2}), ::testing::ElementsAre(2, 4));
  EXPECT_THAT(gradient_of(branch, {1, -2}), ::testing::ElementsAre(5, 5));
}

TEST(Gradients, StopWhereTheyAreTold) {
  EXPECT_THAT(gradient_of("%c = stop_gradient(%x)\n%z = multiply(%x, %c)\n%loss = sum(%z)", {3, 4}),
              ::testing::ElementsAre(3, 4));
}

TEST(Gradients, OfFormulasStayFiniteAtTheirEdges) {
  using ::testing::ElementsAre;
  EXPECT_THAT(gradient_of("%loss = frobenius_norm(%x)", {0, 0}), ElementsAre(0, 0));
  for (const std::string op : {"clip_by_norm(%x) {", "renorm(%x) {p = 2.0, axis = 0, "})
    EXPECT_THAT(gradient_of("%z = " + op + "max_norm = 1.0}\n%loss = sum(%z)", {0, 0}), ElementsAre(1, 1));
  EXPECT_THAT(gradient_of("%c = stop_gradient(%x)\n%z = bce_loss(%x, %c)\n%loss = sum(%z)", {0, 1}),
              ElementsAre(0, 0));
  EXPECT_THAT(gradient_of("%z = logcumsumexp(%x)\n%loss = sum(%z)", {-INFINITY, 1}), ElementsAre(0, 1));
}

TEST(Gradients, CanBeTakenOfGradients) {
  EXPECT_THAT(gradient_of("%c = pow(%x) {y = 3}\n%s = sum(%c)\n%g = grad(%s, %x)\n%loss = sum(%g)", {1, -2}),
              ::testing::ElementsAre(6, -12));
}

}  // namespace

}  // namespace pirogue::testing
