#include "kernels/cuda/elementwise/elementwise.h"

#include <algorithm>

#include "ir/ops/elementwise_chain.h"
#include "kernels/common/elementwise.h"
#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

static_assert(Walk::kMostDims == kMaxRank && Walk::kMostOperands == kMostHeldValues &&
              Steps<float>::kMost == kMostChainSteps);

ScalarOp scalar_op(std::string_view op) {
#define PIROGUE_MATCH(name, formula) \
  if (op == #name) return ScalarOp::name;
  PIROGUE_ALL_SCALAR_OPS(PIROGUE_MATCH)
  fail_run("there is no formula for {}", op);
}

// The walks of one op. Which it takes depends on the addresses.
class Walker {
 public:
  // `widest` is the size of the elements that a kernel computes on, if they are wider than its tensors'.
  Walker(const Signature& op, bool may_pack, size_t widest = 1)
      : result_bytes_(byte_size(op.result().dtype)) {
    const BroadcastWalk broadcast = walk_of(op.result().shape, broadcast_operand_shapes(op));
    plain_.items = op.result().size();
    plain_.operand_count = op.operand_count();
    plain_.rank = static_cast<int>(broadcast.sizes.size());
    for (int dim = 0; dim < plain_.rank; ++dim) {
      Walk::Dim& own = plain_.dims[plain_.rank - 1 - dim];
      own.size = Divider(broadcast.sizes[dim]);
      for (int i = 0; i < op.operand_count(); ++i) own.strides[i] = broadcast.strides[i][dim];
    }
    for (int i = 0; i < op.operand_count(); ++i) operand_bytes_.push_back(byte_size(op.operand(i).dtype));
    const auto width = static_cast<int64_t>(16 / std::max(operand_bytes_.back(), widest));
    const bool worth_two_launches = plain_.rank == 1 && plain_.items >= (1 << 16);
    if (may_pack && (broadcast.sizes.back() % width == 0 || worth_two_launches)) width_ = width;
  }

  void enqueue(const KernelArgs& args, const std::function<void(const Walk&)>& launch) const {
    Walk walk = plain_;
    walk.result = args.results[0];
    bool packs = width_ > 1 && widest_access(walk.result) >= width_ * result_bytes_;
    for (int i = 0; i < walk.operand_count; ++i) {
      walk.operands[i] = args.operands[i];
      packs &= walk.dims[0].strides[i] == 0 || widest_access(walk.operands[i]) >= width_ * operand_bytes_[i];
    }
    if (!packs) return launch(walk);

    Walk packed = walk;
    packed.packed = true;
    packed.items /= width_;
    packed.dims[0].size = Divider(walk.dims[0].size.divisor() / width_);
    for (int64_t& stride : packed.dims[0].strides) stride *= width_;
    launch(packed);

    const int64_t done = packed.items * width_;
    if (done == walk.items) return;
    walk.items -= done;
    walk.result = args.out<std::byte>() + done * result_bytes_;
    for (int i = 0; i < walk.operand_count; ++i)
      walk.operands[i] = args.in<std::byte>(i) + done * walk.dims[0].strides[i] * operand_bytes_[i];
    launch(walk);
  }

 private:
  Walk plain_{};
  int64_t width_ = 1;
  size_t result_bytes_;
  std::vector<size_t> operand_bytes_;
};

// Gives each value that must be held a slot.
template <class T>
Steps<T> steps_of(const std::vector<ChainStep>& chain, int operands) {
  Steps<T> steps{.count = static_cast<int>(chain.size()), .slots = operands};
  for (int i = 0; i < steps.count; ++i) {
    const auto source = [&](int value) -> int8_t {
      if (value == ChainStep::kNone) return Steps<T>::kNone;
      if (value < operands) return static_cast<int8_t>(value);
      return value == operands + i - 1 ? Steps<T>::kPrevious : steps.steps[value - operands].held_in;
    };
    const int8_t slot = is_held(chain, operands, i) ? static_cast<int8_t>(steps.slots++) : Steps<T>::kNone;
    steps.steps[i] = {scalar_op(chain[i].op),     source(chain[i].x),        source(chain[i].y), slot,
                      static_cast<T>(chain[i].a), static_cast<T>(chain[i].b)};
  }
  return steps;
}

template <class T>
Kernel chain_kernel(const Signature& op, const Steps<Wide<T>>& steps) {
  Kernel kernel{[walker = Walker(op, kChainPacks<T>), steps](const KernelArgs& args) {
    walker.enqueue(args, [&](const Walk& walk) { launch_chain<T>(walk, steps, args.fault, args.stream); });
  }};
  kernel.can_stop = true;
  const ScalarOp first = steps.steps[0].op;
  if (std::is_integral_v<T> &&
      (first == ScalarOp::divide || first == ScalarOp::floor_divide || first == ScalarOp::remainder))
    kernel.faults = {Steps<Wide<T>>::kFault};
  return kernel;
}

template <class... Ts>
std::optional<Kernel> bind_one_step(const Signature& op, Context& /*context*/) {
  if (!has_one_dtype(op, op.operand_count())) return std::nullopt;
  return for_element_type<Ts...>(op.result().dtype, [&]<class T>(T) {
    const bool unary = op.operand_count() == 1;
    auto steps = steps_of<Wide<T>>({{scalar_op_name(*op.def, op.attrs), 0, unary ? ChainStep::kNone : 1}},
                                   op.operand_count());
    if (unary) {
      const Tensor parameters = scalar_parameters(op, DTypeOf<Wide<T>>::value);
      steps.steps[0].a = parameters.values<Wide<T>>()[0];
      steps.steps[0].b = parameters.values<Wide<T>>()[1];
    }
    return chain_kernel<T>(op, steps);
  });
}

Kernel mixed_chain_kernel(const Signature& op) {
  const auto storage_of = [](const Type& type) {
    return type.dtype == DType::F32   ? Storages::kF32
           : type.dtype == DType::F16 ? Storages::kF16
                                      : Storages::kBF16;
  };
  Storages storages{.result = storage_of(op.result())};
  for (int i = 0; i < op.operand_count(); ++i) storages.operands[i] = storage_of(op.operand(i));
  const auto enqueue = [walker = Walker(op, true, sizeof(float)), storages,
                        steps =
                            steps_of<float>(chain_steps(op), op.operand_count())](const KernelArgs& args) {
    walker.enqueue(
        args, [&](const Walk& walk) { launch_mixed_chain(walk, steps, storages, args.fault, args.stream); });
  };
  return {.enqueue = enqueue, .can_stop = true};
}

std::optional<Kernel> bind_chain(const Signature& op, Context& /*context*/) {
  if (!op.attrs.string("dtype").empty() && op.result().dtype != DType::F64) return mixed_chain_kernel(op);
  return for_element_type<float, double, F16, BF16>(op.result().dtype, [&]<class T>(T) {
    return chain_kernel<T>(op, steps_of<Wide<T>>(chain_steps(op), op.operand_count()));
  });
}

// The sum is made in the workspace, as the result may be an operand that a later launch reads.
Kernel add_many(const Signature& op) {
  const Type& sum = op.result();
  const auto enqueue = [reduce = BoxReduce({sum.size()}, {0, {1}}, {0, {1}}, sum.dtype, Reduction::Sum),
                        count = op.operands.size(), bytes = sum.byte_size()](const KernelArgs& args) {
    reduce.enqueue({args.operands, count}, args.workspace, args.stream);
    copy_bytes(args.workspace, args.results[0], bytes, args.stream);
  };
  return {enqueue, static_cast<size_t>(sum.byte_size())};
}

std::optional<Kernel> bind_add_n(const Signature& op, Context& /*context*/) {
  const int count = op.operand_count();
  if (!adds_whole_tensors(op)) return std::nullopt;
  if (count == 1) {
    return Kernel{[bytes = op.result().byte_size()](const KernelArgs& args) {
      copy_bytes(args.operands[0], args.results[0], bytes, args.stream);
    }};
  }
  if (count > kMostHeldValues)
    return for_element_type<float, double, int64_t, C128>(op.result().dtype,
                                                          [&](auto) { return add_many(op); });
  std::vector<ChainStep> chain;
  for (int i = 1; i < count; ++i) chain.push_back({"add", i == 1 ? 0 : count + i - 2, i});
  return for_element_type<float, double, F16, BF16, int64_t, C128>(
      op.result().dtype, [&]<class T>(T) { return chain_kernel<T>(op, steps_of<Wide<T>>(chain, count)); });
}

template <class T>
Kernel test_kernel(const Signature& op, ScalarOp test) {
  return {[walker = Walker(op, true), test](const KernelArgs& args) {
    walker.enqueue(args, [&](const Walk& walk) { launch_test<T>(walk, test, args.stream); });
  }};
}

std::optional<Kernel> bind_test(const Signature& op, Context& /*context*/) {
  if (op.result().dtype != DType::Bool) return std::nullopt;
  // On bool the bitwise ops are the logical ones.
  const std::string& name = op.def->name;
  const ScalarOp test =
      scalar_op(name.starts_with("bitwise") ? "logical" + name.substr(name.find('_')) : name);
  const DType dtype = op.operand(0).dtype;
  return for_element_type<float, double, F16, BF16, int64_t, uint8_t, C128>(
      dtype == DType::Bool ? DType::U8 : dtype, [&]<class T>(T) { return test_kernel<T>(op, test); });
}

Kernel bind_where(const Signature& op, Context& /*context*/) {
  return {[walker = Walker(op, true),
           bytes = static_cast<int64_t>(byte_size(op.result().dtype))](const KernelArgs& args) {
    walker.enqueue(args, [&](const Walk& walk) { launch_where(walk, bytes, args.stream); });
  }};
}

}  // namespace

