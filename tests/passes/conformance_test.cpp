// Our shardings against those that Paddle's rules choose, on the cases of Paddle's own tests.

#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "ir/emitter.h"
#include "ir/text.h"
#include "passes/pipeline.h"
#include "passes/spmd/copies.h"
#include "passes/spmd/report.h"

namespace pirogue {
namespace {

using Json = nlohmann::json;

struct Score {
  double bytes = 0;
  int64_t elements = 0;  // of the op's operands and results, on the rank that has the most of each
};

Sharding sharding_from(const Json& tensor, const MeshRef& mesh) {
  return {mesh, tensor.at("dims").get<std::vector<Axes>>(), tensor.value("partial", Axes{})};
}

Type type_from(const Json& tensor) {
  return {find_dtype(tensor.value("dtype", "f32")).value(), tensor.at("shape").get<Shape>()};
}

Attribute attribute_from_json(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_array()) return value.get<Ints>();
  return value.is_number_integer() ? Attribute(value.get<int64_t>()) : Attribute(value.get<double>());
}

int64_t most_elements(const Type& type, const Sharding& sharding) {
  return element_count(shape_of(*box_of(type.shape, sharding, 0)));
}

MeshRef mesh_of(const Json& test_case, Module& module) {
  std::vector<Mesh::Axis> axes;
  for (const int size : test_case.at("mesh")) axes.push_back({fmt::format("d{}", axes.size()), size});
  return module.add_mesh(Mesh(axes));
}

// An ideal reshard: each rank gets what it lacks, and of a partial value every other member's term for it.
double ideal_bytes(const Type& type, const Sharding& from, const Sharding& to) {
  int64_t terms = 1;
  for (const int axis : from.partial) terms *= to.is_partial(axis) ? 1 : from.mesh->axes()[axis].size;
  int64_t elements = 0;
  for (const int rank : from.mesh->ranks()) {
    const Box have = *box_of(type.shape, from, rank);
    const Box want = *box_of(type.shape, to, rank);
    int64_t common = 1;
    for (size_t dim = 0; dim < have.size(); ++dim) {
      common *= std::max<int64_t>(
          std::min(have[dim].end, want[dim].end) - std::max(have[dim].begin, want[dim].begin), 0);
    }
    elements += element_count(shape_of(want)) * terms - common;
  }
  const double direct = static_cast<double>(elements * byte_size(type.dtype));
  return terms > 1 ? std::min(direct, cheapest_route(type, from, {to}).cost.bytes) : direct;
}

// Paddle's answer, with every move made as cheaply as it can be.
Score paddle_score(const Json& test_case) {
  Module module;
  const MeshRef mesh = mesh_of(test_case, module);
  const bool forward = test_case.at("direction") == "forward";
  Score score;
  for (const std::string side : {"inputs", "outputs"}) {
    for (size_t i = 0; i < test_case.at(side).size(); ++i) {
      const Json& given = test_case.at(side)[i];
      const Type type = type_from(given);
      const Sharding chosen = sharding_from(test_case.at("expect_" + side)[i], mesh);
      score.elements += most_elements(type, chosen);
      if (side == "inputs" && forward) score.bytes += ideal_bytes(type, sharding_from(given, mesh), chosen);
      if (side == "outputs") {
        score.bytes +=
            forward ? owed_bytes(type, chosen) : ideal_bytes(type, chosen, sharding_from(given, mesh));
      }
    }
  }
  return score;
}

Module program_of(const Json& test_case) {
  Module module;
  const MeshRef mesh = mesh_of(test_case, module);
  const bool forward = test_case.at("direction") == "forward";
  Emitter emitter(module, module.body, test_case.at("id"));
  Values operands;
  for (const Json& input : test_case.at("inputs")) {
    Op data;
    data.name = "data";
    data.attrs = {{"name", std::to_string(operands.size())}};
    operands.push_back(emitter.add(data, {type_from(input)})[0]);
    if (forward) module.value(operands.back()).sharding = sharding_from(input, mesh);
  }
  Attrs attrs;
  for (const auto& entry : test_case.at("attrs").items())
    attrs.set(entry.key(), attribute_from_json(entry.value()));
  const Values results = emitter.emit_all(test_case.at("op").get<std::string>(), operands, attrs);
  for (size_t i = 0; i < test_case.at("outputs").size(); ++i) {
    const Json& output = test_case.at("outputs")[i];
    EXPECT_EQ(module.type(results[i]).shape, output.at("shape").get<Shape>());
    if (!forward) module.value(results[i]).sharding = sharding_from(output, mesh);
    emitter.emit("fetch", {results[i]}, {{"name", std::to_string(i)}});
  }
  verify(module);
  return module;
}

// What a rank holds of the operands and of the results that the case lists, as the op takes and gives them.
int64_t elements_held(const Module& module) {
  const std::vector<int> uses = count_uses(module);
  std::map<ValueId, int64_t> held;
  for (const Op& op : module.body.ops) {
    if (op.def->is_structural()) continue;
    for (const Values& values : {op.operands, op.results}) {
      for (const ValueId id : values) {
        if (uses[id] > 0) held[id] = most_elements(module.type(id), *module.value(id).sharding);
      }
    }
  }
  // A window may be larger than a shard, or smaller.
  for (const Op* op : ops_of(module, OpKind::FetchWindow)) {
    const Value& value = module.value(op->results[0]);
    const Distribution distribution =
        Distribution::decode(*value.sharding, op->attrs.ints("windows"), value.type.shape);
    int64_t& most = held[op->results[0]] = 0;
    for (const int rank : value.sharding->mesh->ranks())
      most = std::max(most, element_count(*local_shape(value.type.shape, distribution, rank)));
  }
  int64_t total = 0;
  for (const auto& entry : held) total += entry.second;
  return total;
}

Score our_score(const Module& module) {
  Score score{.elements = elements_held(module)};
  for (const MoveReport& move : report_moves(module)) {
    score.bytes += std::accumulate(move.bytes_received.begin(), move.bytes_received.end(), 0.0);
  }
  for (const Op* fetch : ops_of(module, OpKind::Fetch)) {
    const Value& output = module.value(fetch->operands[0]);
    score.bytes += owed_bytes(output.type, *output.sharding);
  }
  return score;
}

TEST(Conformance, NeverMovesMoreThanPaddle) {
  std::ifstream file(PIROGUE_SOURCE_DIR "/../shared/conformance/spmd_rules.jsonl");
  if (!file) GTEST_SKIP() << "../shared/conformance/spmd_rules.jsonl is absent";
  int fewer_bytes = 0;
  int fewer_elements = 0;
  int equal = 0;
  int refused = 0;
  for (std::string line; std::getline(file, line);) {
    const Json test_case = Json::parse(line);
    SCOPED_TRACE(line);
    if (test_case.at("expect_error")) {
      EXPECT_THROW(program_of(test_case), Error);
      ++refused;
      continue;
    }
    Module module = program_of(test_case);
    PassManager(Stage::Specialize, Stage::Shard).run(module, {});
    const Score ours = our_score(module);
    const Score paddle = paddle_score(test_case);
    EXPECT_LE(std::pair(ours.bytes, ours.elements), std::pair(paddle.bytes, paddle.elements))
        << print_module(module);
    ++(ours.bytes < paddle.bytes ? fewer_bytes : ours.elements < paddle.elements ? fewer_elements : equal);
  }
  EXPECT_GE(fewer_bytes, 28);  // as the README says
  fmt::print(
      "{} move fewer bytes, {} as many with fewer elements on a rank, {} are equal, {} are refused by both\n",
      fewer_bytes, fewer_elements, equal, refused);
}

}  // namespace
}  // namespace pirogue
