// Tensors of over 2^32 elements. Their memory is never touched but at its end, and only the last blocks run.

#include <sys/mman.h>

#include <cstring>

#include "ir/host_tensor.h"
#include "kernels/cuda/kernel.h"
#include "tests/cuda/doubles/math_libraries.h"
#include "tests/cuda/emulation/emulation.h"
#include "tests/cuda/kernels/harness.h"

namespace pirogue::device_test {
namespace {

class HugeTensors : public DeviceTest {
 protected:
  // Grows dim 0 of the operands `grown`. The use's own operands are their ends, so its result must be the end
  // of theirs.
  void expect_at_the_end(const std::string& name, const std::string& text,
                         const std::vector<int>& grown = {0}) {
    Answer use = make_use(name, text, random_);
    const Tensor expected = ops_test::run(use)[0];
    Signature op = signature_of(use);
    const Type first = op.operand(grown[0]);
    const int64_t rows = (int64_t{5} << 30) / (first.size() / first.shape[0]);
    for (const int operand : grown) op.operands[operand]->shape[0] = rows;
    op.results.clear();
    op.results = infer_results(op);
    if (name == "embedding")
      use.operands[0] = evaluate("scale", {use.operands[0]}, {{"bias", rows - first.shape[0]}})[0];

    std::vector<const void*> operands(std::max(op.operands.size(), op.def->operands.size()));
    for (int i = 0; i < op.operand_count(); ++i) {
      const Tensor& end = *use.operands[i];
      std::byte* memory = reserve(op.operand(i).byte_size());
      std::memcpy(memory + op.operand(i).byte_size() - end.byte_size(), end.data(), end.byte_size());
      operands[i] = memory;
    }
    std::vector<void*> results;
    for (const Type& type : op.results) results.push_back(reserve(type.byte_size()));
    const cuda::Kernel kernel = cuda::device_kernels().bind(op, context()).value();
    const emulation::OnlyLastBlocks last(4);
    kernel.enqueue({operands.data(), results.data(), reserve(kernel.workspace_bytes), stream(),
                    context().fault_sink(1), context()});
    EXPECT_FALSE(context().take_fault());
    const std::byte* end =
        static_cast<std::byte*>(results[0]) + op.result().byte_size() - expected.byte_size();
    EXPECT_EQ(ops_test::difference(Tensor::wrap(expected.dtype(), expected.shape(), end), expected), "")
        << name << " on " << text;
    mappings_.clear();
  }

 private:
  std::byte* reserve(size_t bytes) {
    void* memory =
        mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    mappings_.emplace_back(memory, [bytes](void* start) { munmap(start, bytes + 1); });
    return static_cast<std::byte*>(memory);
  }

  std::vector<std::shared_ptr<void>> mappings_;
  Random random_{7};
};

TEST_F(HugeTensors, InElementwiseOps) {
  expect_at_the_end("add", "f32[3, 7], f32[7]");
  expect_at_the_end("multiply", "f16[3, 16], f16[3, 1]", {0, 1});
  expect_at_the_end("less_than", "f32[3, 7], f32[7]");
  expect_at_the_end("where", "bool[3, 7], u8[7], u8[3, 7]", {0, 2});
  expect_at_the_end("cast", R"(f16[3, 8] {dtype = "f32"})");
  expect_at_the_end("cast", R"(i8[3, 7] {dtype = "i16"})");
}

TEST_F(HugeTensors, InCopies) {
  expect_at_the_end("flip", "u8[3, 7] {axis = [1]}");
  expect_at_the_end("transpose", "u8[2, 9, 11] {perm = [0, 2, 1]}");
  expect_at_the_end("embedding", "i64[5] in 0..3, f16[3, 7]", {1});
  expect_at_the_end("gather", "u8[3, 7], i64[9] in 0..7 {axis = 1}");
  expect_at_the_end("triu", "u8[3, 5, 7]");
}

TEST_F(HugeTensors, InReductionsAndNorms) {
  expect_at_the_end("sum", "f32[3, 37] {axis = [1]}");
  expect_at_the_end("max", "f16[3, 2, 3] {axis = [1]}");
  expect_at_the_end("softmax", "f32[3, 7]");
  expect_at_the_end("softmax", "f32[3, 7, 2] {axis = 1}");
  expect_at_the_end("layer_norm", "f16[3, 24], f16[24] {begin_norm_axis = 1}");
  expect_at_the_end("batch_norm", "f32[3, 2, 7], f32[2], f32[2] in 1..2");
}

TEST_F(HugeTensors, InAttention) {
  expect_at_the_end("attention", "f32[1, 1, 2, 8], f32[1, 3, 2, 8], f32[1, 3, 2, 8]", {0, 1, 2});
  expect_at_the_end("attention", "f16[1, 16, 2, 8], f16[1, 16, 2, 8], f16[1, 16, 2, 8]", {0, 1, 2});
}

TEST_F(HugeTensors, InOurOwnProducts) {
  const simulated::ScopedSupport without_libraries(simulated::Support::Nothing);
  expect_at_the_end("matmul", "f32[3, 7], f32[7, 9]");
  expect_at_the_end("conv2d", "f16[2, 2, 4, 4], f16[3, 2, 2, 2] {paddings = [1, 1]}");
  expect_at_the_end("conv2d_transpose", R"(f32[2, 3, 3, 2], f32[2, 2, 2, 2] {data_format = "NHWC"})");
}

TEST_F(HugeTensors, InImageOps) {
  expect_at_the_end("pool2d", "f32[2, 3, 4, 5] {kernel_size = [2, 2], strides = [1, 1]}");
  expect_at_the_end("nearest_interp", "f16[2, 3, 4, 5] {out_h = 5, out_w = 6}");
  expect_at_the_end("bilinear_interp", "f32[2, 3, 4, 5] {out_h = 5, out_w = 6}");
  expect_at_the_end("grid_sample", "f32[2, 3, 4, 5], f32[2, 4, 6, 2]", {0, 1});
}

TEST_F(HugeTensors, InScansAndSorts) {
  expect_at_the_end("cumsum", "f32[3, 2, 3] {axis = 1}");
  expect_at_the_end("cumsum", "f32[3, 40] {axis = 1}");
  expect_at_the_end("argmax", "f16[3, 2]");
  expect_at_the_end("argsort", "f16[3, 7]");
}

}  // namespace
}  // namespace pirogue::device_test
