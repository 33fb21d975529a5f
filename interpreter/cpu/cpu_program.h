#pragma once

#include <memory>
#include <vector>

#include "interpreter/backend.h"
#include "interpreter/comm/exchange.h"
#include "interpreter/compile/loader.h"
#include "ir/sharding/row_move.h"

namespace pirogue {

// One thing that a rank does in a run.
struct Step {
  enum class Kind : uint8_t {
    Kernel,
    Exchange,
    Start,  // of an exchange that runs beside the steps up to its Await
    Await,
    Rows,     // an exchange that is planned as it runs
    Dynamic,  // an op that is inferred and bound each time, since its shapes or attributes vary
    If,
    While,
  };
  Kind kind = Kind::Kernel;
  const Op* op = nullptr;
  // Where the addresses of its operands and its results start in the rank's table.
  size_t operands = 0;
  size_t results = 0;
  Kernel kernel;
  std::shared_ptr<const Exchange> exchange;
  std::shared_ptr<const RowMove> rows;
  std::vector<std::vector<Step>> regions;
};

// A rank's program, ready to run on the CPU: bound kernels over assigned buffers.
class CpuProgram final : public BoundProgram {
 public:
  CpuProgram(Module program, const KernelLibrary& kernels, int threads, cpu::ThreadPool& load_pool,
             LoadCache& cache);

  int64_t host_bytes() const override;
  int64_t unshared_bytes() const override;
  int64_t weight_bytes() const;

  const KernelLibrary& kernels;
  std::vector<Step> steps;
  Values addressed;                  // the value of each entry of the address table; kNoValue for null
  std::vector<LoadedTensor> loaded;  // by value, for those that a run reads
  size_t workspace_bytes = 0;

 private:
  std::vector<Step> bind_block(const Block& block, int threads, Loader& loader);
  bool bind_op(const Op& op, int threads, Step& step);
  size_t add_addresses(Values values, size_t at_least);
};

}  // namespace pirogue
