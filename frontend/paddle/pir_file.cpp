#include "frontend/paddle/pir_file.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "frontend/files/json.h"
#include "ir/paddle_releases.h"
#include "ir/support/limits.h"

namespace pirogue {
namespace {

using Json = nlohmann::json;

const Json& member(const Json& object, const char* key) {
  if (!object.is_object() || !object.contains(key)) fail("the field \"{}\" is missing", key);
  return object[key];
}

const Json& as_list(const Json& json) {
  if (!json.is_array()) fail("a list is needed where the file has {}", json.type_name());
  return json;
}

// A list that the file may leave out.
const Json& list_member(const Json& object, const char* key) {
  static const Json empty = Json::array();
  return object.is_object() && object.contains(key) && !object[key].is_null() ? as_list(object[key]) : empty;
}

const Json& item(const Json& list, size_t index) {
  if (as_list(list).size() <= index) fail("a list has {} items where {} are needed", list.size(), index + 1);
  return list[index];
}

int64_t as_integer(const Json& json) {
  if (json.is_boolean()) return json.get<bool>() ? 1 : 0;
  if (!json.is_number_integer()) fail("an integer is needed where the file has another {}", json.type_name());
  if (json.is_number_unsigned() && json.get<int64_t>() < 0)
    fail("{} is out of range for i64", json.get<uint64_t>());
  return json.get<int64_t>();
}

double as_number(const Json& json) {
  if (!json.is_number()) fail("a number is needed where the file has {}", json.type_name());
  return json.get<double>();
}

const std::string& as_string(const Json& json) {
  if (!json.is_string()) fail("a string is needed where the file has {}", json.type_name());
  return json.get_ref<const std::string&>();
}

Ints as_integers(const Json& json) {
  Ints list;
  for (const Json& entry : as_list(json)) list.push_back(as_integer(entry));
  return list;
}

// "a_i32" of {"#": "0.a_i32"}: the dialect's number adds nothing to the name of a type or an attribute.
std::string_view tag_of(const Json& json) {
  const std::string_view tag = as_string(member(json, "#"));
  return tag.substr(tag.find('.') + 1);
}

std::string op_name(const std::string& tag) {
  constexpr std::pair<std::string_view, std::string_view> kDialects[] = {
      {"0.", "builtin."},   {"1.", ""},         {"pd_op.", ""},          {"2.", "cf."},
      {"3.", "custom_op."}, {"4.", "dist_op."}, {"pd_dist.", "dist_op."}};
  if (tag == "p") return "builtin.parameter";
  for (const auto& [number, dialect] : kDialects) {
    if (tag.starts_with(number)) return std::string(dialect) + tag.substr(number.size());
  }
  return tag;
}

std::optional<DType> element_type(const Json& json) {
  const std::string_view tag = tag_of(json);
  if (tag == "t_ui8") return DType::U8;
  if (tag == "t_index") return DType::I64;
  return tag.starts_with("t_") ? find_dtype(tag.substr(2)) : std::nullopt;
}

double float_attribute(const Json& json) {
  if (!json.contains("VD")) return as_number(member(json, "D"));
  const std::string& name = as_string(json["VD"]);
  if (name == "NaN") return std::numeric_limits<double>::quiet_NaN();
  if (name != "INF" && name != "-INF") fail("\"{}\" is not a number", name);
  return (name == "INF" ? 1 : -1) * std::numeric_limits<double>::infinity();
}

Attribute scalar_attribute(const Json& data) {
  if (as_list(data).size() == 3) return Floats{as_number(data[1]), as_number(data[2])};
  const Json& value = item(data, 1);
  if (value.is_boolean()) return value.get<bool>();
  return value.is_number_integer() ? Attribute(as_integer(value)) : Attribute(as_number(value));
}

std::optional<Attribute> simple_attribute(const Json& json) {
  const std::string_view tag = tag_of(json);
  if (tag == "a_f32" || tag == "a_f64") return float_attribute(json);
  if (tag == "a_bool") return as_integer(member(json, "D")) != 0;
  if (tag == "a_i32" || tag == "a_i64" || tag == "a_index") return as_integer(member(json, "D"));
  if (tag == "a_intarray") return as_integers(member(json, "D"));
  if (tag == "a_scalar") return scalar_attribute(member(json, "D"));
  if (tag == "a_str" || tag == "a_tensorname" || tag == "a_layout" || tag == "a_dtype") {
    return as_string(member(json, "D"));
  }
  if (tag == "a_c64" || tag == "a_c128") {
    return Floats{as_number(item(member(json, "D"), 0)), as_number(item(member(json, "D"), 1))};
  }
  return std::nullopt;
}

// Bools count as integers, integers among floats as floats, and a complex number as two.
std::optional<Attribute> array_attribute(const Json& json) {
  Ints ints;
  Floats floats;
  Strings strings;
  for (const Json& entry : list_member(json, "D")) {
    const std::optional<Attribute> value = simple_attribute(entry);
    if (!value || value->get_if<Ints>() != nullptr) return std::nullopt;
    if (const auto* text = value->get_if<std::string>()) {
      strings.push_back(*text);
    } else if (const auto* parts = value->get_if<Floats>()) {
      floats.insert(floats.end(), parts->begin(), parts->end());
    } else if (const auto* number = value->get_if<double>()) {
      floats.push_back(*number);
    } else {
      const auto* flag = value->get_if<bool>();
      ints.push_back(flag != nullptr ? int64_t{*flag} : *value->get_if<int64_t>());
      floats.push_back(static_cast<double>(ints.back()));
    }
  }
  if (!strings.empty()) return strings;
  return ints.size() == floats.size() ? Attribute(std::move(ints)) : Attribute(std::move(floats));
}

// Paddle's partial `avg` is a sum of pieces that are scaled already; the global value is the same.
Reduction reduction_of(int64_t kind) {
  constexpr Reduction kKinds[] = {Reduction::Sum, Reduction::Max, Reduction::Min, Reduction::Prod,
                                  Reduction::Sum, Reduction::Or,  Reduction::And};
  if (kind < 0 || kind >= static_cast<int64_t>(std::size(kKinds)))
    fail("there is no reduction number {}", kind);
  return kKinds[kind];
}

int small_integer(int64_t value, int64_t limit, std::string_view what) {
  if (value < 0 || value >= limit) fail("the {} {} is not between 0 and {}", what, value, limit - 1);
  return static_cast<int>(value);
}

// Paddle 3.0 writes version 1, and each release since has raised it. One that is in development writes 0.
int64_t release_that_writes(int64_t version) {
  constexpr int64_t kNewestVersion = 4;
  if (version < 0) fail("there is no PIR version {}", version);
  if (version > kNewestVersion) {
    fail(
        "the file has PIR version {}, which is newer than this Pirogue knows: it reads up to version {}, of "
        "Paddle 3.{}",
        version, kNewestVersion, kNewestVersion - 1);
  }
  return paddle_release(3, (version == 0 ? kNewestVersion : version) - 1);
}

class Decoder {
 public:
  explicit Decoder(Module& module) : module_(module) {}

