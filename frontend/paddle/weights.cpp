// Paddle's weight files: records of one tensor each, little-endian, unaligned and without names.

#include "frontend/weights.h"

#include <cstring>

#include "frontend/files/content.h"
#include "frontend/files/paths.h"
#include "frontend/paddle/paddle.h"
#include "frontend/paddle/program_desc.h"
#include "frontend/paddle/readers.h"

namespace pirogue {
namespace {

class RecordReader {
 public:
  explicit RecordReader(MappedFile file) : file_(std::move(file)) {}

  size_t bytes_left() const { return file_.bytes().size() - offset_; }

  // Reads the next record as the value of the parameter `name`, which the program declares as `declared`.
  Tensor read(const std::string& name, const Type& declared) {
    return located(file_.path(), fmt::format("the parameter '{}'", name), [&] {
      if (bytes_left() == 0) fail("the file ends before it; it is cut short, or belongs to another model");
      require_version();
      return declared.kind == ValueKind::SelectedRows ? read_selected_rows(declared) : read_dense(declared);
    });
  }

 private:
  std::string_view take(uint64_t count, size_t item_size = 1) {
    if (count > bytes_left() / item_size) {
      fail("the file is cut short or damaged: it has {} bytes after byte {}, too few for {} items of {}",
           bytes_left(), offset_, count, item_size == 1 ? "one byte" : fmt::format("{} bytes", item_size));
    }
    const std::string_view bytes = file_.bytes().substr(offset_, count * item_size);
    offset_ += bytes.size();
    return bytes;
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(1, sizeof value).data(), sizeof value);
    return value;
  }

  Ints integers(uint64_t count) {
    const std::string_view bytes = take(count, sizeof(int64_t));
    Ints list(count);
    if (count > 0) std::memcpy(list.data(), bytes.data(), bytes.size());
    return list;
  }

  void require_version() {
    if (number<uint32_t>() == 0) return;
    fail("byte {} starts no tensor record", offset_ - sizeof(uint32_t));
  }

  Type read_header() {
    require_version();
    return decode_tensor_desc(take(number<uint32_t>()));
  }

  Tensor read_elements(const Type& stored) {
    const size_t start = offset_;
    take(stored.size(), byte_size(stored.dtype));
    return file_.tensor_at(start, stored.dtype, stored.shape);
  }

  static void require_fit(const Type& stored, const Type& declared) {
    if (!compatible(stored, declared)) {
      fail("the program declares {}, but the file holds {}", to_string(declared), to_string(stored));
    }
  }

  Tensor read_dense(const Type& declared) {
    Lod lod;
    for (auto levels = number<uint64_t>(); levels > 0; --levels) {
      lod.push_back(integers(number<uint64_t>() / sizeof(int64_t)));
    }
    Type stored = read_header();
    // Releases disagree on whether one number has the shape [] or [1].
    if (stored.size() == 1 && declared.size() == 1 && stored.rank() + declared.rank() == 1) {
      stored.shape = declared.shape;
    }
    require_fit(stored, declared);
    return read_elements(stored).with_lod(std::move(lod));
  }

  Tensor read_selected_rows(const Type& declared) {
    Ints rows = integers(number<uint64_t>());
    const auto height = number<int64_t>();
    Tensor tensor = Tensor::selected_rows(read_elements(read_header()), std::move(rows), height);
    require_fit(type_of(tensor), declared);
    return tensor;
  }

  MappedFile file_;
  size_t offset_ = 0;
};

// In the order of a combined file: by name, byte by byte.
std::map<std::string, Type> parameters_of(const Module& module) {
  std::map<std::string, Type> parameters;
  walk(module.body, [&](const Op& op) {
    if (!takes_weight(op)) return;
    const Type type = weight_type(module, op);
    const auto known = parameters.emplace(op.attrs.string("name"), type).first;
    if (known->second != type) {
      fail_at(op.location, "the parameter '{}' is {} here, but {} before", known->first, to_string(type),
              to_string(known->second));
    }
  });
  return parameters;
}

void adopt(std::map<std::string, Tensor> weights, Module& module) {
  walk(module.body, [&](const Op& op) {
    // The file settles the dims that the program leaves open.
    if (!op.is(OpKind::Parameter) || module.rank) return;
    module.value(op.results[0]).type.shape = type_of(weights.at(op.attrs.string("name"))).shape;
  });
  for (auto& [name, tensor] : weights) module.weights[name] = std::move(tensor);
}

}  // namespace

void read_paddle_weights(const MappedFile& file, Module& module) {
  const std::map<std::string, Type> parameters = parameters_of(module);
  // A record starts with its version, which is 0.
  const bool starts_as_record =
      file.bytes().substr(0, sizeof(uint32_t)).find_first_not_of('\0') == std::string_view::npos;
  if (!starts_as_record || (file.bytes().empty() && !parameters.empty()))
    refuse_content(file.bytes(), file.path(), "a .pdiparams, .safetensors or .npz file of weights");
  RecordReader reader(file);
  std::map<std::string, Tensor> weights;
  for (const auto& [name, type] : parameters) weights[name] = reader.read(name, type);
  if (reader.bytes_left() > 0) {
    fail_at(file.path(),
            "{} bytes are left after the program's {} parameters; the file belongs to another model",
            reader.bytes_left(), weights.size());
  }
  adopt(std::move(weights), module);
}

bool read_weight_files(const std::string& folder, Module& module) {
  const std::map<std::string, Type> parameters = parameters_of(module);
  const auto is_there = [&](const auto& parameter) {
    const std::optional<std::string> path = path_inside(folder, parameter.first);
    return path && is_regular_file(*path);
  };
  if (std::none_of(parameters.begin(), parameters.end(), is_there)) return false;
  std::map<std::string, Tensor> weights;
  for (const auto& [name, type] : parameters) {
    const std::optional<std::string> path = path_inside(folder, name);
    if (!path) {
      fail_at(module.source, "the parameter {} names a file outside the model's folder",
              to_string(Attribute(name)));
    }
    if (!is_regular_file(*path))
      fail_at(folder, "other parameters have their files here, but '{}' has none", name);
    RecordReader reader{MappedFile(*path)};
    weights[name] = reader.read(name, type);
    if (reader.bytes_left() > 0) fail_at(*path, "{} bytes are left after the tensor", reader.bytes_left());
  }
  adopt(std::move(weights), module);
  return true;
}

}  // namespace pirogue
