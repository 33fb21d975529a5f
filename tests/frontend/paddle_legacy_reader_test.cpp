// The ProgramDesc reader and the weight files, on messages that the tests encode themselves.

#include <gmock/gmock.h>

#include <protozero/pbf_writer.hpp>

#include "frontend/paddle/paddle.h"
#include "ir/host_tensor.h"
#include "ir/text.h"
#include "pirogue/model.h"
#include "tests/support/bytes.h"
#include "tests/support/errors.h"
#include "tests/support/ops_named.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::string number(int field, int64_t value) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_int64(field, value);
  return bytes;
}

std::string nested(int field, const std::string& content) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_bytes(field, content);
  return bytes;
}

std::string f32_desc(const Shape& shape) {
  std::string bytes = number(1, 5);
  for (const int64_t dim : shape) bytes += number(2, dim);
  return bytes;
}

std::string variable(const std::string& name, const Shape& shape, bool persistable = false,
                     int lod_level = 0) {
  const std::string type = number(1, 7) + nested(3, nested(1, f32_desc(shape)) + number(2, lod_level));
  return nested(3, nested(1, name) + nested(2, type) + number(3, persistable ? 1 : 0));
}

std::string in(const std::string& slot, const std::string& name) {
  return nested(1, nested(1, slot) + nested(2, name));
}
std::string out(const std::string& slot, const std::string& name) {
  return nested(2, nested(1, slot) + nested(2, name));
}
std::string attr(const std::string& name, int type, const std::string& payload) {
  return nested(4, nested(1, name) + number(2, type) + payload);
}
std::string op(const std::string& type, const std::string& parts) {
  return nested(4, nested(3, type) + parts);
}
std::string feed(const std::string& name, int column = 0) {
  return op("feed", out("Out", name) + attr("col", 0, number(3, column)));
}
std::string fetch(const std::string& name, int column = 0) {
  return op("fetch", in("X", name) + attr("col", 0, number(3, column)));
}
std::string block(int index, const std::string& content) {
  return nested(1, number(1, index) + number(2, index - 1) + content);
}

std::string record(const Shape& shape, std::initializer_list<float> values) {
  const std::string desc = f32_desc(shape);
  return std::string(16, '\0') + bytes_of<int32_t>({static_cast<int32_t>(desc.size())}) + desc +
         bytes_of(values);
}

// x * first + second, written over one variable.
std::string affine(const std::string& first = "w_2", const std::string& second = "w_10") {
  return block(0, variable("x", {-1, 2}) + variable("y", {-1, 2}) + variable(first, {2}, true) +
                      variable(second, {1}, true) + feed("x") +
                      op("elementwise_mul", in("X", "x") + in("Y", first) + out("Out", "y")) +
                      op("elementwise_add", in("X", "y") + in("Y", second) + out("Out", "y")) + fetch("y"));
}

const std::string kFactors = record({2}, {2, 3});
const std::string kOffset = record({1}, {10});

std::vector<float> run_on_ones(const std::string& path) {
  const Tensor y = Session(Model(Program::load(path))).run({{"x", Tensor::of<float>({1, 2}, {1, 1})}})[0];
  return {y.values<float>().begin(), y.values<float>().end()};
}

class LegacyReader : public testing::Test {
 protected:
  std::string error_for(const std::string& program) {
    return error_from([&] { const Model model(Program::load(scratch_.write("m.pdmodel", program))); });
  }
  std::string error_with_weights(const std::string& weights) {
    scratch_.write("m.pdiparams", weights);
    return error_for(affine());
  }

  Scratch scratch_;
};

TEST_F(LegacyReader, MakesSsaWithTheFilesNames) {
  const Module module = read_paddle_model(scratch_.write("m.pdmodel", affine()));
  EXPECT_THAT(print_module(module), AllOf(HasSubstr("%y = legacy.elementwise_mul(%x, %w_2)"),
                                          HasSubstr("%y.1 = legacy.elementwise_add(%y, %w_10)"),
                                          HasSubstr("fetch(%y.1) {name = \"y\"}")));
  EXPECT_EQ(ops_named(module, "legacy.elementwise_add")[0]->location,
            scratch_.path("m.pdmodel") + ": op 2 (elementwise_add)");
  EXPECT_TRUE(module.weights.empty());
}

