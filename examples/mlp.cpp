// A two-layer perceptron on four ranks: the batch is split over `dp`, and the hidden dim over `tp`.

#include <iostream>

#include "pirogue/pirogue.h"

using namespace pirogue;

namespace {

Tensor filled(int64_t rows, int64_t columns, float value) {
  return Tensor::of({rows, columns}, std::vector<float>(rows * columns, value));
}

}  // namespace

int main() {
  const Mesh mesh = Mesh::parse("dp=2,tp=2");
  Builder b(mesh);
  const Expr x = b.input("x", DType::F32, {kDynamic, 64}).shard("[dp, _]");
  const Expr up = b.parameter("up", filled(64, 256, 0.25F)).shard("[_, tp]");
  const Expr down = b.parameter("down", filled(256, 10, 0.5F)).shard("[tp, _]");
  b.output("y", matmul(relu(matmul(x, up)), down).shard("[dp, _]"));

  Session session{Model(b.build())};
  const ShardedTensor batch(filled(7, 64, 1), mesh, "[dp, _]");
  const ShardedTensor y = session.run_sharded({{"x", batch}})[0];

  for (const int rank : mesh.ranks()) {
    std::cout << "rank " << rank << " holds " << y.local_shape(rank)[0] << " rows and received "
              << session.bytes_received()[rank] << " bytes\n";
  }
  std::cout << "y[0, 0] = " << y.gather().values<float>()[0] << "\n";  // 64 * 0.25 * 256 * 0.5
}
