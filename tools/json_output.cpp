#include "tools/json_output.h"

#include <nlohmann/json.hpp>

#include "ir/host_tensor.h"

namespace pirogue::tools {
namespace {

using Json = nlohmann::ordered_json;

// A name from a model need not be valid UTF-8.
std::string dumped(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json output_json(const Output& output) {
  const Tensor& value = output.value;
  const auto file = [&](size_t index) {
    return index < output.files.size() ? Json(output.files[index]) : Json();
  };
  Json json = {{"name", output.name},
               {"dtype", to_string(value.dtype())},
               {"shape", value.shape()},
               {"file", value.is_list() ? Json() : file(0)}};
  if (!value.lod().empty()) json["lod"] = value.lod();
  if (value.is_selected_rows()) {
    json["height"] = value.height();
    json["rows_file"] = file(1);
  }
  if (value.is_list()) json["items"] = Json::array();
  for (size_t i = 0; i < value.items().size(); ++i) {
    json["items"].push_back({{"shape", value.items()[i].shape()}, {"file", file(i)}});
  }
  return json;
}

// A complex number is a pair. JSON has no infinity and no NaN, which become null.
Json elements_json(const Tensor& values) {
  if (is_float(values.dtype())) return to_doubles(values);
  if (!is_complex(values.dtype())) return to_ints(values);
  const Tensor wide = converted(values, DType::C128);
  Json pairs = Json::array();
  for (const std::complex<double> number : wide.values<std::complex<double>>())
    pairs.push_back({number.real(), number.imag()});
  return pairs;
}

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

Json with_cost(Json json, const Profile::Cost& cost) {
  const std::optional<double> share = cost.share_of_limit();
  json.update({{"calls", cost.calls},
               {"ms", cost.ms},
               {"waiting_ms", cost.waiting_ms},
               {"flops", cost.flops},
               {"bytes", cost.bytes},
               {"share_of_limit", share ? Json(*share) : Json()}});
  return json;
}

Json profile_json(const Profile& profile) {
  Json json = {{"runs", profile.runs},
               {"mean_ms", profile.run_ms},
               {"thread_limits",
                {{"flops", profile.thread_limits.flops},
                 {"bytes", profile.thread_limits.bytes},
                 {"cached_bytes", profile.thread_limits.cached_bytes}}},
               {"ranks", Json::array()},
               {"kinds", Json::array()},
               {"ops", Json::array()}};
  for (const Profile::Rank& rank : profile.ranks) {
    json["ranks"].push_back({{"compute_ms", rank.compute_ms},
                             {"communication_ms", rank.communication_ms},
                             {"waiting_ms", rank.waiting_ms},
                             {"other_ms", rank.other_ms}});
  }
  for (const Profile::Kind& kind : profile.kinds)
    json["kinds"].push_back(with_cost({{"kind", kind.name}}, kind.cost));
  for (const auto& [rank, entry, cost] : profile.ops) {
    json["ops"].push_back(with_cost({{"rank", rank},
                                     {"kind", entry.kind},
                                     {"value", entry.value},
                                     {"type", entry.type},
                                     {"location", entry.location}},
                                    cost));
  }
  return json;
}

}  // namespace

std::string json_string(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string summary_json(const RunSummary& summary) {
  Json json = {{"outputs", Json::array()},
               {"load_ms", summary.load_ms},
               {"compile_ms", summary.compile_ms},
               {"run_ms", summary.run_ms},
               {"bytes_received", summary.bytes_received}};
  for (const Output& output : summary.outputs) json["outputs"].push_back(output_json(output));
  if (summary.history) {
    json["history"] = Json::object();
    for (const auto& [name, values] : *summary.history) json["history"][name] = elements_json(values);
  }
  if (summary.timing)
    json.update({{"median_ms", summary.timing->median_ms}, {"min_ms", summary.timing->min_ms}});
  if (summary.profile) json["profile"] = profile_json(*summary.profile);
  if (summary.check) {
    json["check"] = {{"passed", summary.check->passed},
                     {"max_abs_error", summary.check->max_abs_error},
                     {"notes", summary.check->notes}};
  }
  return dumped(json);
}

std::string report_json(const ShardingReport& report, bool explain) {
  Json json = {
      {"values", Json::object()}, {"collectives", Json::array()}, {"bytes_received", report.bytes_received}};
  // Names are unique, so each is appended without the search that `[]` would make.
  auto& values = json["values"].get_ref<Json::object_t&>();
  for (const Value& value : report.values)
    values.emplace_back(value.name, value_json(value, report.rank_count));
  for (const MoveReport& move : report.moves) json["collectives"].push_back(move_json(move, explain));
  return dumped(json);
}

}  // namespace pirogue::tools
