#include "frontend/data/safetensors.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "frontend/data/convert.h"
#include "frontend/data/named_tensors.h"
#include "frontend/files/content.h"
#include "frontend/files/json.h"
#include "frontend/files/paths.h"
#include "ir/support/alignment.h"
#include "ir/support/ascii.h"
#include "ir/support/error.h"
#include "ir/support/file_watch.h"
#include "ir/support/suggest.h"
#include "ir/type.h"
#include "pirogue/files.h"

namespace pirogue {
namespace {

// The file starts with the size of its JSON header.
constexpr size_t kHeaderStart = sizeof(uint64_t);

bool is_wide_unsigned(const std::string& name) { return name == "U16" || name == "U32" || name == "U64"; }

// For a wide unsigned type, the signed one of its size.
DType dtype_named(const std::string& name) {
  if (is_wide_unsigned(name)) return *find_dtype("i" + name.substr(1));
  if (const std::optional<DType> dtype = find_dtype(in_lower_case(name))) return *dtype;
  fail("Pirogue has no element type {}", name);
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

std::string shard_path(const std::string& index, const nlohmann::json& file) {
  if (!file.is_string()) fail("its file is not named by a string");
  const std::optional<std::string> path = path_inside(folder_of(index), file.get_ref<const std::string&>());
  if (!path) fail("its file {} is not inside the index's folder", file.dump());
  return *path;
}

}  // namespace

bool SafetensorsFile::recognises(std::string_view bytes) {
  // No header is 4 GiB long, so the size's upper bytes are zero.
  return bytes.size() > kHeaderStart && bytes.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

bool SafetensorsFile::recognises_index(std::string_view bytes) { return starts_as_json(bytes); }

SafetensorsFile::SafetensorsFile(const MappedFile& file)
    : path_(file.path()), entries_(recognises_index(file.bytes()) ? read_index(file) : read_header(file)) {}

SafetensorsFile::Entries SafetensorsFile::read_index(const MappedFile& index) {
  const auto content = parse_json(index.bytes(), index.path());
  const auto files = content.find("weight_map");
  if (files == content.end() || !files->is_object())
    fail_at(index.path(), "it is JSON, but not an index of .safetensors files: it has no 'weight_map'");

  std::map<std::string, Entries> headers;  // by path
  Entries entries;
  for (auto item = files->begin(); item != files->end(); ++item) {
    const std::string path = located(index.path(), fmt::format("the tensor '{}'", item.key()),
                                     [&] { return shard_path(index.path(), *item); });
    if (!headers.contains(path)) headers.emplace(path, read_header(MappedFile(path)));
    if (!entries.insert(headers[path].extract(item.key())).inserted)
      fail_at(path, "it has no tensor '{}', though {} says so", item.key(), index.path());
  }
  return entries;
}

SafetensorsFile::Entries SafetensorsFile::read_header(const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  if (!recognises(bytes)) refuse_content(bytes, file.path(), "a .safetensors file");
  uint64_t header_size = 0;
  std::memcpy(&header_size, bytes.data(), sizeof header_size);
  if (header_size > bytes.size() - kHeaderStart) fail_at(file.path(), "the file is cut short in its header");
  const auto header = parse_json(bytes.substr(kHeaderStart, header_size), file.path() + ": its header");

  const size_t data_start = kHeaderStart + header_size;
  size_t unclaimed = bytes.size() - data_start;
  Entries entries;
  for (auto item = header.begin(); item != header.end(); ++item) {
    if (item.key() == "__metadata__") continue;
    located(file.path(), fmt::format("the tensor '{}'", item.key()), [&] {
      const auto dtype = item->find("dtype");
      if (dtype == item->end() || !dtype->is_string()) fail("it has no 'dtype'");
      const std::vector<int64_t> span = sizes_at(*item, "data_offsets");
      if (span.size() != 2 || span[0] > span[1]) fail("its 'data_offsets' are not a start and an end");
      if (static_cast<size_t>(span[1]) > bytes.size() - data_start) {
        fail("it ends at byte {}, but the file is cut short at {}", data_start + span[1], bytes.size());
      }
      // A tensor may have to be copied, so tensors that shared their bytes could claim any amount of memory.
      const size_t size = span[1] - span[0];
      if (size > unclaimed) fail("the file is damaged: its tensors overlap");
      unclaimed -= size;
      Shape shape = sizes_at(*item, "shape");
      if (shape.size() > kMaxRank) fail("a tensor may have {} dims, not {}", kMaxRank, shape.size());
      entries.emplace(item.key(),
                      Entry{file, dtype->get<std::string>(), std::move(shape), data_start + span[0], size});
    });
  }
  return entries;
}

std::vector<std::string> SafetensorsFile::names() const {
  std::vector<std::string> names;
  for (const auto& entry : entries_) names.push_back(entry.first);
  return names;
}

Tensor SafetensorsFile::tensor(const std::string& name, std::optional<DType> wanted) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) fail_at(path_, "it has no tensor '{}'{}", name, suggest(name, names()));
  const Entry& entry = found->second;
  return located(entry.file.path(), fmt::format("the tensor '{}'", name), [&] {
    const Type type{dtype_named(entry.dtype), entry.shape};
    if (static_cast<size_t>(type.byte_size()) != entry.size) {
      fail("{} takes {} bytes, not {}", to_string(type), type.byte_size(), entry.size);
    }
    const Tensor stored = entry.file.tensor_at(entry.offset, type.dtype, type.shape);
    return is_wide_unsigned(entry.dtype) ? from_unsigned(stored, wanted) : stored;
  });
}

std::string safetensors_header(const std::vector<std::pair<std::string, Type>>& tensors) {
  nlohmann::json entries = nlohmann::json::object();
  int64_t end = 0;
  for (const auto& [name, type] : tensors) {
    std::string dtype(to_string(type.dtype));
    std::ranges::transform(dtype, dtype.begin(), [](unsigned char c) { return std::toupper(c); });
    entries[name] = {
        {"dtype", dtype}, {"shape", type.shape}, {"data_offsets", {end, end + type.byte_size()}}};
    end += type.byte_size();
  }
  std::string text;
  try {
    text = entries.dump();
  } catch (const nlohmann::json::type_error&) {
    fail("the name of a tensor is not UTF-8");
  }
  text.resize(whole_cache_lines(std::ssize(text) + static_cast<int64_t>(kHeaderStart)) - kHeaderStart, ' ');
  const uint64_t size = text.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + text;
}

std::map<std::string, Tensor> map_safetensors(const std::string& path) {
  return named_tensors<SafetensorsFile>(path);
}

std::map<std::string, Tensor> read_safetensors(const std::string& path) {
  std::map<std::string, Tensor> tensors = map_safetensors(path);
  api_call([&] {
    for (auto& entry : tensors) entry.second = aligned(detached_from_file(entry.second));
  });
  return tensors;
}

}  // namespace pirogue
