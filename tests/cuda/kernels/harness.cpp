#include "tests/cuda/kernels/harness.h"

#include <cstring>

#include "interpreter/inspect/compare.h"
#include "ir/host_tensor.h"
#include "ir/text/syntax.h"
#include "kernels/cuda/kernel.h"
#include "kernels/cuda/runtime/status.h"

namespace pirogue::device_test {
namespace {

using cuda::check;

constexpr std::array<const char*, 3> kPlacementNames = {"aligned", "unaligned", "in place"};
constexpr std::byte kFiller{0xff};  // NaN, or -1

// A tensor's place on the device.
class Buffer {
 public:
  Buffer(cuda::Context& context, size_t bytes, size_t guard, const void* contents)
      : stream_(context.stream()), guard_(guard), image_(bytes + 2 * guard, kFiller) {
    if (contents != nullptr && bytes > 0) std::memcpy(image_.data() + guard, contents, bytes);
    memory_ = context.upload(image_);
  }

  void* data() const { return memory_.get() + guard_; }

  void restore() const { copy(memory_.get(), image_.data(), cudaMemcpyHostToDevice); }

  // With no `to`, the tensor must not have changed.
  void read(void* to) const {
    std::vector<std::byte> now(image_.size());
    copy(now.data(), memory_.get(), cudaMemcpyDeviceToHost);
    const size_t bytes = now.size() - 2 * guard_;
    if (to != nullptr && bytes > 0) {
      std::memcpy(to, now.data() + guard_, bytes);
      std::memcpy(now.data() + guard_, image_.data() + guard_, bytes);
    }
    if (!now.empty() && std::memcmp(now.data(), image_.data(), now.size()) != 0)
      fail_run("it writes outside its results");
  }

 private:
  void copy(void* to, const void* from, cudaMemcpyKind kind) const {
    if (!image_.empty()) check(cudaMemcpyAsync(to, from, image_.size(), kind, stream_), "cudaMemcpyAsync");
    check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
  }

