#include "frontend/weights.h"

#include "frontend/data/convert.h"
#include "frontend/data/npz.h"
#include "frontend/data/pickle.h"
#include "frontend/data/safetensors.h"
#include "frontend/files/paths.h"
#include "frontend/paddle/paddle.h"
#include "ir/support/file_watch.h"
#include "ir/support/suggest.h"

namespace pirogue {
namespace {

std::vector<const Op*> parameters_of(const Module& module) {
  std::vector<const Op*> parameters;
  walk(module.body, [&](const Op& op) {
    if (takes_weight(op)) parameters.push_back(&op);
  });
  return parameters;
}

const std::string& name_of(const Op* parameter) { return parameter->attrs.string("name"); }

Strings names_of(const std::vector<const Op*>& parameters) {
  Strings names;
  for (const Op* parameter : parameters) names.push_back(name_of(parameter));
  return names;
}

[[noreturn]] void fail_to_fit(const Op* parameter, const Type& type, const Tensor& value) {
  fail("the parameter '{}' ({}) is {}, but its value is {}", name_of(parameter), parameter->location,
       to_string(type), to_string(type_of(value)));
}

Tensor fitted(const Module& module, const Op* parameter, const Tensor& value) {
  const Type type = weight_type(module, *parameter);
  Type given = type_of(value);
  if (given.kind == ValueKind::Dense) given.dtype = type.dtype;
  if (!compatible(type, given)) fail_to_fit(parameter, type, value);
  Tensor weight = located({}, fmt::format("the parameter '{}'", name_of(parameter)),
                          [&] { return converted_faithfully(value, type.dtype); });
  require_file_unchanged(value);  // a converted copy is not watched later
  return weight;
}

template <class NamedTensors>
std::string load_by_name(Module& module, const NamedTensors& file) {
  const std::vector<const Op*> parameters = parameters_of(module);
  std::vector<std::pair<std::string, Tensor>> found;
  Strings conversions;
  for (const Op* parameter : parameters) {
    const std::string& name = name_of(parameter);
    if (!file.has(name)) continue;
    const Tensor stored = file.tensor(name, weight_type(module, *parameter).dtype);
    const DType dtype = found.emplace_back(name, fitted(module, parameter, stored)).second.dtype();
    if (dtype == stored.dtype()) continue;
    conversions.push_back(fmt::format("holds {}, which is converted to {} for the parameter '{}'",
                                      to_string(stored.dtype()), to_string(dtype), name));
  }
  if (found.empty() && !parameters.empty()) {
    fail("it holds none of the program's parameters ({}); it has {}", list_names(names_of(parameters)),
         list_names(file.names()));
  }
  for (auto& [name, value] : found) module.weights.insert_or_assign(name, std::move(value));
  if (conversions.size() > 1) conversions[0] += fmt::format(" and for {} more", conversions.size() - 1);
  return conversions.empty() ? "" : conversions[0];
}

}  // namespace

Type weight_type(const Module& module, const Op& parameter) {
  const Value& value = module.value(parameter.results[0]);
  if (parameter.is(OpKind::State) && !parameter.attrs.ints("outer_shape").empty())
    return {value.type.dtype, parameter.attrs.ints("outer_shape")};
  return module.rank && value.sharding ? Type{value.type.dtype, value.global_shape} : value.type;
}

void set_weight(Module& module, const std::string& name, const Tensor& value) {
  const std::vector<const Op*> parameters = parameters_of(module);
  const auto found =
      std::find_if(parameters.begin(), parameters.end(), [&](const Op* op) { return name_of(op) == name; });
  if (found == parameters.end()) {
    fail_at(module.source, "there is no parameter '{}'{}", name, suggest(name, names_of(parameters)));
  }
  module.weights.insert_or_assign(name, fitted(module, *found, value));
}

std::string load_weights(Module& module, const std::string& path) {
  if (is_folder(path)) {
    if (!read_weight_files(path, module))
      fail_at(path, "it is a folder, but not one with a file for each parameter; name the file of weights");
    return {};
  }
  const MappedFile file(path);
  const std::string note = located(path, "", [&]() -> std::string {
    const std::string_view bytes = file.bytes();
    if (SafetensorsFile::recognises(bytes) || SafetensorsFile::recognises_index(bytes))
      return load_by_name(module, SafetensorsFile(file));
    if (NpzFile::recognises(bytes)) return load_by_name(module, NpzFile(file));
    if (PickleFile::recognises(bytes)) return load_by_name(module, PickleFile(file));
    read_paddle_weights(file, module);
    return {};
  });
  return note.empty() ? note : path + " " + note;
}

void check_weights(const Module& module) {
  for (const Op* parameter : parameters_of(module)) {
    const auto found = module.weights.find(name_of(parameter));
    if (found == module.weights.end()) continue;
    Type type = weight_type(module, *parameter);
    if (parameter->is(OpKind::State)) type.dtype = found->second.dtype();  // it is converted as it is placed
    if (!compatible(type, type_of(found->second))) fail_to_fit(parameter, type, found->second);
  }
}

const Op* find_missing_weight(const Module& module) {
  for (const Op* parameter : parameters_of(module)) {
    if (!module.weights.contains(name_of(parameter))) return parameter;
  }
  return nullptr;
}

}  // namespace pirogue
