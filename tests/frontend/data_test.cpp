#include <gmock/gmock.h>

#include <cmath>

#include "frontend/data/convert.h"
#include "frontend/data/npy.h"
#include "frontend/data/random.h"
#include "ir/host_tensor.h"
#include "ir/text.h"
#include "tests/support/bytes.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;
using namespace std::string_literals;

std::string npy_bytes(char version, const std::string& dict, const std::string& data) {
  const std::string size = bytes_of<uint32_t>({static_cast<uint32_t>(dict.size())});
  return "\x93NUMPY"s + version + '\0' + size.substr(0, version == 1 ? 2 : 4) + dict + data;
}

Tensor read_bytes(const std::string& bytes) { return read_npy(Scratch().write("a.npy", bytes)); }

TEST(Npy, WritesWhatNumpyWrites) {
  const Scratch scratch;
  write_npy(Tensor::of<int16_t>({3}, {1, 2, 3}), scratch.path("a.npy"));
  std::string dict = "{'descr': '<i2', 'fortran_order': False, 'shape': (3,), }";
  dict.resize(117, ' ');
  EXPECT_EQ(scratch.read("a.npy"), npy_bytes(1, dict + "\n", bytes_of<int16_t>({1, 2, 3})));
}

TEST(Npy, KeepsEveryElementTypeAndShape) {
  const Scratch scratch;
  for (int code = 0; code <= static_cast<int>(DType::C128); ++code) {
    const auto dtype = static_cast<DType>(code);
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{1, 1}}) {
      const Tensor ones = Tensor::of(shape, std::vector<double>(element_count(shape), 1));
      write_npy(converted(ones, dtype), scratch.path("a.npy"));
      const Tensor read = read_npy(scratch.path("a.npy"));
      EXPECT_EQ(type_of(read), (Type{dtype == DType::BF16 ? DType::F32 : dtype, shape}));
      EXPECT_EQ(to_doubles(read), to_doubles(ones));
    }
  }
}

TEST(Npy, ReadsOtherVersionsByteOrdersAndDimOrders) {
  const Tensor fortran = read_bytes(npy_bytes(2, "{'shape': (2L, 3L), 'fortran_order': True, 'descr': '<f4'}",
                                              bytes_of<float>({1, 4, 2, 5, 3, 6})));
  EXPECT_EQ(fortran.shape(), (Shape{2, 3}));
  EXPECT_THAT(to_doubles(fortran), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(to_ints(read_bytes(npy_bytes(3, R"({"descr": ">u2", "fortran_order": False, "shape": (2,)})",
                                           "\x01\x02\xFF\xFE"))),
              ElementsAre(0x0102, 0xFFFE));
  const Tensor complex = read_bytes(
      npy_bytes(1, "{'descr': '>c8', 'fortran_order': False, 'shape': ()}", "\x3F\x80\0\0\x40\0\0\0"s));
  EXPECT_EQ(complex.values<std::complex<float>>()[0], std::complex<float>(1, 2));
}

TEST(Npy, RefusesWhatItCannotRead) {
  const auto error_of = [](const std::string& bytes) { return error_from([&] { read_bytes(bytes); }); };
  const std::string good = npy_bytes(1, "{'descr': '<f4', 'fortran_order': False, 'shape': (1,)}", "abcd");
  for (size_t size = 0; size < good.size(); ++size)
    EXPECT_THAT(error_of(good.substr(0, size)), HasSubstr("a.npy: "));
  EXPECT_THAT(error_of(npy_bytes(1, "{'descr': '|O', 'fortran_order': False, 'shape': ()}", "")),
              HasSubstr("'|O'"));
  EXPECT_THAT(error_of(npy_bytes(
                  1, "{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}", "")),
              HasSubstr("too large"));
  EXPECT_THAT(error_of("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("Git LFS pointer"));
}

TEST(Safetensors, ReadsTensorsWhereverTheyLie) {
  const Scratch scratch;
  const std::string header =
      R"({"__metadata__": {"a": "b"}, "b": {"dtype": "BOOL", "shape": [1], "data_offsets": [0, 1]},
                                 "w": {"dtype": "F32", "shape": [2, 1], "data_offsets": [1, 9]}})";
  const std::string bytes = safetensors_bytes(header, "\x01" + bytes_of<float>({1.5, -2}));
  const std::map<std::string, Tensor> tensors = read_safetensors(scratch.write("w", bytes));
  EXPECT_EQ(type_of(tensors.at("w")), (Type{DType::F32, {2, 1}}));
  EXPECT_THAT(to_doubles(tensors.at("w")), ElementsAre(1.5, -2));
  EXPECT_TRUE(tensors.at("b").values<bool>()[0]);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(read_safetensors(scratch.write("cut", bytes.substr(0, size))), Error);
  }
  const std::string lying = R"({"w": {"dtype": "F32", "shape": [3], "data_offsets": [0, 4]}})";
  EXPECT_THAT(error_from([&] { read_safetensors(scratch.write("lying", safetensors_bytes(lying, "abcd"))); }),
              HasSubstr("the tensor 'w': f32[3] takes 12 bytes, not 4"));
}

TEST(Conversion, LosesNoMoreThanRounding) {
  EXPECT_EQ(converted_faithfully(Tensor::of<double>({}, {0.1}), DType::F32).values<float>()[0], 0.1F);
  EXPECT_EQ(converted_faithfully(Tensor::of<double>({}, {-3}), DType::I64).values<int64_t>()[0], -3);
  EXPECT_THROW(converted_faithfully(Tensor::of<double>({}, {1e300}), DType::F32), Error);
  EXPECT_THROW(converted_faithfully(Tensor::of<int64_t>({}, {int64_t{1} << 40}), DType::I32), Error);
  EXPECT_EQ(error_from([] {
              converted_faithfully(Tensor::of<float>({2}, {1, 2.5}), DType::I64);
            }),
            "its element 1 is 2.5, which i64 cannot hold");
}

TEST(RandomValues, SuitTheOpsThatReadThem) {
  Module module = parse_module(R"(program {
    %ids = data() {name = "ids"} : i64[200]
    %table = parameter() {name = "table"} : f32[3, 300]
    %w = parameter() {name = "w"} : f32[300, 50]
    %mean = parameter() {name = "mean"} : f32[50]
    %variance = parameter() {name = "variance"} : f32[50]
    %column = reshape(%ids) {shape = [-1]}
    %e = embedding(%column, %table)
    %h = matmul(%e, %w)
    %y = batch_norm(%h, %mean, %variance) })",
                               "t.pir");
  fill_random_weights(module);
  EXPECT_THAT(to_doubles(module.weights.at("variance")), Each(Ge(0.5)));
  double squares = 0;
  for (const double weight : to_doubles(module.weights.at("w"))) squares += weight * weight;
  EXPECT_NEAR(squares / 50, 1, 0.05);  // a column keeps the variance of its input
  const Ints ids = to_ints(random_input(module, module.body.ops[0], {200}));
  EXPECT_THAT(ids, AllOf(Each(AllOf(Ge(0), Le(2))), testing::IsSupersetOf({0, 1, 2})));
  EXPECT_EQ(to_ints(random_input(module, module.body.ops[0], {200})), ids);
}

}  // namespace
}  // namespace pirogue
