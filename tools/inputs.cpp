#include "tools/inputs.h"

#include <unistd.h>

#include <charconv>
#include <numeric>

#include "frontend/data/convert.h"
#include "frontend/data/npy.h"
#include "frontend/data/npz.h"
#include "frontend/data/random.h"
#include "ir/host_tensor.h"
#include "ir/support/suggest.h"
#include "tools/batches.h"
#include "tools/random_data.h"
#include "tools/written_tensor.h"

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

// 1x3x48, or as people also write it: 1X3X48, 1,3,48, [1, 3, 48] or (1, 3, 48).
Shape parse_shape(std::string text) {
  constexpr std::string_view kTimes = "\u00D7";
  if ((text.starts_with('[') && text.ends_with(']')) || (text.starts_with('(') && text.ends_with(')')))
    text = text.substr(1, text.size() - 2);
  for (size_t at = 0; (at = text.find(kTimes)) != std::string::npos;) text.replace(at, kTimes.size(), "x");
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == 'X' || c == '*'; }, 'x');
  return parse_sizes(text, text.find(',') != std::string::npos ? ',' : 'x');
}

bool is_random(const std::string& value) { return value == "random" || value.starts_with("random:"); }
bool is_written_out(const std::string& value) {
  return value.find_first_not_of("0123456789-, ") == std::string::npos;
}
bool is_there(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

// A list that is written out, or else a .npy file.
Ints read_integers(const std::string& text) {
  if (is_written_out(text)) return parse_sizes(text, ',');
  return to_ints(converted_faithfully(read_npy(text), DType::I64));
}

// The array of that name, or else the only one.
const std::string& array_for(const std::string& input, const NpzFile& arrays, const std::string& path) {
  if (arrays.has(input)) return input;
  if (arrays.names().size() == 1) return arrays.names().front();
  fail_at(path, "it has no array '{}'; its arrays are: {}{}", input, list_names(arrays.names()),
          suggest(input, arrays.names()));
}

std::string array_source(const std::string& array, const std::string& path) {
  return fmt::format("'{}' in {}", array, path);
}

}  // namespace

GivenInputs::GivenInputs(const ProgramOptions& options, const Module& module, Notes& notes)
    : program_(module.source), batch_(options.batch) {
  for (const Op* data : ops_of(module, OpKind::Data)) {
    const std::string& name = data->attrs.string("name");
    inputs_[name] = {name, module.type(data->results[0]), data->location};
  }
  for (const std::string& text : options.inputs) add_input(split("--input", text), notes);
  for (const std::string& text : options.lods) {
    const Assignment lod = split("--lod", text);
    Given& given = target("--lod", lod);
    given.lod.push_back(located("--lod " + text, "", [&] { return read_integers(lod.value); }));
  }
  for (const std::string& text : options.rows) {
    const Assignment rows = split("--rows", text);
    Given& given = target("--rows", rows);
    given.rows = located("--rows " + text, "", [&] { return read_integers(rows.value); });
  }
  for (auto& entry : inputs_) {
    Given& given = entry.second;
    if (given.source.empty()) continue;
    located(given.location, fmt::format("the input '{}' ({})", given.name, given.source),
            [&] { given.complete(module, notes); });
  }
}

Strings GivenInputs::names() const {
  Strings names;
  for (const auto& entry : inputs_) names.push_back(entry.first);
  return names;
}

