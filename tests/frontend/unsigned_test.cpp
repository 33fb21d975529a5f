// Files of the unsigned types that Pirogue lacks.

#include <gmock/gmock.h>

#include "ir/host_tensor.h"
#include "ir/module.h"
#include "pirogue/files.h"
#include "pirogue/program.h"
#include "tests/support/bytes.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

using testing::ElementsAre;

class UnsignedFiles : public testing::Test {
 protected:
  // Of two elements, called w.
  std::string safetensors(std::string_view dtype, const std::string& elements) {
    const std::string header =
        fmt::format(R"({{"w":{{"dtype":"{}","shape":[2],"data_offsets":[0,{}]}}}})", dtype, elements.size());
    return scratch_.write("w.safetensors", bytes_of<uint64_t>({header.size()}) + header + elements);
  }

  Scratch scratch_;
  const std::string bits_ = bytes_of<uint16_t>({0x3FC0, 0xC120});  // of 1.5 and -10 in bf16
};

TEST_F(UnsignedFiles, AreWidened) {
  const auto read = [](const std::string& path) { return to_ints(read_safetensors(path).at("w")); };
  EXPECT_THAT(read(safetensors("U16", bits_)), ElementsAre(0x3FC0, 0xC120));
  EXPECT_THAT(read(safetensors("U32", bytes_of<uint32_t>({1, 4000000000}))), ElementsAre(1, 4000000000));
  EXPECT_THAT(read(safetensors("U64", bytes_of<uint64_t>({1, 9007199254740993}))),
              ElementsAre(1, 9007199254740993));
  EXPECT_THAT(error_from([&] {
                read(safetensors("U64", bytes_of<uint64_t>({1, UINT64_MAX})));
              }),
              testing::HasSubstr("18446744073709551615 does not fit in i64"));
}

TEST_F(UnsignedFiles, HoldTheBitsOfABf16Weight) {
  const auto weight_as = [&](std::string_view dtype) {
    Program program =
        Program::parse(fmt::format(R"(program {{ %w = parameter() {{name = "w"}} : {}[2] }})", dtype));
    program.load_weights(safetensors("U16", bits_));
    return to_doubles(program.module().weights.at("w"));
  };
  EXPECT_THAT(weight_as("bf16"), ElementsAre(1.5, -10));
  EXPECT_THAT(weight_as("f32"), ElementsAre(0x3FC0, 0xC120));
}

TEST_F(UnsignedFiles, HoldTheBitsOfABf16Array) {
  const std::string header = "{'descr': '<u2', 'fortran_order': False, 'shape': (2,)}\n";
  const std::string path = scratch_.write(
      "x.npy", "\x93NUMPY" + bytes_of<uint16_t>({1, static_cast<uint16_t>(header.size())}) + header + bits_);
  EXPECT_THAT(to_doubles(read_npy(path, DType::BF16)), ElementsAre(1.5, -10));
  EXPECT_THAT(to_doubles(read_npy(path, DType::F32)), ElementsAre(0x3FC0, 0xC120));
}

}  // namespace
}  // namespace pirogue
