#include "pirogue/device_tensor.h"

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include "pirogue/dlpack.h"
#include "tests/cuda/device/support.h"
#include "tests/support/errors.h"

namespace pirogue::testing {
namespace {

using ::testing::HasSubstr;

using DeviceTensors = OnGpus;
INSTANTIATE_TEST_SUITE_P(, DeviceTensors, ::testing::ValuesIn(gpu_counts()),
                         ::testing::PrintToStringParamName());

Tensor random_floats(Random& random, const Shape& shape) {
  return random_tensor(random, {DType::F32, shape}, -1, 1);
}

Program doubling() {
  return Program::parse(R"(program {
      %x = data() {name = "x"} : f32[?]
      %y = add(%x, %x)
      fetch(%y) {name = "y"}
    })");
}

// Whole, split in unbroken stretches, split in strided ones, and partial. The input is on the last GPU.
TEST_P(DeviceTensors, FeedAndKeepAnySharding) {
  const Strings shardings = {"@m[_, _]", "@m[p, _]", "@m[_, p]", "@m[_, _] partial(sum: p)"};
  Random random(1);
  for (size_t i = 0; i < shardings.size(); ++i) {
    const Program program = reshard_program("mesh @m = [p = 2]", "f32[5, 4]", shardings[i],
                                            shardings[(i + 1) % shardings.size()]);
    SCOPED_TRACE(program.text());
    Session session{Model(program, kOnCuda)};
    for (int run = 0; run < kRunsToReplay; ++run) {
      const Tensor x = random_floats(random, {5, 4});
      const DeviceTensor y = run_on_device(session, {{"x", DeviceTensor(x, GetParam() - 1)}})[0];
      EXPECT_EQ(y.gpu(), 0);
      expect_close(y.to_host(), x);
    }
  }
}

TEST_P(DeviceTensors, TakeTurnsWithHostTensorsInOneSession) {
  const ScopedSetting graphs("PIROGUE_NCCL_GRAPHS");
  Session cpu{Model(split_mlp(2), kOnReference)};
  Session gpu{Model(split_mlp(2), kOnCuda)};
  Random random(1);
  for (const char way : std::string_view("dddhhhmmmdhdm")) {  // on the device, on the host, or mixed
    const Tensor x = random_floats(random, {3, 8});
    const Tensor y = way == 'h'   ? gpu.run({{"x", x}})[0]
                     : way == 'm' ? run_on_device(gpu, {{"x", x}})[0].to_host()
                                  : run_on_device(gpu, {{"x", DeviceTensor(x)}})[0].to_host();
    expect_close(y, cpu.run({{"x", x}})[0]);
  }
}

TEST(DeviceTensor, OutputsCanBeFedBackAndOutlastLaterRunsAndTheSession) {
  std::vector<DeviceTensor> powers = {DeviceTensor(Tensor::of<float>({1}, {1}))};
  {
    Session session{Model(doubling(), kOnCuda)};
    for (int run = 0; run < 5; ++run) powers.push_back(run_on_device(session, {{"x", powers.back()}})[0]);
  }
  for (size_t i = 0; i < powers.size(); ++i) EXPECT_EQ(powers[i].to_host().values<float>()[0], 1 << i);
}

TEST(DeviceTensor, MayBeEmptyOrSizedByData) {
  Session doubles{Model(doubling(), kOnCuda)};
  expect_close(run_on_device(doubles, {{"x", DeviceTensor::wrap(DType::F32, {0}, nullptr)}})[0].to_host(),
               Tensor());
  Session finds{Model(Program::parse(R"(program {
      %x = data() {name = "x"} : i64[3]
      %y = nonzero(%x)
      fetch(%y) {name = "y"}
    })"),
                      kOnCuda)};
  expect_close(run_on_device(finds, {{"x", DeviceTensor(Tensor::of<int64_t>({3}, {7, 0, 7}))}})[0].to_host(),
               Tensor::of<int64_t>({2, 1}, {0, 2}));
}

TEST(DeviceTensor, GivesAStateAsItWasBeforeItsUpdate) {
  Session session{Model(Program::parse(R"(program {
      %x = data() {name = "x"} : f32[1]
      %last = state() {name = "last"} : f32[1]
      set_state(%x) {name = "last"}
      fetch(%last) {name = "old"}
    })"),
                        kOnCuda)};
  for (const float step : {0.0F, 1.0F, 2.0F, 3.0F})
    expect_close(run_on_device(session, {{"x", Tensor::of<float>({1}, {step + 1})}})[0].to_host(),
                 Tensor::of<float>({1}, {step}));
}