TEST_F(LegacyReader, OrdersInputsAndOutputsByColumnUnderUniqueNames) {
  const std::string bytes = block(0, variable("a", {1}) + variable("b", {-1, 1}, false, 2) + feed("a", 1) +
                                         feed("b", 0) + fetch("a", 2) + fetch("b", 0) + fetch("a", 1));
  const Program program = Program::load(scratch_.write("m.pdmodel", bytes));
  EXPECT_THAT(program.input_names(), ElementsAre("b", "a"));
  EXPECT_THAT(program.output_names(), ElementsAre("b", "a", "a.2"));
  EXPECT_THAT(program.text(), HasSubstr("{name = \"b\", flexible = true, lod_level = 2}"));
}

TEST_F(LegacyReader, ReadsAttributesOfEveryWidthAndThoseThatNameVariables) {
  const std::string attrs = attr("narrow", 0, number(3, -3)) + attr("wide", 9, number(13, int64_t{1} << 40)) +
                            attr("packed", 11, nested(15, "\x01\x02")) + attr("dtype", 0, number(3, 3)) +
                            attr("scalar", 16, nested(20, number(1, 2) + number(3, 7))) +
                            attr("axis", 13, nested(17, "x"));
  const Module module = read_paddle_model(scratch_.write(
      "m.pdmodel",
      block(0, variable("x", {1}) + feed("x") + op("new", out("Out", "y") + attrs) + fetch("y"))));
  EXPECT_EQ(to_string(ops_named(module, "legacy.new")[0]->attrs),
            R"({narrow = -3, wide = 1099511627776, packed = [1, 2], dtype = "i64", scalar = 7, )"
            R"(input_slots = ["axis"], output_slots = ["Out"]})");
}

TEST_F(LegacyReader, FindsAModelByFileFolderOrPrefixAndSortsItsWeightsAsStrings) {
  scratch_.write("m.pdmodel", affine());
  scratch_.write("m.pdiparams", kOffset + kFactors);
  scratch_.write("labels.json", "{}");
  for (const char* name : {"m.pdmodel", "", "m"})
    EXPECT_THAT(run_on_ones(scratch_.path(name)), ElementsAre(12, 13));
  scratch_.write("other.pdmodel", affine());
  EXPECT_THAT(error_from([&] { Program::load(scratch_.folder()); }),
              HasSubstr("name one of m.pdmodel, other.pdmodel"));
}

TEST_F(LegacyReader, FindsTheOldestLayouts) {
  for (const char* combined : {"params", "__params__"}) {
    const Scratch folder;
    folder.write("__model__", affine());
    folder.write(combined, kOffset + kFactors);
    EXPECT_THAT(run_on_ones(folder.folder()), ElementsAre(12, 13));
  }
  scratch_.write("__model__", affine());
  scratch_.write("w_2", kFactors);
  EXPECT_THAT(error_from([&] { Program::load(scratch_.folder()); }), HasSubstr("'w_10' has none"));
  scratch_.write("w_10", kOffset);
  EXPECT_THAT(run_on_ones(scratch_.folder()), ElementsAre(12, 13));
}

TEST_F(LegacyReader, AddsAWeightOfSelectedRowsToADenseInput) {
  const std::string rows =
      nested(3, nested(1, "rows") + nested(2, number(1, 8) + nested(2, f32_desc({1, 2}))) + number(3, 1));
  const std::string terms = nested(1, nested(1, "X") + nested(2, "x") + nested(2, "rows"));
  scratch_.write("__model__", block(0, variable("x", {1, 2}) + rows + feed("x") +
                                           op("sum", terms + out("Out", "y")) + fetch("y")));
  // Row 0 twice, in a tensor of height 1. The tensor's body is a dense record without its version and
  // offsets.
  scratch_.write("rows", bytes_of<uint32_t>({0}) + bytes_of<int64_t>({2, 0, 0, 1}) +
                             record({2, 2}, {1, 2, 30, 40}).substr(12));
  EXPECT_THAT(run_on_ones(scratch_.folder()), ElementsAre(32, 43));
}

