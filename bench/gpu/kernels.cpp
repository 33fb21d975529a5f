// The memory-bound kernels, and the device copy that they are held against.

#include "bench/gpu/measures.h"
#include "ir/host_tensor.h"
#include "ir/text.h"
#include "kernels/cuda/kernel.h"
#include "kernels/cuda/movement/box.h"
#include "kernels/cuda/runtime/status.h"

namespace pirogue::bench {
namespace {

// Enough to hide the wait for the stream.
constexpr int kCallsInARound = 20;

struct Case {
  const char* name;
  const char* op;
};

// At full size x is 256 MiB, several times a GPU's cache.
constexpr const char* kOperands = R"(
  %x = data() {name = "x"} : f32[ROWS, COLUMNS]
  %y = data() {name = "y"} : f32[ROWS, COLUMNS]
  %z = data() {name = "z"} : f32[ROWS, COLUMNS]
  %row = data() {name = "row"} : f32[COLUMNS]
  %ids = data() {name = "ids"} : i64[ROWS]
  %labels = data() {name = "labels"} : i64[ROWS, COLUMNS, 1]
)";

constexpr Case kCases[] = {
    {"add", "add(%x, %y)"},
    {"add a row", "add(%x, %row)"},
    {"gelu", "gelu(%x) {approximate = true}"},
    {"cast to bf16", R"(cast(%x) {dtype = "bf16"})"},
    {"sum of rows", "sum(%x) {axis = [1]}"},
    {"sum of columns", "sum(%x) {axis = [0]}"},
    {"softmax", "softmax(%x)"},
    {"layer_norm", "layer_norm(%x, %row, %row)"},
    {"embedding", "embedding(%ids, %x)"},
    {"transpose", "transpose(%x) {perm = [1, 0]}"},
    {"concat", "concat(%x, %y) {axis = 1}"},
    {"add_n", "add_n(%x, %y, %z)"},
    {"roll", "roll(%x) {shifts = [3], axis = [1]}"},
    {"strided_slice", "strided_slice(%x) {axes = [1], starts = [-1], ends = [-1000000], strides = [-1]}"},
    {"fill_diagonal_tensor", "fill_diagonal_tensor(%x, %row)"},
    {"shard_index", "shard_index(%labels) {index_num = ROWS, nshards = 4, shard_id = 1}"},
};

class Stream {
 public:
  Stream() { cuda::check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreate"); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { cudaStreamDestroy(stream_); }
  cudaStream_t get() const { return stream_; }

 private:
  cudaStream_t stream_ = nullptr;
};

class KernelTimer {
 public:
  explicit KernelTimer(bool small)
      : rows_(small ? 32 : 16384), columns_(small ? 16 : 4096), context_(stream_.get(), Precision::F32) {}

  Measure time_copy() {
    const Type type{DType::F32, {rows_, columns_}};
    const std::shared_ptr<void> from = filled(type), to = filled(type);
    const auto copy = [&] {
      cuda::check(
          cudaMemcpyAsync(to.get(), from.get(), type.byte_size(), cudaMemcpyDeviceToDevice, stream_.get()),
          "cudaMemcpyAsync");
    };
    return {"copy", time_call(copy), 2 * type.byte_size()};
  }

  Measure time_op(const Case& one) {
    const Module module = parse(one.op);
    const Op& op = module.body.ops.back();
    const std::optional<cuda::Kernel> kernel =
        cuda::device_kernels().bind(signature_of(module, op), context_);
    if (!kernel) fail_run("{} has no device kernel", one.op);

    Measure measure{one.name};
    std::vector<std::shared_ptr<void>> buffers;
    const auto addresses_of = [&](const Values& values) {
      std::vector<void*> addresses;
      for (const ValueId id : values) {
        addresses.push_back(id == kNoValue ? nullptr : buffers.emplace_back(filled(module.type(id))).get());
        if (id != kNoValue) measure.bytes += module.type(id).byte_size();
      }
      return addresses;
    };
    std::vector<void*> operands = addresses_of(op.operands);
    operands.resize(std::max(operands.size(), op.def->operands.size()));
    const std::vector<void*> results = addresses_of(op.results);
    const auto workspace = filled({DType::U8, {static_cast<int64_t>(kernel->workspace_bytes) + 1}});
    measure.microseconds = time_call([&] {
      kernel->enqueue({operands.data(), results.data(), workspace.get(), stream_.get(),
                       context_.fault_sink(1), context_});
    });
    if (const auto fault = context_.take_fault()) fail_run("{}: {}", one.op, kernel->describe(*fault));
    return measure;
  }

 private:
  Module parse(const char* op) const {
    std::string text = fmt::format("program {{ {} %result = {} }}", kOperands, op);
    for (const auto& [word, size] : {std::pair<std::string, int64_t>{"ROWS", rows_}, {"COLUMNS", columns_}}) {
      for (size_t at = text.find(word); at != std::string::npos; at = text.find(word))
        text.replace(at, word.size(), std::to_string(size));
    }
    return parse_module(text, "bench");
  }

  // Integers visit every row once in a scattered order. Floats lie in [0, 1). The host makes one period, and
  // the device repeats it.
  std::shared_ptr<void> filled(const Type& type) {
    Tensor period(type.dtype, {std::min(type.size(), rows_)});
    for (int64_t i = 0; i < period.size(); ++i) {
      if (type.dtype == DType::I64) period.values<int64_t>()[i] = i * 7919 % rows_;
      if (type.dtype == DType::F32) period.values<float>()[i] = static_cast<float>(i % 1021) / 1021;
    }
    const int64_t bytes = type.byte_size();
    void* memory = nullptr;
    cuda::check(cudaMalloc(&memory, bytes), "cudaMalloc");
    const std::shared_ptr<std::byte> all(static_cast<std::byte*>(memory), cudaFree);
    const std::shared_ptr<void> first = context_.upload(period.data(), period.byte_size());
    auto done = static_cast<int64_t>(period.byte_size());
    cuda::copy_bytes(first.get(), all.get(), done, stream_.get());
    for (; done < bytes; done *= 2)
      cuda::copy_bytes(all.get(), all.get() + done, std::min(done, bytes - done), stream_.get());
    cuda::check(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
    return all;
  }

  double time_call(const std::function<void()>& enqueue) {
    const auto round = [&] {
      for (int call = 0; call < kCallsInARound; ++call) enqueue();
      cuda::check(cudaStreamSynchronize(stream_.get()), "cudaStreamSynchronize");
    };
    return median_microseconds(7, round) / kCallsInARound;
  }

  int64_t rows_;
  int64_t columns_;
  Stream stream_;
  cuda::Context context_;
};

}  // namespace

void measure_kernels(const Bench& bench) {
  KernelTimer timer(bench.small);
  bench.report(timer.time_copy());
  for (const Case& one : kCases) bench.report(timer.time_op(one));
}

}  // namespace pirogue::bench