// The simulated stream has not begun the caller's copies when the run is asked for.
TEST(DeviceTensor, IsReadAndReusedOnlyAfterTheCallersStream) {
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  const auto copy = [&](DeviceTensor& to, const DeviceTensor& from) {
    EXPECT_EQ(cudaMemcpyAsync(to.data(), from.data(), to.byte_size(), cudaMemcpyDeviceToDevice, stream),
              cudaSuccess);
  };
  Session session{Model(doubling(), kOnCuda)};
  const DeviceTensor three(Tensor::of<float>({1}, {3}));
  DeviceTensor x(Tensor(DType::F32, {1}));
  DeviceTensor saved(Tensor(DType::F32, {1}));
  copy(x, three);
  copy(saved, run_on_device(session, {{"x", x}}, stream)[0]);
  run_on_device(session, {{"x", Tensor(DType::F32, {1})}}, stream);
  copy(x, saved);
  expect_close(x.to_host(stream), Tensor::of<float>({1}, {6}));
  cudaStreamDestroy(stream);
}

TEST(DeviceTensor, RefusesBadInputAndLeavesTheSessionUsable) {
  const Tensor on_host = Tensor::of<float>({2}, {1, 2});
  const DeviceTensor x(on_host);
  EXPECT_EQ(error_from([&] { DeviceTensor::wrap(DType::F32, {2}, on_host.data()); }),
            "a device tensor cannot wrap host memory");
  EXPECT_EQ(error_from([&] { DeviceTensor::wrap(DType::F32, {1}, static_cast<const char*>(x.data()) + 2); }),
            "a device tensor of f32 must be aligned to 4 bytes");
  EXPECT_THAT(error_from([&] { return DeviceTensor(on_host, 99); }), HasSubstr("there is no GPU 99"));
  EXPECT_THAT(error_from([&] { return DeviceTensor(on_host.with_lod({{0, 2}})); }), HasSubstr("sequences"));

  Session cpu{Model(doubling(), kOnReference)};
  EXPECT_THAT(error_from([&] { run_on_device(cpu, {{"x", x}}); }), HasSubstr("this one is on the CPU"));
  Session gpu{Model(doubling(), kOnCuda)};
  EXPECT_THAT(error_from([&] { run_on_device(gpu, {{"z", x}}); }), HasSubstr("the input 'x' is missing"));
  EXPECT_THAT(error_from([&] {
                run_on_device(gpu, {{"x", DeviceTensor(Tensor(DType::I64, {2}))}});
              }),
              HasSubstr("i64[2]"));
  EXPECT_THAT(error_from([&] {
                run_on_device(gpu, {{"x", on_host.with_lod({{0, 2}})}});
              }),
              HasSubstr("the output 'y' cannot be a device tensor"));
  expect_close(gpu.run({{"x", on_host}})[0], Tensor::of<float>({2}, {2, 4}));
}

TEST_P(DeviceTensors, PassThroughDlpackWithoutACopy) {
  const DeviceTensor all(Tensor::of<float>({3}, {1, 2, 3}), GetParam() - 1);
  DLManagedTensor* tail = to_dlpack(all);
  EXPECT_EQ(tail->dl_tensor.device.device_type, kDLCUDA);
  tail->dl_tensor.shape[0] = 2;
  tail->dl_tensor.byte_offset = sizeof(float);
  const auto x = from_dlpack(tail);
  EXPECT_EQ(std::get<DeviceTensor>(x).data(), static_cast<const float*>(all.data()) + 1);
  EXPECT_EQ(std::get<DeviceTensor>(x).gpu(), GetParam() - 1);
  Session session{Model(doubling(), kOnCuda)};
  const auto y = from_dlpack(to_dlpack(run_on_device(session, {{"x", x}})[0]));
  expect_close(std::get<DeviceTensor>(y).to_host(), Tensor::of<float>({2}, {4, 6}));

  DLManagedTensor* misplaced = to_dlpack(all);
  misplaced->dl_tensor.device.device_id = 99;
  EXPECT_THAT(error_from([&] { from_dlpack(misplaced); }),
              HasSubstr("names GPU 99, but its memory is on GPU"));
}

}  // namespace
}  // namespace pirogue::testing
