#pragma once

#include <map>
#include <memory>
#include <vector>

#include "interpreter/backend.h"
#include "interpreter/compile/loader.h"
#include "interpreter/cuda/site_exchange.h"
#include "kernels/cuda/kernel.h"
#include "kernels/cuda/runtime/resources.h"

namespace pirogue::cuda {

// A communication op, as one rank has it.
struct DeviceExchange {
  int number = 0;  // in program order
  Exchange on_host;
  int64_t bytes_received = 0;
  SiteExchange on_site;  // with empty rounds unless the rank leads its site
};

// A kernel, and the op to name when it reports bad data.
struct BoundOp {
  const Op* op = nullptr;
  std::shared_ptr<const Kernel> kernel;
  bool stops = false;  // as in FaultSink

  bool can_fault() const { return !kernel->faults.empty(); }
};

// One thing that a rank does in a run.
struct DeviceStep {
  enum class Kind : uint8_t {
    Feed,     // the first step: unpacks the small inputs
    Collect,  // the last: packs the small outputs and the fault, and updates the states
    Kernel,
    Exchange,  // starts it
    Await,     // what follows comes after an exchange
    Rows,      // an exchange that is planned as it runs
    Dynamic,   // an op that is inferred and bound as it runs
    If,
    While,
    Fail,  // a region's op whose weights could not be loaded
  };
  Kind kind = Kind::Kernel;
  const Op* op = nullptr;  // null for Feed and Collect
  size_t index = 0;        // of its kernel or its exchange
  // Where the addresses of its operands and its results start in the rank's table.
  size_t operands = 0;
  size_t results = 0;
  std::vector<std::vector<DeviceStep>> regions;
  std::exception_ptr failure;
};

// What the programs of one model share on one GPU.
struct Gpu {
  explicit Gpu(Precision precision) : context(stream.get(), precision) {}

  Stream stream = make_stream();
  Context context;  // for binding
  // A weight stays as long as some program holds it.
  std::map<Recipe, std::weak_ptr<std::byte>> weights;
};

// A rank's program, ready to run on its GPU. Immutable, and shared by sessions.
class DeviceProgram final : public BoundProgram {
 public:
  // `program` has been through overlap_exchanges, and the GPU is the current one.
  DeviceProgram(Module program, const Placement& placement, Gpu& gpu, cpu::ThreadPool& load_pool);

  int64_t unshared_bytes() const override;

  std::vector<DeviceStep> steps;
  std::vector<BoundOp> kernels;
  std::vector<DeviceExchange> exchanges;
  // Whether it has only kernels and exchanges, so that a run never needs the host.
  bool is_static = true;
  // Whether an `assert` runs as a kernel. What writes to a state after it must then stop at a fault.
  bool defers_assertions = false;

  Values addressed;                                // the value of each entry of the address table
  std::vector<std::shared_ptr<std::byte>> loaded;  // by value: the static weights that a run reads
  std::map<ValueId, Tensor> loaded_on_host;        // the others
  std::shared_ptr<int32_t> exchange_numbers;       // 0, 1, 2 and so on, in device memory
  int64_t workspace_bytes = 0;
  int64_t scratch_bytes = 0;
  // Expires with the program, for those who keep something by its address.
  const std::shared_ptr<const void> lifetime = std::make_shared<char>();

 private:
  class Binder;
};

}  // namespace pirogue::cuda
