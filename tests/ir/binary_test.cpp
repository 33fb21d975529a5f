#include "ir/binary.h"

#include <gmock/gmock.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "ir/text.h"

namespace pirogue {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string sample(const std::string& name) {
  std::ostringstream content;
  content << std::ifstream(PIROGUE_SOURCE_DIR "/tests/samples/" + name, std::ios::binary).rdbuf();
  return content.str();
}

Module sample_module() {
  Module module = parse_module(sample("version1.pir"), "version1.pir");
  module.weights.emplace("fc.w", Tensor::of<float>({2, 3}, {1, 2, 3, 4, 5, 6}));
  return module;
}

std::string encoded(const Module& module) {
  std::string bytes;
  write_binary(module, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

Module decoded(std::string bytes) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return read_binary(*owner, owner, "t.pirb");
}

std::string binary_error_of(std::string bytes) {
  try {
    print_module(decoded(std::move(bytes)));
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

// Field ids of schema/program.fbs.
constexpr int kProgramBody = 2, kBlockOps = 1, kOpAttributes = 2, kOpRegions = 3;

// Finds its way in a FlatBuffer, to change what no writer would. Tables and lists are named by their places.
struct RawBuffer {
  std::string bytes;

  template <class T>
  T number_at(size_t place) const {
    T number;
    std::memcpy(&number, &bytes[place], sizeof number);
    return number;
  }
  size_t follow(size_t place) const { return place + number_at<uint32_t>(place); }
  size_t root() const { return follow(0); }
  size_t field(size_t table, size_t id) const {
    return table + number_at<uint16_t>(table - number_at<int32_t>(table) + 4 + 2 * id);
  }
  size_t child(size_t table, size_t id) const { return follow(field(table, id)); }
  size_t first(size_t list) const { return follow(list + 4); }

  // Points every item of a list of tables at the first.
  void repeat_first(size_t list) {
    for (size_t i = 1; i < number_at<uint32_t>(list); ++i) {
      const size_t place = list + 4 + 4 * i;
      const auto offset = static_cast<uint32_t>(first(list) - place);
      std::memcpy(&bytes[place], &offset, sizeof offset);
    }
  }
};

void expect_the_sample(const Module& module) {
  EXPECT_EQ(print_module(module), sample("version1.pir"));
  EXPECT_EQ(module.body.ops[1].location, "version1.pir:6");
  EXPECT_THAT(module.weights.at("fc.w").values<float>(), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST(BinaryForm, KeepsTheProgramItsLocationsAndItsWeights) {
  expect_the_sample(decoded(encoded(sample_module())));
}

TEST(BinaryForm, OpensAFileOfVersion1) { expect_the_sample(decoded(sample("version1.pirb"))); }

TEST(BinaryForm, OpensAFileOfVersion2) { expect_the_sample(decoded(sample("version2.pirb"))); }

TEST(BinaryForm, GivesRandomOpsTheirStreamsAsTheTextFormDoes) {
  Module module =
      parse_module("program { %a = uniform() {shape = [2]} %b = uniform() {shape = [2]} }", "t.pir");
  for (Op& op : module.body.ops) op.attrs.set("stream", 0);
  const Module read = decoded(encoded(module));
  EXPECT_EQ(read.body.ops.at(0).attrs.integer("stream"), 1);
  EXPECT_EQ(read.body.ops.at(1).attrs.integer("stream"), 2);
}

TEST(BinaryForm, KeepsARanksProgram) {
  const Module module = parse_module(R"(mesh @m = [tp = 2] program rank 0 {
    %x = data() {name = "x"} : f32[3] @m[tp] global_shape [5]
    %y = all_gather(%x) {shape = [5], dtype = "f32", from = @m[tp], to = @m[_]} : f32[5] })",
                                     "t.pir");
  EXPECT_EQ(print_module(decoded(encoded(module))), print_module(module));
}

TEST(BinaryForm, ALargeWeightIsUsedInPlaceAndStartsAPage) {
  Module module = sample_module();
  module.weights.emplace("large", Tensor(DType::F32, {100000}));
  const auto bytes = std::make_shared<std::string>(encoded(module));
  const Module read = read_binary(*bytes, bytes, "t.pirb");
  const ptrdiff_t offset = static_cast<const char*>(read.weights.at("large").data()) - bytes->data();
  EXPECT_EQ(offset, bytes->size() - 400000);
  EXPECT_EQ(offset % 4096, 0);
}

TEST(BinaryForm, RefusesEveryTruncation) {
  const std::string bytes = encoded(sample_module());
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_THAT(binary_error_of(bytes.substr(0, size)),
                testing::ContainsRegex("^t.pirb: .*(truncated|cut short)"));
  }
}

TEST(BinaryForm, WithoutChecksumsADamagedByteGivesAProgramOrAnErrorThatNamesTheFile) {
  const std::string bytes = sample("version1.pirb");
  size_t refused = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    for (const int flip : {0x01, 0x08, 0xFF}) {
      std::string damaged = bytes;
      damaged[at] = static_cast<char>(damaged[at] ^ flip);
      const std::string error = binary_error_of(damaged);
      ASSERT_TRUE(error.empty() || error.starts_with("t.pirb: ")) << error;
      refused += error.empty() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, bytes.size());
}

// Only the padding between tensors may change unseen.
TEST(BinaryForm, ADamagedByteIsRefusedOrChangesNothing) {
  const std::string bytes = encoded(sample_module());
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(damaged[at] ^ (1 << at % 8));
    const std::string error = binary_error_of(damaged);
    ASSERT_TRUE(error.empty() ? encoded(decoded(damaged)) == bytes : error.starts_with("t.pirb: ")) << at;
  }
}

TEST(BinaryForm, NamesTheWeightThatIsDamaged) {
  Module module = sample_module();
  module.weights.emplace("large", Tensor(DType::F32, {3'000'000}));
  std::string bytes = encoded(module);
  bytes[bytes.size() - 5'000'000] = 1;
  EXPECT_EQ(binary_error_of(bytes),
            "t.pirb: the file is damaged: the weight 'large' does not match its checksum");
}

TEST(BinaryForm, RefusesANewerVersionWithBothNumbersWhateverFollows) {
  RawBuffer file{encoded(sample_module())};
  file.bytes[file.field(file.root(), 0)] = 7;
  const auto names_both = HasSubstr("format version 7, but this Pirogue reads up to version 2");
  EXPECT_THAT(binary_error_of(file.bytes), names_both);
  file.bytes.replace(file.field(file.root(), kProgramBody), 4, "junk");
  EXPECT_THAT(binary_error_of(file.bytes), names_both);
}

TEST(BinaryForm, RefusesRegionsThatAreSharedToMakeABillionOps) {
  constexpr int kDepth = 30;
  std::string text = "program {";
  for (int i = 0; i < kDepth; ++i) text += " legacy.a() region {";
  for (int i = 0; i < kDepth; ++i) text += " } legacy.b()";
  RawBuffer file{encoded(parse_module(text + "}", "t.pir"))};
  size_t block = file.child(file.root(), kProgramBody);
  for (int i = 0; i < kDepth; ++i) {
    const size_t ops = file.child(block, kBlockOps);
    file.repeat_first(ops);
    block = file.first(file.child(file.first(ops), kOpRegions));
  }
  EXPECT_THAT(binary_error_of(file.bytes), HasSubstr("damaged"));
}

TEST(BinaryForm, RefusesAListOfStringsThatIsSharedOverAndOver) {
  Module module = parse_module("program { legacy.a() }", "t.pir");
  module.body.ops[0].attrs.set("long", Strings(1000, "s"));
  for (int i = 0; i < 100; ++i) module.body.ops[0].attrs.set(std::to_string(i), i);
  RawBuffer file{encoded(module)};
  const size_t op = file.first(file.child(file.child(file.root(), kProgramBody), kBlockOps));
  file.repeat_first(file.child(op, kOpAttributes));
  EXPECT_THAT(binary_error_of(file.bytes), HasSubstr("it uses the same bytes over and over"));
}

}  // namespace
}  // namespace pirogue