void add_elementwise_kernels(KernelLibrary& library) {
#define PIROGUE_ON_FLOATS(name, formula) library.add(#name, bind_one_step<float, double, F16, BF16>);
#define PIROGUE_ON_REALS(name, formula) library.add(#name, bind_one_step<float, double, F16, BF16, int64_t>);
#define PIROGUE_ON_NUMBERS(name, formula) \
  library.add(#name, bind_one_step<float, double, F16, BF16, int64_t, C128>);
#define PIROGUE_TO_BOOL(name, formula) library.add(#name, bind_test);
#define PIROGUE_ON_BITS(name, formula) PIROGUE_TO_BOOL(name, ) library.add(#name, bind_one_step<int64_t>);
  PIROGUE_FLOAT_UNARY_OPS(PIROGUE_ON_FLOATS)
  PIROGUE_FLOAT_BINARY_OPS(PIROGUE_ON_FLOATS)
  PIROGUE_REAL_UNARY_OPS(PIROGUE_ON_REALS)
  PIROGUE_REAL_BINARY_OPS(PIROGUE_ON_REALS)
  PIROGUE_NUMBER_BINARY_OPS(PIROGUE_ON_NUMBERS)
  PIROGUE_ON_NUMBERS(scale, )
  PIROGUE_BITWISE_OPS(PIROGUE_ON_BITS)
  PIROGUE_ON_BITS(bitwise_not, )
  PIROGUE_UNARY_TESTS(PIROGUE_TO_BOOL)
  PIROGUE_ORDER_TESTS(PIROGUE_TO_BOOL)
  PIROGUE_BINARY_TESTS(PIROGUE_TO_BOOL)
  PIROGUE_TO_BOOL(logical_not, )
  library.add("add_n", bind_add_n);
  library.add("elementwise_chain", bind_chain);
  library.add("where", bind_where);
}

}  // namespace pirogue::cuda
