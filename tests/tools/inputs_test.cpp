// What --input takes.

#include <cmath>
#include <nlohmann/json.hpp>

#include "pirogue/files.h"
#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class InputOption : public ToolTest {
 protected:
  // A program that gives each of its inputs back.
  void write_echo(const std::vector<std::pair<std::string, std::string>>& inputs) const {
    std::string text = "program {\n";
    for (const auto& [name, type] : inputs) {
      const std::string quoted = '"' + name + '"';
      text += "%" + quoted + " = data() {name = " + quoted + "} : " + type + "\n";
      text += "fetch(%" + quoted + ") {name = " + quoted + "}\n";
    }
    scratch_.write("echo.pir", text + "}");
  }

  // These were written by numpy.savez_compressed. `one` has arr_0 = f32[7, 8]; `three` has a = f32[1, 2],
  // ids = i32[3, 4, 5] and labels = i64[9].
  void copy_archive(const std::string& name, const std::string& to) const {
    std::filesystem::copy_file(PIROGUE_SOURCE_DIR "/tests/tools/archives/" + name + ".npz",
                               scratch_.path(to));
  }
};

TEST_F(InputOption, ConvertsWithANoteBesideTheJson) {
  write_echo({{"x", "f32[2]"}, {"ids", "i64[2]"}});
  write_npy(Tensor::of<double>({2}, {0.1, -3}), scratch_.path("x.npy"));
  write_npy(Tensor::of<int32_t>({2}, {-7, 2147483647}), scratch_.path("ids.npy"));
  const Outcome outcome = run("pir-run echo.pir --input x=x.npy --input ids=ids.npy --output out --json");
  EXPECT_EQ(nlohmann::json::parse(outcome.out)["outputs"].size(), 2);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("note: x.npy holds f64, which is converted to f32"),
                                 HasSubstr("note: ids.npy holds i32, which is converted to i64")));
  EXPECT_EQ(read_npy(scratch_.path("out/x.npy")).values<float>()[0], 0.1F);
  EXPECT_EQ(read_npy(scratch_.path("out/ids.npy")).values<int64_t>()[1], 2147483647);
}

TEST_F(InputOption, TakesASmallTensorWrittenOut) {
  write_echo({{"size", "f32[?, 2]"}, {"id", "i64[]"}, {"mask", "bool[2]"}});
  const std::string others = " --input id=9007199254740993 --input 'mask=[true, 0]'";
  output_of("pir-run echo.pir --input 'size=[[320, 0.5], [1e3, -1]]' --output out" + others);
  const Tensor size = read_npy(scratch_.path("out/size.npy"));
  EXPECT_EQ(size.shape(), (Shape{2, 2}));
  EXPECT_THAT(std::vector(size.values<float>().begin(), size.values<float>().end()),
              testing::ElementsAre(320, 0.5, 1000, -1));
  EXPECT_EQ(read_npy(scratch_.path("out/id.npy")).values<int64_t>()[0], 9007199254740993);
  EXPECT_TRUE(read_npy(scratch_.path("out/mask.npy")).values<bool>()[0]);

  expect_refusal("pir-run echo.pir --input 'size=[[1, 2], [3]]'" + others,
                 "'size' ([[1, 2], [3]]): its rows differ");
  expect_refusal("pir-run echo.pir --input 'size=[[1, 2]'" + others, "it is no list of numbers");
  expect_refusal("pir-run echo.pir --input 'size=[[1, null]]'" + others, "only numbers");
  expect_refusal("pir-run echo.pir --input 'size=[[1, 2]]' --input id=1.5 --input 'mask=[1, 1]'",
                 "which i64 cannot hold");
}

TEST_F(InputOption, NamesAllThatAreMissingAndSuggestsSizesThatWork) {
  scratch_.write("halves.pir", R"(program {
    %x = data() {name = "x"} : f32[?, 1, ?, ?]
    %k = data() {name = "k"} : f32[]
    %low = pool2d(%x) {kernel_size = [32, 32], strides = [32, 32], pooling_type = "avg"}
    %high = nearest_interp(%low) {scale = [32.0, 32.0]}
    %y = add(%x, %high)
    fetch(%y) {name = "y"}
    fetch(%k) {name = "k"}
  })");
  const std::string message = run("pir-run halves.pir").err;
  ASSERT_THAT(message, HasSubstr("the inputs 'x', 'k' are missing"));
  output_of("pir-run halves.pir " + message.substr(message.find("try ") + 4));
  expect_refusal("pir-run halves.pir --input x=random:1x1x40x32 --input k=1",
                 "when the input 'x' is f32[1, 1, 40, 32]");
}

TEST_F(InputOption, InfoListsThemWithNoWeightsAndNoRun) {
  scratch_.write("layer.pir", R"(program {
    %x = data() {name = "x"} : f32[?, 4]
    %w = parameter() {name = "w"} : f32[4, 3]
    %y = matmul(%x, %w)
    fetch(%y) {name = "y"}
  })");
  EXPECT_THAT(output_of("pir-run layer.pir --info"),
              AllOf(HasSubstr("x : f32[?, 4]"), HasSubstr("y : f32[?, 3]"), HasSubstr("48 B"),
                    HasSubstr("1 matmul")));
  EXPECT_EQ(nlohmann::json::parse(output_of("pir-run layer.pir --info --json")), R"({
      "inputs": [{"name": "x", "dtype": "f32", "shape": [-1, 4]}],
      "outputs": [{"name": "y", "dtype": "f32", "shape": [-1, 3]}],
      "ops": {"matmul": 1}, "parameters": 1, "parameter_bytes": 48})"_json);
  EXPECT_THAT(output_of("pir-run layer.pir --info --input random:5x4"), HasSubstr("y : f32[5, 3]"));
}

