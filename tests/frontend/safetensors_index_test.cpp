// Weights in several .safetensors files, with an index.

#include <gmock/gmock.h>

#include "ir/host_tensor.h"
#include "ir/module.h"
#include "pirogue/pirogue.h"
#include "tests/support/bytes.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kProgram = R"(program {
  %a = parameter() {name = "a"} : f32[2]
  %b = parameter() {name = "b"} : f32[1]
  %y = add(%a, %b)
  fetch(%y) {name = "y"}
})";

class SafetensorsIndex : public testing::Test {
 protected:
  SafetensorsIndex() {
    std::filesystem::create_directory(scratch_.path("model"));
    // 1.5 and -2, as bf16. The index gives `b` to the other file.
    scratch_.write("model/one", safetensors_bytes(
                                    R"({"a": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]},
                                        "b": {"dtype": "BF16", "shape": [1], "data_offsets": [4, 6]}})",
                                    bytes_of<uint16_t>({0x3FC0, 0xC000, 0})));
    scratch_.write("blob",
                   safetensors_bytes(R"({"b": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}})",
                                     bytes_of<float>({10})));
    std::filesystem::create_symlink("../blob", scratch_.path("model/two"));  // as in Hugging Face's cache
  }

  // An index that puts `b` in `file`, which is JSON.
  std::string index_with(const std::string& file) const {
    return scratch_.write("model/m.safetensors.index.json",
                          R"( {"weight_map": {"a": "one", "b": )" + file + "}}");
  }
  std::string error_with(const std::string& file) const {
    return error_from([&] { read_safetensors(index_with(file)); });
  }

  Scratch scratch_;
};

TEST_F(SafetensorsIndex, TakesEachTensorFromTheFileThatItNames) {
  const std::map<std::string, Tensor> tensors = read_safetensors(index_with(R"("two")"));
  EXPECT_EQ(tensors.at("a").dtype(), DType::BF16);
  EXPECT_THAT(to_doubles(tensors.at("a")), ElementsAre(1.5, -2));
  EXPECT_THAT(to_doubles(tensors.at("b")), ElementsAre(10));
}

TEST_F(SafetensorsIndex, GivesAProgramItsWeightsByNameOrFromBesideIt) {
  Program named = Program::parse(kProgram);
  named.load_weights(index_with(R"("two")"));
  for (const Program& program : {named, Program::load(scratch_.write("model/m.pir", kProgram))}) {
    EXPECT_THAT(to_doubles(Session(Model(program)).run({})[0]), ElementsAre(11.5, 8));
  }
}

TEST_F(SafetensorsIndex, NeverLeadsOutOfItsFolder) {
  std::filesystem::create_directory_symlink("..", scratch_.path("model/up"));
  for (const std::string& file :
       Strings{"../blob", scratch_.path("blob"), "..", "", "two\\u0000x", "./../blob", "up/blob"}) {
    EXPECT_THAT(error_with('"' + file + '"'), HasSubstr("index.json: the tensor 'b': its file \"" + file +
                                                        "\" is not inside the index's folder"));
  }
}

TEST_F(SafetensorsIndex, NamesWhatIsMissingOrMalformed) {
  EXPECT_THAT(error_with(R"("three")"), HasSubstr("model/three: cannot open it"));
  EXPECT_THAT(error_with("3"), HasSubstr("the tensor 'b': its file is not named by a string"));
  EXPECT_THAT(error_with(R"("two", "c": "two")"), HasSubstr("model/two: it has no tensor 'c', though"));
  EXPECT_THAT(error_with(R"("m.safetensors.index.json")"), HasSubstr("it is not a .safetensors file"));
  EXPECT_THAT(error_with("}"), HasSubstr("index.json: byte 35: this is not valid JSON"));
  EXPECT_THAT(error_from([&] { read_safetensors(scratch_.write("config.json", R"({"vocab_size": 3})")); }),
              HasSubstr("it has no 'weight_map'"));
}

TEST_F(SafetensorsIndex, IsNotConfusedWithAHeaderWhoseSizeReadsAsABrace) {
  std::string header = R"({"b": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}})";
  header.resize('{', ' ');
  EXPECT_THAT(to_ints(read_safetensors(scratch_.write("w", safetensors_bytes(header, "\x07"))).at("b")),
              ElementsAre(7));
}

}  // namespace
}  // namespace pirogue