TEST_F(LegacyReader, ReadsNoWeightOutsideTheModelsFolder) {
  std::filesystem::create_directories(scratch_.path("model/sub"));
  const std::string outside = scratch_.write("outside", kOffset);
  scratch_.write("model/sub/inside", kFactors);
  for (const std::string& name : {std::string("../outside"), std::string("sub/../../outside"), outside}) {
    const std::string path = scratch_.write("model/__model__", affine("sub/inside", name));
    EXPECT_THAT(error_from([&] { Program::load(path); }), HasSubstr("outside the model's folder")) << name;
  }
}

TEST_F(LegacyReader, NamesTheParameterThatDoesNotFit) {
  EXPECT_THAT(error_with_weights(kOffset + record({3}, {1, 2, 3})),
              AllOf(StartsWith(scratch_.path("m.pdiparams")),
                    HasSubstr("'w_2': the program declares f32[2], but the file holds f32[3]")));
  EXPECT_THAT(error_with_weights(kOffset), HasSubstr("'w_2': the file ends before it"));
  EXPECT_THAT(error_with_weights(kOffset + kFactors + kOffset),
              HasSubstr("are left after the program's 2 parameters"));
  EXPECT_THAT(error_with_weights("\x80\x04\x95 pickled"), HasSubstr(".pdparams checkpoint"));
}

TEST_F(LegacyReader, RefusesEveryTruncationOfEitherFile) {
  const std::string program = affine();
  for (size_t size = 1; size < program.size(); ++size) {
    EXPECT_THAT(error_for(program.substr(0, size)), StartsWith(scratch_.path("m.pdmodel"))) << size;
  }
  const std::string weights = kOffset + kFactors;
  for (size_t size = 0; size < weights.size(); ++size) {
    EXPECT_THAT(error_with_weights(weights.substr(0, size)), StartsWith(scratch_.path("m.pdiparams")))
        << size;
  }
}

TEST_F(LegacyReader, RefusesProgramsThatMakeNoSense) {
  const std::string start = variable("x", {1}) + feed("x");
  const auto loop = [](int index) {
    return op("while", in("Condition", "x") + attr("sub_block", 8, number(12, index)));
  };
  EXPECT_THAT(error_for(block(0, start + op("relu", in("X", "z") + out("Out", "y")) + fetch("y"))),
              HasSubstr("op 1 (relu): it reads 'z'"));
  EXPECT_THAT(error_for(block(0, start)), HasSubstr("no fetch op"));
  EXPECT_THAT(error_for(block(0, start + loop(4))), HasSubstr("op 1 (while): it names block 4"));
  EXPECT_THAT(error_for(block(0, start + loop(1)) + block(1, loop(1))),
              HasSubstr("block 1, op 0 (while): block 1 belongs to another op"));
  EXPECT_THAT(error_for(block(0, start + nested(4, number(3, 1)))),
              HasSubstr("block 0, op 1: the file is damaged"));
}

TEST_F(LegacyReader, RefusesWhatIsBeyondTheLimits) {
  EXPECT_THAT(error_for(block(0, variable("x", Shape(13, 1)))), HasSubstr("may have 12 dims, not 13"));
  EXPECT_THAT(error_for(block(0, op("relu", in(std::string(257, 'X'), "x")))),
              HasSubstr("256 bytes at most"));
  std::string attrs;
  for (int i = 0; i < 1025; ++i) attrs += attr("a" + std::to_string(i), 0, number(3, i));
  EXPECT_THAT(error_for(block(0, op("relu", attrs))), HasSubstr("1024 attributes at most"));
  std::string blocks;
  for (int i = 0; i < 40; ++i) {
    const std::string loop = op("while", in("Condition", "x") + attr("sub_block", 8, number(12, i + 1)));
    blocks += block(i, (i == 0 ? variable("x", {1}) + feed("x") : "") + loop);
  }
  EXPECT_THAT(error_for(blocks), HasSubstr("blocks may nest 32 deep"));
}

