// Files that are of the wrong kind, or that ask too much of their reader.

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include "frontend/files/mapped_file.h"
#include "frontend/plan_file.h"
#include "ir/sharding/annotations.h"
#include "ir/support/limits.h"
#include "ir/text.h"
#include "pirogue/files.h"
#include "pirogue/program.h"
#include "tests/support/bytes.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using namespace std::string_literals;

constexpr std::string_view kOneWeight = R"(program { %w = parameter() {name = "w"} : f32[1] })";

// What each reader says of the file: as a program, as weights, as an array and as a plan.
Strings errors_about(const std::string& path) {
  Module module = parse_module(kOneWeight, "t.pir");
  return {error_from([&] { Program::load(path); }),
          error_from([&] { Program::parse(kOneWeight).load_weights(path); }),
          error_from([&] { read_npy(path); }),
          error_from([&] { read_plan(MappedFile(path).bytes(), path, module); })};
}

// A pipe that holds `bytes`, as a shell's <(...) gives one.
class FilledPipe {
 public:
  explicit FilledPipe(std::string_view bytes) {
    EXPECT_EQ(::pipe(ends_), 0);
    EXPECT_EQ(::write(ends_[1], bytes.data(), bytes.size()), bytes.size());
    ::close(ends_[1]);
  }
  FilledPipe(const FilledPipe&) = delete;
  FilledPipe& operator=(const FilledPipe&) = delete;
  ~FilledPipe() { ::close(ends_[0]); }

  std::string path() const { return "/dev/fd/" + std::to_string(ends_[0]); }

 private:
  int ends_[2] = {-1, -1};
};

TEST(WrongFile, IsCalledWhatItIsByEveryReader) {
  const std::pair<std::string, std::string> cases[] = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n", "Git LFS pointer"},

      {"\x08\x08\x12\x07pytorch", "ONNX model"},
      {"\x1F\x8B\x08\0\0\0\0\0"s, "gzip archive"},
      {"model/" + std::string(251, '\0') + "ustar\0"s + "00", "tar archive"},
      {"PK\x03\x04" + std::string(22, '\0') + "\x05\0\0\0"s + "a.txt", "zip archive"},
      {"PK\x03\x04" + std::string(22, '\0') + "\x0A\0\0\0"s + "m/data.pkl", "PyTorch checkpoint"},
      {"\r\n<!DOCTYPE html>\n<title>404</title>", "web page"},
      {"\x89PNG\r\n\x1A\n", "PNG image"},
      {"", "empty"},
  };
  const Scratch scratch;
  for (const auto& [bytes, description] : cases) {
    for (const char* name : {"m.pdmodel", "m.pir", "m.safetensors"}) {
      const std::string path = scratch.write(name, bytes);
      EXPECT_THAT(errors_about(path), testing::Each(AllOf(StartsWith(path), HasSubstr(description))));
    }
  }
}

TEST(WrongFile, ACheckpointIsNoProgram) {
  const Scratch scratch;
  EXPECT_THAT(errors_about(scratch.write("m.pdmodel", "\x80\x04\x95\x10\0\0\0"s))[0],
              HasSubstr(".pdparams checkpoint"));
}

TEST(WrongFile, OneOfOursInAnothersPlaceIsNamed) {
  const Scratch scratch;
  Program::parse(kOneWeight).save(scratch.path("a.pirb"));
  EXPECT_THAT(errors_about(scratch.path("a.pirb"))[1], HasSubstr("weights, but a Pirogue program (.pirb)"));
  write_npy(Tensor(), scratch.path("a.npy"));
  EXPECT_THAT(errors_about(scratch.path("a.npy"))[0], HasSubstr("not a program, but a NumPy array"));
  EXPECT_THAT(errors_about(scratch.write("a.pir", kOneWeight))[3], HasSubstr("not a plan, but a program"));
  // This header's size begins with the bytes that a pickle does.
  const std::string weights = scratch.write("w", safetensors_bytes("{}" + std::string(0x0280 - 2, ' '), ""));
  EXPECT_THAT(errors_about(weights)[0], HasSubstr("not a program, but a .safetensors file"));
}

TEST(WrongFile, ACheckpointIsNamedByItsFolderOrItsPrefixToo) {
  const Scratch scratch;
  scratch.write("best.pdparams", "\x80\x04}.");
  for (const std::string& path : {scratch.folder(), scratch.path("best")})
    EXPECT_THAT(error_from([&] { Program::load(path); }), HasSubstr("best.pdparams: it is a checkpoint"));
}

TEST(WrongFile, AGitLfsPointerInAFolderMattersOnlyIfItIsTheModel) {
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\n";
  const Scratch scratch;
  const auto error = [&] { return error_from([&] { Program::load(scratch.folder()); }); };
  scratch.write("tokenizer.json", pointer);
  EXPECT_THAT(error(), HasSubstr("tokenizer.json: it is a Git LFS pointer"));
  std::filesystem::copy(PIROGUE_SOURCE_DIR "/examples/paddle_cnn", scratch.folder());
  EXPECT_EQ(error(), "no error");
  scratch.write("inference.json", pointer);
  EXPECT_THAT(error(), HasSubstr("inference.json: it is a Git LFS pointer"));
}

