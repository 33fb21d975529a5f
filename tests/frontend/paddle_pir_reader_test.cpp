// The reader of PIR JSON, on files that the tests write themselves.

#include <gmock/gmock.h>

#include "ir/host_tensor.h"
#include "ir/module.h"
#include "pirogue/model.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::string list(const Strings& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ",") + item;
  return "[" + text + "]";
}

std::string tagged(std::string_view tag, std::string_view data) {
  return fmt::format(R"({{"#":"{}","D":{}}})", tag, data);
}
std::string attr(std::string_view name, const std::string& value) {
  return fmt::format(R"({{"N":"{}","AT":{}}})", name, value);
}
std::string named(std::string_view name) {
  return attr("name", tagged("0.a_str", fmt::format("\"{}\"", name)));
}

std::string tensor(std::string_view dims, std::string_view element = "f32") {
  return tagged("0.t_dtensor", fmt::format(R"([{{"#":"0.t_{}"}},{},"NCHW",[],0])", element, dims));
}

// A matrix on a 2 x 2 mesh.
std::string distributed(std::string_view dims, std::string_view mapping, std::string_view partial = "[]") {
  const std::string mesh = tagged("4.a_process_mesh", R"([[2,2],[0,1,2,3],["dp","tp"]])");
  const std::string placement = tagged("4.a_tensor_dist", fmt::format("[{},{},{}]", mesh, mapping, partial));
  return tagged("4.t_dist_dtensor", list({tensor(dims), placement, "[1,1]"}));
}

std::string region(const Strings& ops) {
  return fmt::format(R"({{"blocks":[{{"args":[],"ops":{}}}]}})", list(ops));
}

// `result` is the number of its one result, or 0 for none.
std::string op(std::string_view name, const std::vector<int>& operands, int result, const std::string& type,
               const Strings& attrs = {}, const Strings& regions = {}) {
  Strings inputs;
  for (const int id : operands) inputs.push_back(fmt::format(R"({{"%":{}}})", id));
  const std::string output = result == 0 ? "" : fmt::format(R"({{"%":{},"TT":{}}})", result, type);
  return fmt::format(R"({{"#":"{}","I":{},"O":[{}],"A":{},"regions":{}}})", name, list(inputs), output,
                     list(attrs), list(regions));
}

std::string data(int id, const std::string& type, std::string_view name = "x") {
  return op("1.data", {}, id, type, {named(name)});
}
std::string fetch(int id) { return op("1.fetch", {id}, 0, "", {named("out")}); }

std::string file_of(const Strings& ops, int version = 1) {
  return fmt::format(R"({{"base_code":{{"magic":"pir","version":{}}},"program":{{"regions":[{}]}}}})",
                     version, region(ops));
}

std::vector<float> run(const Program& program, const Inputs& inputs) {
  const Tensor out = Session(Model(program)).run(inputs)[0];
  return {out.values<float>().begin(), out.values<float>().end()};
}

class PirReader : public testing::Test {
 protected:
  Program load(const std::string& text) { return Program::load(scratch_.write("m.json", text)); }
  std::string error_for(const std::string& text) {
    return error_from([&] { load(text); });
  }

  Scratch scratch_;
  const Tensor x_ = Tensor::of<float>({2, 2}, {1, -2, 3, -4});
};

TEST_F(PirReader, ReadsAttributesOfEitherWidthInEveryVersion) {
  for (int version = 1; version <= 4; ++version) {
    const char* integer = version % 2 == 0 ? "0.a_i64" : "0.a_i32";
    const std::string perm = tagged("0.a_array", list({tagged(integer, "1"), tagged(integer, "0")}));
    const std::string slope = tagged(version < 4 ? "0.a_f32" : "0.a_f64", "0.5");
    const Program program = load(
        file_of({data(1, tensor("[2,2]")), op("1.transpose", {1}, 2, tensor("[2,2]"), {attr("perm", perm)}),
                 op("1.leaky_relu", {2}, 3, tensor("[2,2]"), {attr("negative_slope", slope)}), fetch(3)},
                version));
    EXPECT_THAT(run(program, {{"x", x_}}), ElementsAre(1, 3, -1, -2));
  }
}

TEST_F(PirReader, ReadsInfinity) {
  const Program program = load(file_of(
      {op("1.full", {}, 1, tensor("[1]"),
          {attr("shape", tagged("1.a_intarray", "[1]")), attr("value", R"({"#":"0.a_f64","VD":"-INF"})")}),
       fetch(1)}));
  EXPECT_THAT(run(program, {}), ElementsAre(-std::numeric_limits<float>::infinity()));
}

TEST_F(PirReader, AddsSelectedRowsToADenseTensor) {
  const std::string dense = tensor("[2,2]");
  const std::string rows = tagged("1.t_selected_rows", R"([{"#":"0.t_f32"},[2,2],"NCHW",[],0])");
  const Program program = load(file_of({data(1, dense), data(2, rows, "rows"),
                                        op("0.combine", {1, 2}, 3, tagged("0.t_vec", list({dense, rows}))),
                                        op("1.add_n", {3}, 4, dense), fetch(4)}));
  const Tensor last_row = Tensor::selected_rows(Tensor::of<float>({1, 2}, {10, 20}), {1}, 2);
  EXPECT_THAT(run(program, {{"x", x_}, {"rows", last_row}}), ElementsAre(1, -2, 13, 16));
}

TEST_F(PirReader, DropsLabelsButRefusesAttributesThatItDoesNotKnow) {
  const auto relu_with = [](const char* name) {
    return file_of({data(1, tensor("[2]")),
                    op("1.relu", {1}, 2, tensor("[2]"), {attr(name, tagged("0.a_str", "\"a\""))}), fetch(2)});
  };
  EXPECT_EQ(error_for(relu_with("struct_name")), "no error");
  EXPECT_THAT(error_for(relu_with("leak")),
              AllOf(HasSubstr("m.json: op 1 (relu)"), HasSubstr("no attribute 'leak'")));
}

TEST_F(PirReader, ListsAllTheOpsThatWeLackThoseInRegionsToo) {
  const std::string type = tensor("[]", "bool");
  const std::string branch = region({op("1.warp", {1}, 3, type)});
  EXPECT_THAT(error_for(file_of({data(1, type), op("1.warp", {1}, 2, type),
                                 op("1.if", {1}, 0, "", {}, {branch, region({})}), op("3.relu", {1}, 4, type),
                                 fetch(4)})),
              HasSubstr("2 ops that Pirogue lacks: custom_op.relu (1), warp (2)"));
}

TEST_F(PirReader, AnInPlaceOpInABranchChangesTheOuterValue) {
  const std::string type = tensor("[2,2]");
  const Program program =
      load(file_of({data(1, type), data(2, tensor("[]", "bool"), "c"),
                    op("1.if", {2}, 0, "", {},
                       {region({op("1.relu_", {1}, 3, type), op("1.square_", {3}, 4, type)}), region({})}),
                    fetch(1)}));
  EXPECT_THAT(run(program, {{"x", x_}, {"c", Tensor::of<bool>({}, {true})}}), ElementsAre(1, 0, 9, 0));
  EXPECT_THAT(run(program, {{"x", x_}, {"c", Tensor::of<bool>({}, {false})}}), ElementsAre(1, -2, 3, -4));
}

TEST_F(PirReader, DistAttributesBecomeAnnotations) {
  for (const char* partial : {"[[1,0]]", "[[1,4]]"}) {  // sum, and avg
    const Program program = load(
        file_of({data(1, tensor("[2,2]")), op("dist_op.shard_tensor", {1}, 2, distributed("[2,2]", "[0,1]")),
                 op("1.matmul", {2, 2}, 3, distributed("[2,2]", "[0,-1]", partial)),
                 op("dist_op.reshard", {3}, 4, distributed("[2,2]", "[[],[1,0]]")), fetch(4)}));
    EXPECT_THAT(program.text(), AllOf(HasSubstr("mesh @m = [dp = 2, tp = 2]"),
                                      HasSubstr("flexible = true} : f32[2, 2] @m[dp, tp]"),
                                      HasSubstr("@m[dp, _] partial(sum: tp)"),
                                      HasSubstr("reshard(%matmul_3) : f32[2, 2] @m[_, (tp, dp)]")));
    EXPECT_THAT(run(program, {{"x", x_}}), ElementsAre(-5, 6, -9, 10));
  }
}

TEST_F(PirReader, RefusesFilesThatMakeNoSense) {
  const std::string type = tensor("[2,2]");
  EXPECT_THAT(error_for(R"({"labels": []})"), HasSubstr("not a Paddle program"));
  EXPECT_THAT(error_for(file_of({data(1, type), fetch(7)})), HasSubstr("op 1 (fetch): it reads the value 7"));
  EXPECT_THAT(error_for(file_of({data(1, type), data(1, type, "y")})),
              HasSubstr("op 1 (data): the value 1 is defined twice"));
  EXPECT_THAT(error_for(file_of({data(1, tensor("[2]", "f8e4m3fn"))})),
              HasSubstr("'x' is not a tensor of a type"));
  EXPECT_THAT(error_for(file_of({data(1, distributed("[2,2]", "[0,2]"))})), HasSubstr("the mesh axis 2"));
  EXPECT_THAT(error_for(file_of({data(1, distributed("[2,2]", "[0,0]")), fetch(1)})),
              HasSubstr("op 0 (data)"));
  std::string deep = region({});
  for (int depth = 0; depth < 40; ++depth) deep = region({op("1.if", {1}, 0, "", {}, {deep})});
  EXPECT_THAT(error_for(file_of({op("1.if", {1}, 0, "", {}, {deep})})), HasSubstr("regions may nest"));
}

TEST_F(PirReader, RefusesALongVectorThatIsReadOverAndOver) {
  // `depend` adds no op, which keeps the test small.
  Strings ops = {data(1, tensor("[2]")),
                 op("0.combine", std::vector<int>(1 << 14, 1), 2, tagged("0.t_vec", "[]"))};
  ops.resize(ops.size() + 1025, op("1.depend", {1, 2}, 0, ""));
  EXPECT_THAT(error_for(file_of(ops)), HasSubstr("may have 16777216 operands in all"));
}

TEST_F(PirReader, RefusesEveryTruncation) {
  const std::string text = file_of({data(1, tensor("[2]")), fetch(1)});
  for (size_t size = 1; size < text.size(); ++size) {
    EXPECT_THAT(error_for(text.substr(0, size)), StartsWith(scratch_.path("m.json: byte "))) << size;
  }
}

TEST_F(PirReader, KeepsAParameterThatIsChangedInPlace) {
  const std::string type = tensor("[2,2]");
  const std::string parameter = fmt::format(R"({{"#":"p","A":[0,1,1,"total"],"O":{{"%":2,"TT":{}}}}})", type);
  Program program = load(file_of({data(1, type), parameter, op("1.add_", {2, 1}, 3, type), fetch(3)}));
  program.set_weight("total", Tensor::of<float>({2, 2}, {10, 20, 30, 40}));
  Session session{Model(program)};
  session.run({{"x", x_}});
  const Tensor second = session.run({{"x", x_}})[0];
  EXPECT_THAT(second.values<float>(), ElementsAre(12, 16, 36, 32));
}

TEST_F(PirReader, KeepsAnAssertionInABranchWithNoResults) {
  const std::string flag = tensor("[1]", "bool");
  const Program program = load(
      file_of({data(1, flag, "checks"), data(2, flag, "holds"), data(3, tensor("[2,2]")),
               op("1.if", {1}, 0, "", {}, {region({op("1.assert", {2}, 0, "")}), region({})}), fetch(3)}));
  const auto error_with = [&](bool checks, bool holds) {
    return error_from([&] {
      run(program, {{"x", x_},
                    {"checks", Tensor::of<bool>({1}, {checks})},
                    {"holds", Tensor::of<bool>({1}, {holds})}});
    });
  };
  EXPECT_EQ(error_with(true, true), "no error");
  EXPECT_EQ(error_with(false, false), "no error");
  EXPECT_THAT(error_with(true, false), HasSubstr("m.json: op 4 (assert): assert: the assertion failed"));
}

TEST_F(PirReader, RefusesAnIntegerBeyond64SignedBits) {
  EXPECT_THAT(error_for(file_of({op("1.full_int_array", {}, 1, tensor("[1]", "i64"),
                                    {attr("value", tagged("1.a_intarray", "[9223372036854775808]"))}),
                                 fetch(1)})),
              HasSubstr("9223372036854775808 is out of range for i64"));
}

// The results are those of Paddle 3.0.0, 3.1.0, 3.2.2 and 3.3.0.
TEST_F(PirReader, AnOpMeansWhatItDidInTheReleaseThatWroteIt) {
  const std::string type = tensor("[-1]"), image = tensor("[1,1,1,5]"), grid = tensor("[1,1,2,2]");
  const std::string nearest = attr("mode", tagged("0.a_str", "\"nearest\""));
  for (int version = 1; version <= 4; ++version) {
    SCOPED_TRACE(version);
    const auto result_of = [&](const Strings& ops, const Inputs& inputs) {
      return to_doubles(Session(Model(load(file_of(ops, version)))).run(inputs)[0]);
    };
    const auto unary = [&](const char* name, const std::vector<float>& x) {
      return result_of({data(1, type), op(name, {1}, 2, type), fetch(2)},
                       {{"x", Tensor::of({std::ssize(x)}, x)}});
    };
    const auto compared = [&](const char* name) {
      return result_of({data(1, type), data(2, type, "y"), op(name, {1, 2}, 3, type), fetch(3)},
                       {{"x", Tensor::of<float>({4}, {1e-9F, 2e-8F, INFINITY, NAN})},
                        {"y", Tensor::of<float>({4}, {0, 0, INFINITY, NAN})}});
    };
    EXPECT_EQ(unary("1.round", {-2.5, 0.5, 1.5}), (version < 2 ? Floats{-3, 1, 2} : Floats{-2, 0, 2}));
    EXPECT_EQ(unary("1.hardshrink", {-0.5, 0.5, 1.5}),
              (version < 3 ? Floats{0, 0, 1.5} : Floats{-0.5, 0.5, 1.5}));
    EXPECT_EQ(std::isnan(unary("1.digamma", {0})[0]), version < 2);
    EXPECT_EQ(compared("1.equal"), (version < 2 ? Floats{1, 0, 1, 0} : Floats{0, 0, 1, 0}));
    EXPECT_EQ(compared("1.not_equal"), (version < 2 ? Floats{0, 1, 0, 1} : Floats{1, 1, 0, 1}));
    EXPECT_EQ(result_of({data(1, image), data(2, grid, "grid"),
                         op("1.grid_sample", {1, 2}, 3, image, {nearest}), fetch(3)},
                        {{"x", Tensor::of<float>({1, 1, 1, 5}, {0, 1, 2, 3, 4})},
                         {"grid", Tensor::of<float>({1, 1, 2, 2}, {-0.75, -1, 0.25, -1})}}),
              (version < 3 ? Floats{1, 3} : Floats{0, 2}));
  }
}

TEST_F(PirReader, SaysThatAVersionIsNewerThanItKnows) {
  EXPECT_THAT(
      error_for(file_of({data(1, tensor("[2]")), fetch(1)}, 5)),
      AllOf(HasSubstr("m.json: the file has PIR version 5, which is newer"), HasSubstr("up to version 4")));
}

}  // namespace
}  // namespace pirogue
