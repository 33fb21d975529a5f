// A perceptron on two ranks learns which points lie inside a circle. Each rank has half of the hidden units.

#include <cmath>
#include <iostream>
#include <random>

#include "pirogue/pirogue.h"

using namespace pirogue;

int main() {
  std::mt19937 generator(1);
  const auto noise = [&](int64_t rows, int64_t columns, float spread) {
    Tensor tensor(DType::F32, {rows, columns});
    for (float& value : tensor.values<float>()) value = std::normal_distribution<float>(0, spread)(generator);
    return tensor;
  };

  Builder b(Mesh::parse("tp=2"));
  const Expr x = b.input("x", DType::F32, {kDynamic, 2});
  const Expr up = b.parameter("up", noise(2, 64, 1)).shard("[_, tp]");
  const Expr down = b.parameter("down", noise(64, 2, 0.1F)).shard("[tp, _]");
  const Expr logits = matmul(relu(matmul(x, up) + b.parameter("bias", noise(1, 64, 1))), down);
  b.output("loss", mean(cross_entropy(logits, b.input("inside", DType::I64, {kDynamic}))));

  Session session{Model(minimize(b.build(), "loss", {.optimizer = {.lr = 0.02}}))};
  for (int step = 0; step <= 500; ++step) {
    Tensor points = noise(256, 2, 1), inside(DType::I64, {256});
    for (int i = 0; i < 256; ++i)
      inside.values<int64_t>()[i] =
          std::hypot(points.values<float>()[2 * i], points.values<float>()[2 * i + 1]) < 1.2F ? 1 : 0;
    const float loss = session.run({{"x", points}, {"inside", inside}})[0].values<float>()[0];
    if (step % 100 == 0) std::cout << "step " << step << ": loss " << loss << "\n";
  }
}