  PirBlock region(const Json& json, int depth) {
    if (depth > kMaxPaddleNesting) fail("regions may nest {} deep at most", kMaxPaddleNesting);
    const Json& blocks = list_member(json, "blocks");
    if (blocks.size() > 1) fail("a region may have one block, not {}", blocks.size());
    PirBlock block;
    if (blocks.empty()) return block;
    for (const Json& argument : list_member(blocks[0], "args"))
      block.arguments.push_back(value(argument, "#"));
    for (const Json& entry : list_member(blocks[0], "ops")) {
      PirOp& op = block.ops.emplace_back();
      op.location = fmt::format("{}: op {}", module_.source, op_count_++);
      op.name = located(op.location, "", [&] { return op_name(as_string(member(entry, "#"))); });
      op.location += fmt::format(" ({})", op.name);
      located(op.location, "", [&] { decode_op(entry, op, depth); });
    }
    return block;
  }

 private:
  void decode_op(const Json& json, PirOp& op, int depth) {
    if (member(json, "#") == "p") {
      op.results.push_back(value(member(json, "O"), "%"));
      op.attrs.set("name", as_string(item(member(json, "A"), 3)));
      const Json& flags = list_member(json, "OA");
      op.attrs.set("persistable", Ints{flags.empty() ? 1 : as_integer(flags[0])});
      return decode_attributes(list_member(json, "DA"), op);
    }
    for (const Json& operand : list_member(json, "I"))
      op.operands.push_back(as_integer(member(operand, "%")));
    for (const Json& result : list_member(json, "O")) op.results.push_back(value(result, "%"));
    decode_attributes(list_member(json, "A"), op);
    for (const Json& flags : list_member(json, "OA")) {
      const std::string& name = as_string(member(flags, "N"));
      // A weight may be a persistable `data`.
      if (name == "stop_gradient" || op.name == "data") decode_attribute(name, member(flags, "AT"), op);
    }
    for (const Json& inner : list_member(json, "regions")) op.regions.push_back(region(inner, depth + 1));
  }

  void decode_attributes(const Json& list, PirOp& op) {
    require_attribute_count(list.size());
    for (const Json& entry : list) {
      const std::string& name = as_string(member(entry, "N"));
      located({}, fmt::format("the attribute '{}'", name),
              [&] { decode_attribute(name, member(entry, "AT"), op); });
    }
  }

  void decode_attribute(const std::string& name, const Json& json, PirOp& op) {
    const std::string_view tag = tag_of(json);
    if (tag == "a_op_dist") return annotate_results(item(member(json, "D"), 2), op);
    if (tag == "a_place" || tag == "a_pointer" || tag == "a_tensor_dist" || tag == "a_process_mesh") return;
    if (tag == "a_dtype" && as_string(member(json, "D")).starts_with("Undefined")) return;
    std::optional<Attribute> value = tag == "a_array" ? array_attribute(json) : simple_attribute(json);
    // One of a kind that we lack is kept by name, so that the op refuses it unless it is known to be
    // harmless.
    op.attrs.set(name, value ? std::move(*value) : Attribute(fmt::format("<{}>", tag)));
  }