// Names and paths may both hold an equals sign, so every reading of the text is tried.
GivenInputs::Assignment GivenInputs::split(std::string_view flag, const std::string& text) {
  const size_t first_equals = text.find('=');
  if (first_equals == std::string::npos) return {nullptr, text};
  std::vector<Assignment> readings;
  for (size_t equals = first_equals; equals != std::string::npos; equals = text.find('=', equals + 1)) {
    const auto found = inputs_.find(text.substr(0, equals));
    if (found != inputs_.end()) readings.push_back({&found->second, text.substr(equals + 1)});
  }
  if (is_there(text)) readings.push_back({nullptr, text});
  if (readings.empty()) {
    const std::string name = text.substr(0, first_equals);
    fail_at(program_, "{}: there is no input '{}'; the inputs are: {}{}", flag, name, list_names(names()),
            suggest(name, names()));
  }
  std::vector<Assignment> usable = readings;
  std::erase_if(usable, [](const Assignment& reading) {
    return !is_random(reading.value) && !is_written_out(reading.value) && !looks_written_out(reading.value) &&
           !is_there(reading.value);
  });
  if (usable.size() > 1) {
    fail("{} {} may mean '{}' or '{}'; write ./ before the file's name", flag, text, usable[0].value,
         usable[1].value);
  }
  return usable.empty() ? readings.front() : usable.front();
}

GivenInputs::Given& GivenInputs::target(std::string_view flag, const Assignment& assignment) {
  if (assignment.input != nullptr) return *assignment.input;
  if (inputs_.empty()) fail_at(program_, "{} {}: the program has no inputs", flag, assignment.value);
  if (inputs_.size() > 1) {
    fail_at(program_, "{} {} needs NAME= before it; the inputs are: {}", flag, assignment.value,
            list_names(names()));
  }
  return inputs_.begin()->second;
}

void GivenInputs::add_input(const Assignment& assignment, Notes& notes) {
  const std::string& value = assignment.value;
  if (value.empty()) fail("--input {}=: a file or `random` must follow", target("--input", assignment).name);
  if (is_random(value)) return target("--input", assignment).take(value, std::nullopt);
  if (looks_written_out(value) && !is_there(value)) {
    Given& given = target("--input", assignment);
    return given.take(value, located(given.location, fmt::format("the input '{}' ({})", given.name, value),
                                     [&] { return written_tensor(value, given.declared.dtype); }));
  }
  refuse_mistyped_random(value);
  if (assignment.input == nullptr && inputs_.contains(value) && !is_there(value))
    fail("--input {0}: write it as {0}=FILE.npy or {0}=random", value);
  const MappedFile file(value);
  if (!NpzFile::recognises(file.bytes())) {
    Given& given = target("--input", assignment);
    return given.take(value, read_npy(file, given.declared.dtype));
  }
  const NpzFile arrays(file);
  if (assignment.input == nullptr && inputs_.size() > 1) return add_arrays(arrays, value, notes);
  Given& given = target("--input", assignment);
  const std::string& array = array_for(given.name, arrays, value);
  given.take(array_source(array, value), arrays.tensor(array, given.declared.dtype));
}

void GivenInputs::add_arrays(const NpzFile& arrays, const std::string& path, Notes& notes) {
  Strings unused;
  for (const std::string& array : arrays.names()) {
    if (const auto found = inputs_.find(array); found != inputs_.end()) {
      found->second.take(array_source(array, path), arrays.tensor(array, found->second.declared.dtype));
    } else {
      unused.push_back(array);
    }
  }
  if (unused.size() == arrays.names().size()) {
    fail_at(path, "none of its arrays is named as an input; its arrays are: {}; the inputs are: {}",
            list_names(unused), list_names(names()));
  }
  if (unused.empty()) return;
  notes.push_back(fmt::format("no input takes these arrays of {}: {}", path, list_names(unused)));
  unused_arrays_ += "; " + notes.back();
}

void GivenInputs::Given::take(const std::string& from, std::optional<Tensor> elements) {
  if (!source.empty()) fail_at(location, "the input '{}' is given twice: {} and {}", name, source, from);
  source = from;
  loaded = std::move(elements);
}

