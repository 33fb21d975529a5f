// Gathers what the page shows, as JSON. page.html and its scripts draw it.

#include "interpreter/inspect/report/page.h"

#include <nlohmann/json.hpp>

#include "interpreter/inspect/report/blocks.h"
#include "interpreter/inspect/report/page_template.h"
#include "interpreter/inspect/report/traffic.h"
#include "passes/auto/memory.h"
#include "passes/spmd/moves.h"

namespace pirogue {
namespace {

using nlohmann::json;

// The work on a move grows with the square of the ranks.
constexpr int kMostRanks = 4096;
constexpr size_t kLongestAttributes = 300;

constexpr std::string_view kDataMark = "@REPORT@";

// A list in which equal items stand once. Layers repeat, so this keeps the page of a large model small.
class Table {
 public:
  template <class Make>
  size_t index_of(const std::string& key, Make make) {
    const auto [entry, is_new] = indices_.emplace(key, items.size());
    if (is_new) items.push_back(make());
    return entry->second;
  }

  json items = json::array();

 private:
  std::map<std::string, size_t> indices_;
};

class PageData {
 public:
  PageData(const ShardingReport& report, const Module& module)
      : report_(report), module_(module), values_(module.values.size()) {
    for (const MeshRef& mesh : module.meshes) mesh_index(*mesh);
    if (module.meshes.empty()) mesh_index(Mesh());
    add_ops(module.body, 0);
  }

  json take(ValueId chosen) && {
    return {{"source", module_.source},
            {"ranks", report_.rank_count},
            {"meshes", std::move(meshes_.items)},
            {"cuts", std::move(cuts_.items)},
            {"distributions", std::move(distributions_.items)},
            {"traffic", std::move(traffic_.items)},
            {"values", std::move(values_)},
            {"otherNames", other_names()},
            {"ops", std::move(ops_)},
            {"received", report_.bytes_received},
            {"memory", memory()},
            {"chosen", chosen}};
  }

 private:
  // Pairs of a name and a value whose own name it is not: that of an input, a weight or an output.
  json other_names() const {
    json pairs = json::array();
    for (const auto& [name, id] : names_in(module_)) {
      if (module_.value(id).name != name) pairs.push_back(json::array({name, id}));
    }
    return pairs;
  }

  // It is cut between characters.
  static std::string shortened(std::string text) {
    if (text.size() <= kLongestAttributes) return text;
    size_t end = kLongestAttributes;
    while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
    return text.replace(end, std::string::npos, "...");
  }

  void add_ops(const Block& block, int depth) {
    for (const Op& op : block.ops) {
      Values arguments;
      for (const Block& region : op.regions)
        arguments.insert(arguments.end(), region.arguments.begin(), region.arguments.end());
      for (const ValueId id : op.results) add_value(id);
      for (const ValueId id : arguments) add_value(id);
      json item = {{"name", op.name},
                   {"results", op.results},
                   {"operands", op.inputs()},
                   {"arguments", arguments},
                   {"attrs", op.attrs.empty() ? "" : shortened(to_string(op.attrs))},
                   {"location", op.location},
                   {"depth", depth}};
      if (crosses_ranks(op)) item["move"] = move_json(report_.moves.at(moves_seen_++), op);
      ops_.push_back(std::move(item));
      for (const Block& region : op.regions) add_ops(region, depth + 1);
    }
  }

  // The report lists just these ops, in order.
  bool crosses_ranks(const Op& op) const {
    return is_move(op) && module_.type(op.results[0]).is_static() && module_.value(op.operands[0]).sharding &&
           module_.value(op.results[0]).sharding && move_of(module_, op).communicates();
  }

  void add_value(ValueId id) {
    const Value& value = module_.value(id);
    const std::string key = to_string(value.type) + (value.sharding ? to_string(*value.sharding) : "");
    values_[id] = {{"name", value.name},
                   {"distribution", distributions_.index_of(key, [&] { return distribution_json(value); })},
                   {"annotated", value.sharding && !value.derived}};
  }

