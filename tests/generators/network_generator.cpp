#include "tests/generators/network_generator.h"

#include <numeric>
#include <utility>

#include "pirogue/pirogue.h"
#include "tests/generators/random.h"

namespace pirogue::testing {
namespace {

constexpr int64_t kWidth = 8, kWords = 11;

// Both programs come of one seed. The plain one only leaves the annotations out.
class NetworkWriter {
 public:
  NetworkWriter(uint64_t seed, bool is_scaled)
      : random_(seed), is_scaled_(is_scaled), texts_(random_.between(2, 9)), tokens_(random_.between(2, 5)) {
    int ranks = 0;
    const int64_t stages = random_.pick<int64_t>({1, 1, 2, 2, 3});
    for (int64_t stage = 0; stage < stages; ++stage) {
      const std::vector<std::string> shapes = {"dp=1,tp=1,cp=1", "dp=2,tp=1,cp=1", "dp=1,tp=2,cp=1",
                                               "dp=1,tp=1,cp=2", "dp=3,tp=1,cp=1", "dp=2,tp=2,cp=1",
                                               "dp=1,tp=1,cp=3"};
      const Mesh shape = Mesh::parse(shapes[random_.between(0, stages == 1 ? 6 : stages == 2 ? 5 : 3)]);
      std::vector<int> own(shape.size());
      std::iota(own.begin(), own.end(), std::exchange(ranks, ranks + shape.size()));
      meshes_.emplace_back(shape.axes(), own, fmt::format("s{}", stage));
    }
  }

  Program run() {
    const Expr table = weight("table", {kWords, kWidth}, random_.one_in(2) ? "[tp, _]" : "[_, _]");
    Expr x = embedding(on(b_.input("ids", DType::I64, {kDynamic, tokens_}), "[dp, cp]"), table);
    const Expr first = x;
    for (stage_ = 0; stage_ < meshes_.size(); ++stage_) {
      if (stage_ > 0 && !random_.one_in(3)) x = on(x * 1.0, "[dp, cp, _]");
      for (int64_t layers = random_.between(1, 3); layers > 0; --layers) x = layer(x);
    }
    --stage_;
    b_.set_scope("head");
    if (random_.one_in(5)) x = x + first;
    const Expr logits =
        matmul(x, random_.one_in(2) ? table : weight("head", {kWords, kWidth}, "[tp, _]"), false, true);
    b_.output("loss", loss_of(random_.one_in(2) ? on(logits, "[dp, cp, tp]") : logits));
    if (random_.one_in(3)) b_.output("logits", logits);
    Program step = minimize(b_.build(), "loss",
                            {.optimizer = Optimizer::parse(random_.pick<std::string>(
                                 {"sgd:lr=0.1", "momentum:lr=0.05", "adamw:lr=0.05,epsilon=0.5"})),
                             .clip_norm = random_.one_in(3) ? 0.3 : 0});
    const Schedule schedule{
        .micro_batches = static_cast<int>(random_.between(1, 5)),
        .order = random_.one_in(3) ? Schedule::Order::GPipe : Schedule::Order::OneForwardOneBackward,
        .zero = static_cast<int>(random_.between(0, 3)),
        .recompute = random_.pick<Strings>({{}, {}, {"*"}, {"layer1.*"}, {"layer*", "head.*"}})};
    if (is_scaled_) step.set_schedule(schedule);
    return step;
  }

  Inputs inputs() {
    Tensor labels = random_tensor(random_, {DType::I64, {texts_, tokens_}}, 0, kWords);
    for (int64_t& label : labels.values<int64_t>().subspan(1)) label = random_.one_in(3) ? -100 : label;
    return {{"ids", random_tensor(random_, {DType::I64, {texts_, tokens_}}, 0, kWords)}, {"labels", labels}};
  }

 private:
  Expr on(const Expr& value, std::string_view dims) const {
    return is_scaled_ ? value.shard(meshes_[stage_], dims) : value;
  }

  Expr weight(const std::string& name, const Shape& shape, std::string_view dims) {
    Tensor value(DType::F32, shape);
    for (float& number : value.values<float>())
      number = static_cast<float>(random_.between(-1000, 1000)) / 2500;
    const Expr parameter = b_.parameter(fmt::format("{}{}", name, layers_), value);
    return shape.size() == 1 && random_.one_in(2) ? parameter : on(parameter, dims);
  }

  Expr layer(const Expr& x) {
    b_.set_scope(fmt::format("layer{}", ++layers_));
    const auto project = [&](const char* name, int64_t heads) {
      return einsum("bte,ehd->bthd",
                    {x, weight(name, {kWidth, heads, 2}, heads > 1 ? "[_, tp, _]" : "[_, _, _]")});
    };
    switch (random_.between(0, 5)) {
      case 0: {
        const int64_t key_heads = random_.pick<int64_t>({1, 2, 4});
        const Expr q = project("q", 4), k = project("k", key_heads), v = project("v", key_heads);
        const Expr heads = attention(q, k, v, !random_.one_in(3));
        return x + einsum("bthd,hde->bte", {heads, weight("merge", {4, 2, kWidth}, "[tp, _, _]")});
      }
      case 1: {
        const Expr gain = weight("gain", {kWidth}, "[_]");
        return layer_norm(x, gain + 1, weight("shift", {kWidth}, "[_]"));
      }
      case 2:
        return x + dropout(tanh(matmul(x, weight("dense", {kWidth, kWidth}, "[_, _]"))), 0.25);
      case 3: {
        // It couples the batch, as a batch norm does.
        const Expr centre = mean(x, {0, 1}, true);
        return random_.one_in(2) ? matmul(x - centre, weight("dense", {kWidth, kWidth}, "[tp, _]"))
                                 : x + softmax(x, 0);
      }
      case 4: {
        // So wide that its weights are gathered for each use, and reduced alone.
        const Expr hidden = tanh(matmul(reshape(x, {-1, kWidth}), weight("up", {kWidth, 701}, "[_, tp]")));
        return x +
               reshape(matmul(hidden, weight("down", {701, kWidth}, "[tp, _]")) / 20, {-1, tokens_, kWidth});
      }
      default: {
        const Expr wide = matmul(x, weight("up", {kWidth, 12}, "[_, tp]"));
        const Expr hidden = gelu(wide + weight("bias", {12}, "[tp]"));
        return x + matmul(hidden, weight("down", {12, kWidth}, "[tp, _]"));
      }
    }
  }

  Expr loss_of(const Expr& logits) {
    const Expr labels = b_.input("labels", DType::I64, {kDynamic, tokens_});
    const Expr losses = cross_entropy(logits, labels);
    if (random_.one_in(2)) return random_.one_in(4) ? b_.op("sqrt", {mean(losses)}) : mean(losses);
    const Expr counts = b_.op("greater_equal", {labels, b_.constant(Tensor::of<int64_t>({}, {0}))});
    const Expr total = sum(losses);
    return total / sum(cast(counts, DType::F32));
  }

  Random random_;
  bool is_scaled_;
  int64_t texts_;
  int64_t tokens_;
  Builder b_;
  std::vector<Mesh> meshes_;
  size_t stage_ = 0;
  int layers_ = 0;
};

}  // namespace

TrainingCase::TrainingCase(uint64_t seed)
    : plain(NetworkWriter(seed, false).run()),
      scaled(NetworkWriter(seed, true).run()),
      inputs(NetworkWriter(seed, false).inputs()) {}

}  // namespace pirogue::testing
