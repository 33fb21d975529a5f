// What exchanges between ranks are made of.

#include "kernels/cuda/movement/box.h"

#include <cstring>

#include "ir/host_tensor.h"
#include "kernels/cpu/box_reduce.h"
#include "tests/cuda/kernels/harness.h"

namespace pirogue::device_test {
namespace {

class Boxes : public DeviceTest {
 protected:
  // Thirds, so that the order of a sum shows in its bits.
  void expect_bits_of_the_cpu(DType dtype, Reduction reduction, int count, const BoxSide& from) {
    const Shape shape = {3, 32};
    const BoxSide to{16, {48, 1}};
    std::vector<Tensor> tensors;
    std::vector<std::shared_ptr<void>> on_device;
    std::vector<const void*> host_sources;
    std::vector<const void*> sources;
    std::vector<int> holders;
    for (int i = 0; i < count; ++i) {
      Tensor tensor = testing::random_tensor(random_, {dtype, {200}}, dtype == DType::Bool ? 0 : -2, 2);
      if (is_float(dtype)) tensor = evaluate("scale", {tensor}, {{"scale", 4.0 / 3}})[0];
      host_sources.push_back(tensors.emplace_back(tensor).data());
      sources.push_back(on_device.emplace_back(upload(tensor)).get());
      holders.push_back(i);
    }
    Tensor expected(dtype, {150});
    const std::shared_ptr<void> result = upload(expected);
    cpu::ThreadPool pool(1);
    cpu::BoxReduce(shape, from, to, dtype, reduction)
        .run(host_sources.data(), holders, expected.data(), pool);
    cuda::BoxReduce(shape, from, to, dtype, reduction).enqueue(sources, result.get(), stream());
    const Tensor actual = download(result.get(), dtype, {150});
    EXPECT_EQ(std::memcmp(actual.data(), expected.data(), expected.byte_size()), 0)
        << to_string(reduction) << " of " << count << " " << to_string(dtype);
  }

  Random random_{5};
};

TEST_F(Boxes, ReduceToTheBitsOfTheCpu) {
  for (int type = 0; type <= static_cast<int>(DType::C128); ++type) {
    const auto dtype = static_cast<DType>(type);
    std::vector<Reduction> reductions = {Reduction::Sum, Reduction::Prod, Reduction::Max, Reduction::Min};
    if (is_complex(dtype)) reductions.resize(2);
    if (dtype == DType::Bool) reductions = {Reduction::And, Reduction::Or};
    for (const Reduction reduction : reductions) {
      expect_bits_of_the_cpu(dtype, reduction, 3, {0, {64, 1}});
      expect_bits_of_the_cpu(dtype, reduction, 2, {199, {-65, -2}});
    }
    expect_bits_of_the_cpu(dtype, reductions[0], 35, {1, {33, 1}});
  }
  expect_bits_of_the_cpu(DType::F32, Reduction::Sum, 400, {1, {33, 1}});  // in two launches
}

TEST(Divider, AgreesWithDivision) {
  const Ints edges = {
      1,         2, 3, 7, 641, 65535, 65536, (1 << 30) + 1, INT32_MAX, int64_t{1} << 31, int64_t{1} << 32,
      6700417000};
  Random random(6);
  for (const int64_t divisor : edges) {
    const cuda::Divider divider(divisor);
    Ints numbers = {0, INT32_MAX / divisor * divisor, INT64_MAX};
    for (const int64_t edge : edges) numbers.insert(numbers.end(), {edge - 1, edge, edge + 1});
    for (int i = 0; i < 1000; ++i) numbers.push_back(random.between(0, int64_t{1} << 33));
    for (const int64_t number : numbers) {
      ASSERT_EQ(divider.divide(number).quotient, number / divisor) << number << " / " << divisor;
      ASSERT_EQ(divider.divide(number).remainder, number % divisor) << number << " % " << divisor;
    }
  }
}

}  // namespace
}  // namespace pirogue::device_test
