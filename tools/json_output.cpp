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
  for (const Profile::Op& op : profile.ops) {
    json["ops"].push_back(with_cost({{"rank", op.rank},
                                     {"kind", op.kind},
                                     {"value", op.value},
                                     {"type", op.type},
                                     {"location", op.location}},
                                    op.cost));
  }
  return json;
}

Json types_json(const ProgramInfo::NamedTypes& types) {
  Json json = Json::array();
  for (const auto& [name, type] : types)
    json.push_back({{"name", name}, {"dtype", to_string(type.dtype)}, {"shape", type.shape}});
  return json;
}

}  // namespace

std::string info_json(const ProgramInfo& info) {
  return dumped({{"inputs", types_json(info.inputs)},
                 {"outputs", types_json(info.outputs)},
                 {"ops", info.op_counts},
                 {"parameters", info.parameters.size()},
                 {"parameter_bytes", info.parameter_bytes}});
}

std::string summary_json(const RunSummary& summary) {
  Json json = {{"outputs", Json::array()},
               {"load_ms", summary.load_ms},
               {"compile_ms", summary.compile_ms},
               {"run_ms", summary.run_ms},
               {"bytes_received", summary.bytes_received},
               {"memory_bytes", summary.memory_bytes}};
  for (const Output& output : summary.outputs) json["outputs"].push_back(output_json(output));
  if (summary.history) {
    json["history"] = Json::object();
    for (const auto& [name, values] : *summary.history) json["history"][name] = elements_json(values);
  }
  if (summary.step_ms) json["step_ms"] = *summary.step_ms;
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

}  // namespace pirogue::tools