TEST(WrongFile, AFolderADeviceOrAnUnusedPipeIsNamed) {
  const Scratch scratch;
  EXPECT_THAT(errors_about(scratch.folder())[0], HasSubstr("holds no Paddle model: no .pdmodel"));
  scratch.write("config.json", "{}");
  scratch.write("model.onnx", "");
  const auto is_a_folder = HasSubstr("it is a folder");
  EXPECT_THAT(errors_about(scratch.folder()), ElementsAre(HasSubstr("it has config.json, model.onnx"),
                                                          is_a_folder, is_a_folder, is_a_folder));
  EXPECT_THAT(errors_about("/dev/zero"), testing::Each(HasSubstr("it is a device")));
  ASSERT_EQ(::mkfifo(scratch.path("fifo").c_str(), 0600), 0);
  EXPECT_THAT(error_from([&] { Program::load(scratch.path("fifo")); }),
              HasSubstr("it is a pipe, and nothing wrote to it"));
}

TEST(OrdinaryFile, MayComeThroughAPipe) {
  Program program = Program::load(FilledPipe(kOneWeight).path());
  // One record of Paddle's: versions and no offsets, then the size and bytes of "f32, [1]".
  program.load_weights(
      FilledPipe(std::string(16, '\0') + "\x04\0\0\0\x08\x05\x10\x01"s + bytes_of<float>({7})).path());
  EXPECT_THAT(program.module().weights.at("w").values<float>(), ElementsAre(7));
}

TEST(OrdinaryFile, APlanMayBeInAnyScriptAndAsWindowsSavesIt) {
  const std::u16string plan = u"\uFEFFmesh @сетка = [行 = 2,]\r\n\t\U0002000B*\t= [行,]";
  const Scratch scratch;
  const MappedFile file(
      scratch.write("план 1", {reinterpret_cast<const char*>(plan.data()), 2 * plan.size()}));
  Module module = parse_module("program { %\U0002000B1 = data() {name = \"x\"} : f32[4] }", "t.pir");
  annotate(module, read_plan(file.bytes(), file.path(), module));
  EXPECT_THAT(print_module(module), HasSubstr("f32[4] @сетка[行]"));
}

TEST(OrdinaryFile, JsonMayHaveAByteOrderMark) {
  const Scratch scratch;
  const std::string path = PIROGUE_SOURCE_DIR "/tests/frontend/paddle_programs/cond.pir.json";
  const std::string marked = "\xEF\xBB\xBF" + std::string(MappedFile(path).bytes());
  EXPECT_EQ(Program::load(scratch.write("m.json", marked)).text(), Program::load(path).text());
}

TEST(Limits, ALargeTextIsRefusedUnread) {
  const Scratch scratch;
  for (const std::string& start : {"program {"s, "{"s, "\x0A\x02\x08\x00"s}) {
    const std::string path = scratch.write("m", start + std::string(100, ' '));
    std::filesystem::resize_file(path, kMaxParsedBytes + (1 << 20));
    EXPECT_THAT(error_from([&] { Program::load(path); }),
                HasSubstr("257.0 MiB, but a file of this kind may take 256.0 MiB"));
  }
}

TEST(Limits, ATextCannotAskForMuchInFewBytes) {
  const auto error_of = [](const std::string& text) {
    return error_from([&] { parse_module(text, "t.pir"); });
  };
  const auto repeated = [](size_t count, std::string_view before, std::string_view after) {
    std::string text;
    for (size_t i = 0; i < count; ++i) text += fmt::format("{}{}{}", before, i, after);
    return text;
  };
  EXPECT_EQ(error_of(repeated(256, "mesh @m", " = [a = 2]\n") + "program {}"), "no error");
  EXPECT_THAT(error_of(repeated(257, "mesh @m", " = [a = 2]\n")),
              HasSubstr(":257:6: a program may have 256 meshes"));
  EXPECT_THAT(error_of("program { legacy.a() {" + repeated(1025, "a", " = 1,")),
              HasSubstr("1024 attributes at most"));
  EXPECT_THAT(
      error_of("program { %x = data() {name = \"x\"} : f32[8192]" + repeated(128, " %a", " = unstack(%x)")),
      HasSubstr("1048576 values at most"));
}

TEST(Limits, ATensorsValuesAreCountedBeforeItIsAllocated) {
  EXPECT_THAT(error_from([] {
                Tensor::of<float>({int64_t{1} << 46}, {1, 2});
              }),
              HasSubstr("2 values do not fill"));
}

TEST(Limits, JsonMayNestOnlySoDeep) {
  const Scratch scratch;
  const std::string deep = R"({"\"[[": )" + std::string(512, '[');
  EXPECT_THAT(error_from([&] { Program::load(scratch.write("m.json", deep)); }),
              HasSubstr("m.json: byte 521: JSON may nest 512 deep"));
  EXPECT_THAT(error_from([&] { read_safetensors(scratch.write("w", safetensors_bytes(deep, ""))); }),
              HasSubstr("JSON may nest 512 deep"));
}

TEST(Limits, SafetensorsMayNotShareTheirBytes) {
  const std::string entry = R"({"dtype": "BOOL", "shape": [4], "data_offsets": [0, 4]})";
  const std::string bytes = safetensors_bytes(fmt::format(R"({{"a": {0}, "b": {0}}})", entry), "abcd");
  EXPECT_THAT(error_from([&] { read_safetensors(Scratch().write("w", bytes)); }),
              HasSubstr("'b': the file is damaged: its tensors overlap"));
}

}  // namespace
}  // namespace pirogue
