#include "tools/inputs.h"

#include <unistd.h>

#include <charconv>
#include <numeric>

#include "frontend/data/convert.h"
#include "frontend/data/random.h"
#include "ir/host_tensor.h"
#include "ir/suggest.h"
#include "pirogue/files.h"

namespace pirogue::tools {
namespace {

Ints parse_sizes(std::string_view text, char separator) {
  Ints numbers;
  for (const std::string& piece : split_list(text, separator)) {
    int64_t number = 0;
    const auto [end, error] = std::from_chars(piece.data(), piece.data() + piece.size(), number);
    if (error != std::errc() || end != piece.data() + piece.size() || number < 0) {
      fail("'{}' is not a list of whole numbers such as 1{}3", text, separator);
    }
    numbers.push_back(number);
  }
  return numbers;
}

// A list that is written out, or else a .npy file.
Ints read_integers(const std::string& text) {
  if (text.find_first_not_of("0123456789-, ") == std::string::npos) return parse_sizes(text, ',');
  return to_ints(converted_faithfully(read_npy(text), DType::I64));
}

const std::string& name_of(const Op& data) { return data.attrs.string("name"); }

}  // namespace

std::string random_source(const Shape& shape) {
  std::string text = "random";
  for (size_t dim = 0; dim < shape.size() && !is_static(shape); ++dim) {
    text += fmt::format("{}{}", dim == 0 ? ':' : 'x', shape[dim] == kDynamic ? 8 : shape[dim]);
  }
  return text;
}

GivenInputs::GivenInputs(const ProgramOptions& options, const Module& module, Notes& notes)
    : module_(module) {
  for (const Op* data : ops_named(module, "data")) inputs_[name_of(*data)].data = data;
  for (const std::string& text : options.inputs) {
    const auto [given, source] = resolve("--input", text);
    if (!given->source.empty())
      fail_at(given->data->location, "the input '{}' is given twice", name_of(*given->data));
    if (source.empty()) fail("--input {}: a file or `random` must follow", text);
    given->source = source;
  }
  for (const std::string& text : options.lods) {
    const auto found = resolve("--lod", text);
    found.first->lod.push_back(located("--lod " + text, "", [&] { return read_integers(found.second); }));
  }
  for (const std::string& text : options.rows) {
    const auto found = resolve("--rows", text);
    found.first->rows = located("--rows " + text, "", [&] { return read_integers(found.second); });
  }
  for (auto& entry : inputs_) {
    Given& given = entry.second;
    if (given.source.empty()) continue;
    located(given.data->location, fmt::format("the input '{}' ({})", entry.first, given.source),
            [&] { read_source(given, notes); });
  }
}

std::pair<GivenInputs::Given*, std::string> GivenInputs::resolve(std::string_view flag,
                                                                 const std::string& text) {
  // Names and paths may both hold an equals sign.
  for (size_t equals = text.find('='); equals != std::string::npos; equals = text.find('=', equals + 1)) {
    const auto found = inputs_.find(text.substr(0, equals));
    if (found != inputs_.end()) return {&found->second, text.substr(equals + 1)};
  }
  Strings names;
  for (const auto& entry : inputs_) names.push_back(entry.first);
  const size_t equals = text.find('=');
  if (equals != std::string::npos && ::access(text.c_str(), F_OK) != 0) {
    fail_at(module_.source, "{}: there is no input '{}'; the inputs are: {}", flag, text.substr(0, equals),
            list_names(names));
  }
  if (inputs_.size() != 1) {
    fail_at(module_.source, "{} {} needs NAME= before it; the inputs are: {}", flag, text, list_names(names));
  }
  return {&inputs_.begin()->second, text};
}

void GivenInputs::read_source(Given& given, Notes& notes) const {
  const Type& type = declared(given);
  if (type.kind == ValueKind::List) fail("a list can be fed only from C++");
  if (given.rows && type.kind != ValueKind::SelectedRows)
    fail("it is {}, so it takes no --rows", to_string(type));
  if (given.source.starts_with("random:")) {
    given.shape = parse_sizes(given.source.substr(given.source.find(':') + 1), 'x');
  } else if (given.source == "random") {
    given.shape = type.shape;
    if (given.rows) given.shape[0] = std::ssize(*given.rows);
    if (!is_static(given.shape))
      fail("it is {}; give its sizes, as in {}", to_string(type), random_source(type.shape));
  } else {
    const Tensor tensor = read_npy(given.source);
    given.loaded = converted_faithfully(tensor, type.dtype);
    given.shape = tensor.shape();
    if (tensor.dtype() != type.dtype) {
      notes.push_back(fmt::format("{} holds {}, which is converted to {} for the input '{}'", given.source,
                                  to_string(tensor.dtype()), to_string(type.dtype), name_of(*given.data)));
    }
  }
  if (std::ssize(given.shape) != type.rank()) {
    fail("it must be {}, but is {}", to_string(type), to_string(Type{type.dtype, given.shape}));
  }
  element_count(given.shape);
  if (type.kind == ValueKind::SelectedRows && !given.rows && !compatible(given.shape[0], type.shape[0])) {
    fail("it is {}, so --rows must say which rows these {} are", to_string(type), given.shape[0]);
  }
  // Checks the offsets and the rows now, on a stand-in with no elements.
  if (!given.lod.empty() || given.rows) {
    with_structure(given, Tensor(type.dtype, given.shape.empty() ? Shape{} : Shape{given.shape[0], 0}));
  }
}

int64_t GivenInputs::height(const Given& given) const {
  if (declared(given).shape[0] != kDynamic) return declared(given).shape[0];
  if (given.rows) fail("the program must state its height, which is its first dim");
  return given.shape[0];
}

Tensor GivenInputs::with_structure(const Given& given, const Tensor& elements) const {
  if (declared(given).kind == ValueKind::Dense) return elements.with_lod(given.lod);
  Ints every_row(given.rows ? 0 : given.shape[0]);
  std::iota(every_row.begin(), every_row.end(), 0);
  return Tensor::selected_rows(elements, given.rows.value_or(every_row), height(given)).with_lod(given.lod);
}

std::map<std::string, Type> GivenInputs::types() const {
  std::map<std::string, Type> types;
  for (const auto& [name, given] : inputs_) {
    if (given.source.empty()) continue;
    Type& type = types[name] = {declared(given).dtype, given.shape, declared(given).kind, given.lod};
    if (type.kind == ValueKind::SelectedRows) type.shape[0] = height(given);
  }
  return types;
}

Inputs GivenInputs::tensors() const {
  Inputs tensors;
  for (const Op* data : ops_named(module_, "data")) {
    const std::string& name = name_of(*data);
    const Given& given = inputs_.at(name);
    if (given.source.empty()) {
      fail_at(data->location,
              "the input '{0}' is missing; give it with --input {0}=FILE.npy or --input {0}={1}", name,
              random_source(declared(given).shape));
    }
    const Tensor elements = given.loaded ? *given.loaded : random_input(module_, *data, given.shape);
    tensors.emplace(name, with_structure(given, elements));
  }
  return tensors;
}

}  // namespace pirogue::tools