TEST_F(InputOption, RefusesToLoseMoreThanRounding) {
  const std::tuple<std::string, double, std::string> cases[] = {
      {"f32", 1e39, "element 1 is 1e+39, which f32 cannot hold"},
      {"f16", 70000, "element 1 is 70000, which f16 cannot hold"},
      {"i64", 5.5, "element 1 is 5.5, which i64 cannot hold"},
      {"i64", 0x1p63, "element 1 is 9.223372036854776e+18, which i64 cannot hold"},
      {"i32", std::nan(""), "element 1 is nan, which i32 cannot hold"},
      {"u8", -1, "element 1 is -1, which u8 cannot hold"},
      {"bool", 2, "element 1 is 2, which bool cannot hold"},
  };
  for (const auto& [dtype, number, message] : cases) {
    write_echo({{"x", dtype + "[2]"}});
    write_npy(Tensor::of<double>({2}, {1, number}), scratch_.path("x.npy"));
    expect_refusal("pir-run echo.pir --input x.npy --json", message);
  }
  write_echo({{"x", "i32[2, 2]"}});
  write_npy(Tensor::of<int64_t>({2, 2}, {0, 0, 2147483648, 0}), scratch_.path("x.npy"));
  expect_refusal("pir-run echo.pir --input x.npy", "element [1, 0] is 2147483648, which i32 cannot hold");
  write_echo({{"x", "c64[2]"}});
  const double parts[] = {1, 2, 3, 1e39};
  write_npy(Tensor::wrap(DType::C128, {2}, parts), scratch_.path("x.npy"));
  expect_refusal("pir-run echo.pir --input x.npy", "element 1 has the part 1e+39, which c64 cannot hold");
}

TEST_F(InputOption, AnArchiveFeedsEveryInputByName) {
  write_echo({{"ids", "i64[3]"}, {"a", "f32[2]"}});
  copy_archive("three", "my data.bin");
  const Outcome outcome = run("pir-run echo.pir --input 'my data.bin'");
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("ids : i64[3] = [3, 4, 5]"), HasSubstr("a : f32[2] = [1, 2]")));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("'ids' in my data.bin holds i32"),
                                 HasSubstr("no input takes these arrays of my data.bin: labels")));
}

TEST_F(InputOption, ANameTakesItsOwnArrayOrTheOnlyOne) {
  write_echo({{"a", "f32[2]"}, {"b", "f32[2]"}});
  copy_archive("three", "three.npz");
  copy_archive("one", "one.npz");
  EXPECT_THAT(output_of("pir-run echo.pir --input a=three.npz --input b=one.npz"),
              AllOf(HasSubstr("a : f32[2] = [1, 2]"), HasSubstr("b : f32[2] = [7, 8]")));
  expect_refusal("pir-run echo.pir --input b=three.npz", "no array 'b'; its arrays are: a, ids, labels");
  expect_refusal("pir-run echo.pir --input one.npz", "its arrays are: arr_0; the inputs are: a, b");
  expect_refusal("pir-run echo.pir --input three.npz",
                 "no input takes these arrays of three.npz: ids, labels");
  expect_refusal("pir-run echo.pir --input three.npz --input a=random", "the input 'a' is given twice");
  write_echo({{"x", "f32[2]"}});
  EXPECT_THAT(output_of("pir-run echo.pir --input one.npz"), HasSubstr("[7, 8]"));
  expect_refusal("pir-run echo.pir --input three.npz", "its arrays are: a, ids, labels");
}

TEST_F(InputOption, NamesAndPathsMayHoldAnyCharacter) {
  write_echo({{"输入", "f32[1]"}, {"输入=б 1", "f32[1]"}});
  write_npy(Tensor::of<float>({1}, {1}), scratch_.path("lr=0.1 é.npy"));
  write_npy(Tensor::of<float>({1}, {2}), scratch_.path("数据.npy"));
  const std::string line = "pir-run echo.pir --input '输入=lr=0.1 é.npy' --input '输入=б 1=数据.npy'";
  EXPECT_THAT(output_of(line), AllOf(HasSubstr("输入 : f32[1] = [1]"), HasSubstr("输入=б 1 : f32[1] = [2]")));
  scratch_.write("б 1=数据.npy", "");
  expect_refusal(line, "may mean 'б 1=数据.npy' or '数据.npy'");

  write_echo({{"lr", "f32[1]"}});
  EXPECT_THAT(output_of("pir-run echo.pir --input 'lr=0.1 é.npy'"), HasSubstr("= [1]"));
}

TEST_F(InputOption, APipeServesBothTheSearchAndTheRun) {
  write_echo({{"x", "f32[?]"}});
  copy_archive("one", "one.npz");
  const Outcome outcome = run_script("cat one.npz | pir-run echo.pir --input /dev/stdin --auto --ranks 2");
  EXPECT_THAT(outcome.out, HasSubstr("[7, 8]")) << outcome.err;
}

}  // namespace
}  // namespace pirogue