// Finds its shape and converts its elements, once its offsets and rows are known too.
void GivenInputs::Given::complete(const Module& module, Notes& notes) {
  if (declared.kind == ValueKind::List) fail("a list can be fed only from C++ or Python");
  if (rows && declared.kind != ValueKind::SelectedRows)
    fail("it is {}, so it takes no --rows", to_string(declared));
  if (loaded) {
    shape = loaded->shape();
  } else if (source == "random") {
    shape = declared.shape;
    if (rows) shape[0] = std::ssize(*rows);
    if (!is_static(shape))
      fail("it is {}; give its sizes, as in {}", to_string(declared), random_source(module, declared.shape));
  } else {
    shape = parse_shape(source.substr(source.find(':') + 1));
  }
  if (std::ssize(shape) != declared.rank())
    fail("it must be {}, but is {}", to_string(declared), to_string(Type{declared.dtype, shape}));
  element_count(shape);  // refuses one that is too large
  if (loaded && loaded->dtype() != declared.dtype) {
    notes.push_back(fmt::format("{} holds {}, which is converted to {} for the input '{}'", source,
                                to_string(loaded->dtype()), to_string(declared.dtype), name));
    loaded = converted_faithfully(*loaded, declared.dtype);
  }
  if (declared.kind == ValueKind::SelectedRows && !rows && !compatible(shape[0], declared.shape[0]))
    fail("it is {}, so --rows must say which rows these {} are", to_string(declared), shape[0]);
  // Checks the offsets and the rows now, on a stand-in with no elements.
  if (!lod.empty() || rows)
    with_structure(Tensor(declared.dtype, shape.empty() ? Shape{} : Shape{shape[0], 0}));
}

int64_t GivenInputs::Given::height() const {
  if (declared.shape[0] != kDynamic) return declared.shape[0];
  if (rows) fail("the program must state its height, which is its first dim");
  return shape[0];
}

Tensor GivenInputs::Given::with_structure(const Tensor& elements) const {
  if (declared.kind == ValueKind::Dense) return elements.with_lod(lod);
  Ints every_row(rows ? 0 : shape[0]);
  std::iota(every_row.begin(), every_row.end(), 0);
  return Tensor::selected_rows(elements, rows.value_or(every_row), height()).with_lod(lod);
}

std::map<std::string, Type> GivenInputs::types() const {
  std::map<std::string, Type> types;
  for (const auto& [name, given] : inputs_) {
    if (given.source.empty()) continue;
    Type& type = types[name] = {given.declared.dtype, given.shape, given.declared.kind, given.lod};
    if (type.kind == ValueKind::SelectedRows) type.shape[0] = given.height();
  }
  return types_of_batch(std::move(types), batch_);
}

Inputs GivenInputs::tensors(const Module& module) const {
  std::vector<Type> random_types;
  std::vector<const Given*> missing;
  for (const Op* data : ops_of(module, OpKind::Data)) {
    const Given& given = inputs_.at(data->attrs.string("name"));
    if (given.source.empty()) missing.push_back(&given);
    if (!given.loaded) random_types.push_back({given.declared.dtype, given.shape});
  }
  if (missing.size() == 1) {
    fail_at(missing[0]->location,
            "the input '{0}' is missing; give it with --input {0}=FILE.npy or --input {0}={1}{2}",
            missing[0]->name, random_source(module, missing[0]->declared.shape), unused_arrays_);
  }
  std::string listed, options;
  for (const Given* given : missing) {
    listed += fmt::format("{}'{}'", listed.empty() ? "" : ", ", given->name);
    options += fmt::format(" --input {}={}", given->name, random_source(module, given->declared.shape));
  }
  if (!missing.empty())
    fail_at(program_, "the inputs {} are missing; give each with --input NAME=FILE.npy, or try{}{}", listed,
            options, unused_arrays_);
  require_room_for(random_types, "--input random");
  Inputs tensors;
  for (const Op* data : ops_of(module, OpKind::Data)) {
    const Given& given = inputs_.at(data->attrs.string("name"));
    const Tensor elements = given.loaded ? *given.loaded : random_input(module, *data, given.shape);
    tensors.emplace(given.name, given.with_structure(elements));
  }
  return tensors;
}

}  // namespace pirogue::tools
