#include "frontend/data/safetensors.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "ir/error.h"
#include "ir/suggest.h"
#include "ir/type.h"
#include "pirogue/files.h"

namespace pirogue {
namespace {

// The file starts with the size of its JSON header.
constexpr size_t kHeaderStart = sizeof(uint64_t);

DType dtype_named(std::string name) {
  const std::string written = name;
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (const std::optional<DType> dtype = find_dtype(name)) return *dtype;
  fail("Pirogue has no element type {}", written);
}

std::vector<int64_t> sizes_at(const nlohmann::json& entry, const char* key) {
  const auto found = entry.find(key);
  if (found == entry.end() || !found->is_array()) fail("it has no list '{}'", key);
  std::vector<int64_t> sizes;
  for (const nlohmann::json& item : *found) {
    if (!item.is_number_unsigned() || item.get<int64_t>() < 0) fail("its '{}' is not a list of sizes", key);
    sizes.push_back(item.get<int64_t>());
  }
  return sizes;
}

}  // namespace

bool SafetensorsFile::recognises(std::string_view bytes) {
  // No header is 4 GiB long, so the size's upper bytes are zero.
  return bytes.size() > kHeaderStart && bytes.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

SafetensorsFile::SafetensorsFile(MappedFile file) : file_(std::move(file)) {
  const std::string_view bytes = file_.bytes();
  if (!recognises(bytes)) fail_at(file_.path(), "it is not a .safetensors file");
  uint64_t header_size = 0;
  std::memcpy(&header_size, bytes.data(), sizeof header_size);
  if (header_size > bytes.size() - kHeaderStart) fail_at(file_.path(), "the file is cut short in its header");
  const auto header = nlohmann::json::parse(bytes.substr(kHeaderStart, header_size), nullptr, false);
  if (!header.is_object()) fail_at(file_.path(), "its header is not valid JSON");

  const size_t data_start = kHeaderStart + header_size;
  for (auto item = header.begin(); item != header.end(); ++item) {
    if (item.key() == "__metadata__") continue;
    located(file_.path(), fmt::format("the tensor '{}'", item.key()), [&] {
      const auto dtype = item->find("dtype");
      if (dtype == item->end() || !dtype->is_string()) fail("it has no 'dtype'");
      const std::vector<int64_t> span = sizes_at(*item, "data_offsets");
      if (span.size() != 2 || span[0] > span[1]) fail("its 'data_offsets' are not a start and an end");
      if (static_cast<size_t>(span[1]) > bytes.size() - data_start) {
        fail("it ends at byte {}, but the file is cut short at {}", data_start + span[1], bytes.size());
      }
      entries_[item.key()] = {dtype->get<std::string>(), sizes_at(*item, "shape"), data_start + span[0],
                              static_cast<size_t>(span[1] - span[0])};
    });
  }
}

std::vector<std::string> SafetensorsFile::names() const {
  std::vector<std::string> names;
  for (const auto& entry : entries_) names.push_back(entry.first);
  return names;
}

Tensor SafetensorsFile::tensor(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) fail_at(file_.path(), "it has no tensor '{}'{}", name, suggest(name, names()));
  const Entry& entry = found->second;
  return located(file_.path(), fmt::format("the tensor '{}'", name), [&] {
    const Type type{dtype_named(entry.dtype), entry.shape};
    if (static_cast<size_t>(type.byte_size()) != entry.size) {
      fail("{} takes {} bytes, not {}", to_string(type), type.byte_size(), entry.size);
    }
    return file_.tensor_at(entry.offset, type.dtype, type.shape);
  });
}

std::map<std::string, Tensor> read_safetensors(const std::string& path) {
  const SafetensorsFile file{MappedFile(path)};
  std::map<std::string, Tensor> tensors;
  for (const std::string& name : file.names()) tensors.emplace(name, file.tensor(name));
  return tensors;
}

}  // namespace pirogue