TEST_F(LegacyReader, FollowsALinkToAWeightButNotToAFolder) {
  const Scratch outside;
  std::filesystem::create_symlink(outside.write("blob", kFactors), scratch_.path("w_2"));
  scratch_.write("w_10", kOffset);
  EXPECT_THAT(run_on_ones(scratch_.write("__model__", affine())), ElementsAre(12, 13));
  std::filesystem::create_directory_symlink(outside.folder(), scratch_.path("away"));
  EXPECT_THAT(error_from([&] { Program::load(scratch_.write("__model__", affine("away/blob"))); }),
              HasSubstr("outside the model's folder"));
}

TEST_F(LegacyReader, ListsAllTheOpsThatWeLack) {
  const auto unary = [](const char* type) { return op(type, in("X", "x") + out("Out", "x")); };
  EXPECT_THAT(error_for(block(0, variable("x", {1}) + feed("x") + unary("warp") + unary("relu") +
                                     unary("blur") + unary("warp") + fetch("x"))),
              HasSubstr("2 ops that Pirogue lacks: blur (1), warp (2)"));
}

// Paddle 2.6's predictor gives the same three results.
TEST_F(LegacyReader, KeepsAPersistableVariableThatTheProgramChanges) {
  scratch_.write("m.pdmodel",
                 block(0, variable("x", {2}) + variable("y", {2}) + variable("total", {2}, true) + feed("x") +
                              op("elementwise_add", in("X", "total") + in("Y", "x") + out("Out", "total")) +
                              op("elementwise_add", in("X", "total") + in("Y", "total") + out("Out", "y")) +
                              fetch("y")));
  scratch_.write("m.pdiparams", record({2}, {10, 10}));
  for (const bool is_split : {false, true}) {
    Program program = Program::load(scratch_.path("m"));
    if (is_split) program.shard("x", Mesh::parse("p=2"), "[p]");
    Session session{Model(program)};
    const auto run = [&] { return to_doubles(session.run({{"x", Tensor::of<float>({2}, {1, 2})}})[0]); };
    EXPECT_THAT(run(), ElementsAre(22, 24));
    EXPECT_THAT(run(), ElementsAre(24, 28));
    EXPECT_THAT(run(), ElementsAre(26, 32));
    session.reset_state();
    EXPECT_THAT(run(), ElementsAre(22, 24));
  }
}

TEST_F(LegacyReader, NeedsNoStateForAPersistableVariableThatIsWrittenFirst) {
  const std::string bytes = block(0, variable("x", {-1}) + variable("y", {-1}, true) + feed("x") +
                                         op("relu", in("X", "x") + out("Out", "y")) + fetch("y"));
  EXPECT_TRUE(ops_named(read_paddle_model(scratch_.write("m.pdmodel", bytes)), "state").empty());
}

TEST_F(LegacyReader, AnOpMeansWhatItDidInTheReleaseThatTheFileNames) {
  const auto rounded_by = [&](int64_t release) {
    const std::string bytes = block(0, variable("x", {2}) + variable("y", {2}) + feed("x") +
                                           op("round", in("X", "x") + out("Out", "y")) + fetch("y")) +
                              nested(4, number(1, release));
    Session session{Model(Program::load(scratch_.write("m.pdmodel", bytes)))};
    return to_doubles(session.run({{"x", Tensor::of<float>({2}, {-4.5, 6.5})}})[0]);
  };
  for (const int64_t release : {0, 1006003, 2006002, 3000000})
    EXPECT_THAT(rounded_by(release), ElementsAre(-5, 7));
  EXPECT_THAT(rounded_by(3002002), ElementsAre(-4, 6));
}

}  // namespace
}  // namespace pirogue