  void annotate_results(const Json& attributes, PirOp& op) {
    for (size_t i = 0; i < std::min(as_list(attributes).size(), op.results.size()); ++i) {
      PirValue& result = op.results[i];
      if (result.is_vector || result.tensors[0].sharding || !attributes[i].is_object()) continue;
      if (tag_of(attributes[i]) == "a_tensor_dist") result.tensors[0].sharding = sharding(attributes[i]);
    }
  }

  PirValue value(const Json& json, const char* id_key) {
    PirValue value{.id = as_integer(member(json, id_key))};
    const Json& type = member(json, "TT");
    value.is_vector = tag_of(type) == "t_vec";
    if (!value.is_vector) value.tensors.push_back(tensor(type));
    if (value.is_vector) {
      for (const Json& entry : list_member(type, "D")) value.tensors.push_back(tensor(entry));
    }
    return value;
  }

  PirTensor tensor(const Json& json) {
    const bool is_distributed = tag_of(json) == "t_dist_dtensor";
    const Json& whole = is_distributed ? item(member(json, "D"), 0) : json;
    PirTensor tensor{plain_type(whole)};
    if (is_distributed) tensor.sharding = sharding(item(json["D"], 1));
    if (tag_of(whole) == "t_dtensor") tensor.lod_level = as_list(item(whole["D"], 3)).size();
    return tensor;
  }

  static std::optional<Type> plain_type(const Json& json) {
    const std::string_view tag = tag_of(json);
    const bool is_rows = tag == "t_selected_rows";
    const bool is_array = tag == "t_dense_tensor_array";
    if (tag != "t_dtensor" && !is_rows && !is_array) return std::nullopt;
    const Json& data = member(json, "D");
    const std::optional<DType> dtype = element_type(item(data, 0));
    if (!dtype) return std::nullopt;
    Shape shape = as_integers(item(data, 1));
    if (shape.size() > kMaxRank) fail("a tensor may have {} dims, not {}", kMaxRank, shape.size());
    for (int64_t& dim : shape) dim = std::max(dim, kDynamic);
    element_count(shape);
    return Type{*dtype, std::move(shape),
                is_rows    ? ValueKind::SelectedRows
                : is_array ? ValueKind::List
                           : ValueKind::Dense};
  }

  // Null for the empty mesh, which Paddle writes where nothing is decided yet.
  MeshRef mesh(const Json& json) {
    const Json& data = member(json, "D");
    const Ints shape = as_integers(item(data, 0));
    std::vector<int> ranks;
    for (const int64_t rank : as_integers(item(data, 1)))
      ranks.push_back(small_integer(rank, kMaxRanks, "rank"));
    if (ranks.empty()) return nullptr;
    std::vector<Mesh::Axis> axes;
    for (size_t i = 0; i < shape.size(); ++i) {
      axes.push_back(
          {as_string(item(item(data, 2), i)), small_integer(shape[i], kMaxRanks + 1, "mesh size")});
    }
    for (const MeshRef& known : module_.meshes) {
      if (known->axes() == axes && known->ranks() == ranks) return known;
    }
    const std::string name = module_.meshes.empty() ? "m" : fmt::format("m{}", module_.meshes.size());
    return module_.add_mesh(Mesh(std::move(axes), std::move(ranks), name));
  }

  std::optional<Sharding> sharding(const Json& json) {
    const Json& data = member(json, "D");
    Sharding sharding{mesh(item(data, 0))};
    if (!sharding.mesh) return std::nullopt;
    const auto axis = [&](int64_t index) {
      return small_integer(index, sharding.mesh->axes().size(), "mesh axis");
    };
    for (const Json& dim : as_list(item(data, 1))) {
      Axes& axes = sharding.dims.emplace_back();
      for (const int64_t index : dim.is_array() ? as_integers(dim) : Ints{as_integer(dim)}) {
        if (index != -1) axes.push_back(axis(index));
      }
    }
    if (item(data, 2).is_null()) return sharding;
    for (const Json& partial : as_list(data[2])) {
      const Reduction reduction = reduction_of(as_integer(item(partial, 1)));
      if (!sharding.partial.empty() && reduction != sharding.reduction)
        fail("a value cannot be partial in two ways");
      sharding.reduction = reduction;
      sharding.partial.push_back(axis(as_integer(item(partial, 0))));
    }
    std::sort(sharding.partial.begin(), sharding.partial.end());
    return sharding;
  }

  Module& module_;
  int64_t op_count_ = 0;
};

}  // namespace

PirFile decode_pir_file(std::string_view text, Module& module) {
  const Json root = parse_json(text, module.source);
  return located(module.source, "", [&] {
    if (!root.contains("base_code") || member(root["base_code"], "magic") != "pir") {
      fail("this JSON is not a Paddle program: it has no \"base_code\" with the magic \"pir\"");
    }
    const int64_t release = release_that_writes(as_integer(member(root["base_code"], "version")));
    return PirFile{release, Decoder(module).region(item(member(member(root, "program"), "regions"), 0), 0)};
  });
}

}  // namespace pirogue
