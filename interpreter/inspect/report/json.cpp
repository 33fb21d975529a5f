#include "interpreter/inspect/report/json.h"

#include <nlohmann/json.hpp>

namespace pirogue {
namespace {

using Json = nlohmann::ordered_json;

// A name from a model need not be valid UTF-8.
std::string dumped(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json value_json(const Value& value, int rank_count) {
  std::vector<Strings> dims(value.type.rank());
  Json partial = Json::object();
  if (value.sharding) {
    const std::vector<Mesh::Axis>& axes = value.sharding->mesh->axes();
    for (size_t dim = 0; dim < dims.size(); ++dim) {
      for (const int axis : value.sharding->dims[dim]) dims[dim].push_back(axes[axis].name);
    }
    for (const int axis : value.sharding->partial)
      partial[axes[axis].name] = to_string(value.sharding->reduction);
  }
  Json local_shapes = Json::array();
  for (int rank = 0; rank < rank_count; ++rank) {
    const std::optional<Shape> shape = local_shape(value, rank);
    local_shapes.push_back(shape ? Json(*shape) : Json());
  }
  return {{"shape", value.type.shape}, {"dims", dims}, {"partial", partial}, {"local_shapes", local_shapes}};
}

Json move_json(const MoveReport& move, bool explain) {
  Json json = {{"kind", move.kind},         {"value", move.value},
               {"axes", move.axes},         {"bytes_received", move.bytes_received},
               {"location", move.location}, {"reason", move.reason}};
  if (move.repeats) json["repeats"] = true;
  if (explain) {
    json.update({{"from", to_string(move.from)},
                 {"to", to_string(move.to)},
                 {"consumer", move.consumer},
                 {"factors", move.factors},
                 {"causes", move.causes}});
  }
  return json;
}

}  // namespace

std::string json_string(const std::string& text) { return dumped(text); }

std::string report_json(const ShardingReport& report, bool explain) {
  Json json = {
      {"values", Json::object()}, {"collectives", Json::array()}, {"bytes_received", report.bytes_received}};
  // Names are unique, so each is appended without the search that `[]` would make.
  auto& values = json["values"].get_ref<Json::object_t&>();
  for (const Value& value : report.values)
    values.emplace_back(value.name, value_json(value, report.rank_count));
  for (const MoveReport& move : report.moves) json["collectives"].push_back(move_json(move, explain));
  return dumped(json) + "\n";
}

}  // namespace pirogue