  json distribution_json(const Value& value) {
    json distribution = {{"type", to_string(value.type)},
                         {"sharding", !value.sharding             ? ""
                                      : module_.meshes.size() > 1 ? to_string(*value.sharding)
                                                                  : dims_string(*value.sharding)},
                         {"words", distribution_in_words(module_, value)}};
    const std::optional<Blocks> blocks = blocks_of(module_, value);
    if (!blocks) return distribution;
    std::vector<size_t> cuts;
    for (const std::vector<Range>& ranges : blocks->ranges) {
      Ints edges = {0};
      for (const Range& range : ranges) edges.push_back(range.end);
      cuts.push_back(cuts_.index_of(list_string(edges), [&] { return edges; }));
    }
    const Sharding& sharding = blocks->sharding;
    const bool is_partial = shard_count(*sharding.mesh, sharding.partial) > 1;
    distribution["blocks"] = {{"mesh", mesh_index(*sharding.mesh)},
                              {"axes", sharding.dims},
                              {"cuts", cuts},
                              {"partial", is_partial ? to_string(sharding.reduction) : ""},
                              {"down", blocks->down},
                              {"across", blocks->across},
                              {"elementBytes", byte_size(value.type.dtype)}};
    return distribution;
  }

  size_t mesh_index(const Mesh& mesh) {
    return meshes_.index_of(mesh.name(), [&] {
      json axes = json::array();
      for (const Mesh::Axis& axis : mesh.axes()) axes.push_back({{"name", axis.name}, {"size", axis.size}});
      return json{{"name", mesh.name()}, {"axes", axes}, {"ranks", mesh.ranks()}};
    });
  }

  json move_json(const MoveReport& move, const Op& op) {
    const std::string key =
        to_string(move.type) + to_string(move.from) + to_string(move.to) + to_string(op.attrs);
    return {{"kind", move.kind},
            {"value", move.value},
            {"axes", move.axes},
            {"reason", move.reason},
            {"causes", move.causes},
            {"repeats", move.repeats},
            {"most", *std::max_element(move.bytes_received.begin(), move.bytes_received.end())},
            {"traffic", traffic_.index_of(key, [&] { return traffic_json(op); })}};
  }

  // By receiver, four numbers for each run of senders: the first, how many, their step, and the bytes of
  // each.
  json traffic_json(const Op& op) const {
    const Move move = move_of(module_, op);
    const auto element_bytes = static_cast<int64_t>(byte_size(module_.type(op.results[0]).dtype));
    std::vector<Ints> rows(report_.rank_count);
    for (int rank = 0; rank < report_.rank_count; ++rank) {
      for (const Senders& run : senders_to(move, rank)) {
        rows[rank].insert(rows[rank].end(),
                          {run.ranks.start, run.ranks.count, run.ranks.step, run.elements * element_bytes});
      }
    }
    return rows;
  }

  // Null if the inputs' sizes are not known, as they need not be on one rank.
  json memory() const {
    for (const Op* input : ops_of(module_, OpKind::Data)) {
      const Type& type = module_.type(input->results[0]);
      if (type.kind == ValueKind::Dense && !type.is_static()) return nullptr;
    }
    json ranks = json::array();
    for (const RankMemory& rank : memory_by_rank(module_))
      ranks.push_back({{"weights", rank.weights}, {"states", rank.states}, {"working", rank.working}});
    return ranks;
  }

  const ShardingReport& report_;
  const Module& module_;
  size_t moves_seen_ = 0;
  Table meshes_, cuts_, distributions_, traffic_;
  std::vector<json> values_;  // by id; null for one that no op defines
  json ops_ = json::array();
};

// Only a `<` can end a script element or change how it is read, and in JSON it can only be within a string.
std::string safe_in_script(const std::string& text) {
  std::string safe;
  for (const char& c : text) safe += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  return safe;
}

}  // namespace

std::string report_html(const ShardingReport& report, const Module& sharded, ValueId chosen) {
  if (report.rank_count > kMostRanks) {
    fail_at(sharded.source,
            "--report html draws up to {} ranks, not {}; --report text and json take any number", kMostRanks,
            report.rank_count);
  }
  walk(sharded.body, [](const Op& op) {
    if (op.def == nullptr) fail_at(op.location, "--report html needs translate-legacy among the passes");
  });
  // A name from a model need not be valid UTF-8.
  const std::string data =
      PageData(report, sharded).take(chosen).dump(-1, ' ', false, json::error_handler_t::replace);
  std::string page(page_template());
  return page.replace(page.find(kDataMark), kDataMark.size(), safe_in_script(data));
}

}  // namespace pirogue
