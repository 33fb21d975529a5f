// Runs the C++ blocks of one page of the docs, which extract-cpp has gathered in pages.inc.
// Usage: cpp_blocks [--mpi] PAGE

#include <iostream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "pirogue/pirogue.h"

#ifdef PIROGUE_DOCS_WITH_MPI
#include <mpi.h>
#endif

namespace docs {

using namespace pirogue;

// What a block may take its reader to have, without declaring it.
struct Given {
  Tensor up_weights{DType::F32, {64, 256}};
  Tensor down_weights{DType::F32, {256, 10}};
  Tensor batch{DType::F32, {8, 64}};
  Inputs inputs = {{"x", batch}};
  Mesh mesh = Mesh::parse("dp=2,tp=2");
  Program program = product();
  Tensor own_rows{DType::F32, {512, 64}};
#ifdef PIROGUE_DOCS_WITH_MPI
  MPI_Comm communicator = MPI_COMM_WORLD;
#endif

  bool fill_next(Tensor& /*batch*/) { return ++batches_ <= 3; }

 private:
  Program product() const {
    Builder b(mesh);
    b.output("y", matmul(b.input("x", DType::F32, {kDynamic, 64}).shard("[dp, _]"),
                         b.parameter("up", up_weights).shard("[_, tp]")));
    return b.build();
  }

  int batches_ = 0;
};

void call_main(int (*main)()) {
  if (main() != 0) throw std::runtime_error("the program's status is not 0");
}

using Pages = std::map<std::string, void (*)()>;

}  // namespace docs

using docs::call_main;
using docs::Given;
using docs::Pages;

#include "pages.inc"

int main(int argc, char** argv) {
  try {
#ifdef PIROGUE_DOCS_WITH_MPI
    if (argc == 3) {
      MPI_Init(nullptr, nullptr);
      kPages.at(argv[2])();
      return MPI_Finalize();
    }
#endif
    kPages.at(argv[argc - 1])();
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