  cudaStream_t stream_;
  size_t guard_;
  std::vector<std::byte> image_;
  std::shared_ptr<std::byte> memory_;
};

// The operand whose memory result 0 may take, or -1.
int overwritable_operand(const Signature& op) {
  const int eligible = op.def->has(kElementwise)           ? op.operand_count()
                       : op.def->has(kUpdatesFirstOperand) ? 1
                                                           : 0;
  for (int i = eligible - 1; i >= 0; --i) {
    if (op.has(i) && compatible(op.operand(i), op.result())) return i;
  }
  return -1;
}

void replay_as_graph(const cuda::Kernel& kernel, const cuda::KernelArgs& args) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  check(cudaStreamBeginCapture(args.stream, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  kernel.enqueue(args);
  check(cudaStreamEndCapture(args.stream, &graph), "cudaStreamEndCapture");
  check(cudaGraphInstantiate(&runnable, graph, 0), "cudaGraphInstantiate");
  check(cudaGraphLaunch(runnable, args.stream), "cudaGraphLaunch");
  check(cudaStreamSynchronize(args.stream), "cudaStreamSynchronize");
  check(cudaGraphExecDestroy(runnable), "cudaGraphExecDestroy");
  check(cudaGraphDestroy(graph), "cudaGraphDestroy");
}

void run_on_device(const cuda::Kernel& kernel, const Signature& op, const KernelArgs& host,
                   cuda::Context& context, Placement placement) {
  const auto buffer_for = [&](const Type& type, const void* contents) {
    const size_t guard = placement == Placement::Unaligned ? 256 + byte_size(type.dtype) : 0;
    return Buffer(context, type.byte_size(), guard, contents);
  };
  const int shared = placement == Placement::InPlace ? overwritable_operand(op) : -1;
  std::vector<Buffer> operands;
  std::vector<Buffer> results;
  std::vector<const void*> inputs(std::max(op.operands.size(), op.def->operands.size()));
  std::vector<void*> outputs;
  for (int i = 0; i < op.operand_count(); ++i) {
    if (op.has(i))
      inputs[i] =
          (i == shared ? results : operands).emplace_back(buffer_for(op.operand(i), host.operands[i])).data();
  }
  while (results.size() < op.results.size())
    results.push_back(buffer_for(op.results[results.size()], nullptr));
  for (const Buffer& result : results) outputs.push_back(result.data());
  const Buffer workspace(context, kernel.workspace_bytes, 0, nullptr);

  const cuda::KernelArgs args{inputs.data(),    outputs.data(),        workspace.data(),
                              context.stream(), context.fault_sink(1), context};
  kernel.enqueue(args);
  if (placement == Placement::Unaligned) {
    for (const Buffer& result : results) result.restore();
    replay_as_graph(kernel, args);
  }
  const std::optional<cuda::Fault> fault = context.take_fault();
  for (const Buffer& operand : operands) operand.read(nullptr);
  for (size_t i = 0; i < results.size(); ++i) results[i].read(host.results[i]);
  if (fault) fail("{}", kernel.describe(*fault));
}

std::string with_sizes(std::string text, Random& random, int64_t largest) {
  std::map<std::string, int64_t> sizes;
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$')) {
    const size_t length = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789", at + 1) - at;
    text.replace(
        at, length,
        std::to_string(sizes.try_emplace(text.substr(at, length), random.between(1, largest)).first->second));
  }
  return text;
}

// "f32[2, 3]" or "f32[2, 3] in 0..1".
Tensor random_operand(const std::string& text, Random& random) {
  const size_t range = text.find(" in ");
  const std::string written = text.substr(0, range);
  text::Lexer lexer(written, "");
  const Type type = text::read_type(lexer);
  if (range != std::string::npos) {
    const size_t dots = text.find("..");
    return testing::random_tensor(random, type, std::stod(text.substr(range + 4, dots - range - 4)),
                                  std::stod(text.substr(dots + 2)));
  }
  const bool is_unsigned = type.dtype == DType::Bool || type.dtype == DType::U8;
  return testing::random_tensor(random, type,
                                is_unsigned              ? 0
                                : is_integer(type.dtype) ? -9
                                                         : -2,
                                is_integer(type.dtype) ? 10 : 2);
}

}  // namespace

Answer make_use(const std::string& op, const std::string& text, Random& random, int64_t largest) {
  const std::string sized = with_sizes(text, random, largest);
  const size_t end = std::min(sized.find('{'), sized.size());
  Answer use = ops_test::parse_answer(op + "() " + sized.substr(end));
  for (size_t at = sized.find_first_not_of(", "); at < end; at = sized.find_first_not_of(", ", at)) {
    const bool absent = sized.compare(at, 4, "none") == 0;
    const size_t next = std::min(sized.find(',', absent ? at : sized.find(']', at)), end);
    use.operands.push_back(absent ? std::nullopt
                                  : std::optional(random_operand(sized.substr(at, next - at), random)));
    at = next;
  }
  return use;
}

void DeviceTest::SetUp() {
  int devices = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  if (status != cudaSuccess || devices == 0)
    GTEST_SKIP() << "there is no GPU: " << cudaGetErrorString(status);
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate");
  set_precision(Precision::F32);
}

void DeviceTest::TearDown() {
  context_.reset();
  if (stream_ != nullptr) cudaStreamDestroy(stream_);
}

void DeviceTest::set_precision(Precision precision) {
  context_ = std::make_unique<cuda::Context>(stream_, precision);
}

KernelLibrary DeviceTest::on_device(Placement placement) {
  const auto bind = [this, placement](const Signature& op, int threads) -> std::optional<Kernel> {
    const std::optional<cuda::Kernel> kernel = cuda::device_kernels().bind(op, *context_);
    if (kernel)
      return Kernel{
          [=, this](const KernelArgs& args) { run_on_device(*kernel, op, args, *context_, placement); }};
    if (reference_kernels().bind(op, threads)) fail_run("the device kernel declines what the CPU's takes");
    return std::nullopt;
  };
  KernelLibrary library;
  for (const OpDef& def : all_ops()) {
    library.add(def.name, bind);
    if (const HostKernel* host = reference_kernels().find_host(def.name)) library.add_host(def.name, *host);
  }
  return library;
}

std::string DeviceTest::difference_of(Answer use) {
  if (use.results.empty()) {
    for (const Tensor& result : ops_test::run(use)) use.results.emplace_back(result);
  }
  while (libraries_.size() < kPlacementNames.size())
    libraries_.push_back(on_device(static_cast<Placement>(libraries_.size())));
  const size_t placements = overwritable_operand(signature_of(use)) < 0 ? 2 : 3;
  for (size_t i = 0; i < placements; ++i) {
    std::string found = ops_test::difference(use, libraries_[i]);
    if (found.empty()) continue;
    if (found.size() > 400 && found.starts_with("result 0"))
      found = compare(ops_test::run(use, libraries_[i])[0], *use.results[0]).description + "; " + found;
    return fmt::format("{}: {}", kPlacementNames[i], found.substr(0, 400));
  }
  return "";
}

void DeviceTest::expect_as_reference(const std::string& op, const std::string& text) {
  EXPECT_EQ(difference_of(make_use(op, text, random_)), "") << op << " on " << text;
}

std::shared_ptr<void> DeviceTest::upload(const Tensor& tensor) {
  return context_->upload(tensor.data(), tensor.byte_size());
}

Tensor DeviceTest::download(const void* data, DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  if (tensor.size() > 0)
    check(cudaMemcpyAsync(tensor.data(), data, tensor.byte_size(), cudaMemcpyDeviceToHost, stream_),
          "cudaMemcpyAsync");
  check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
  return tensor;
}

}  // namespace pirogue::device_test
