#include "frontend/data/pickle.h"

#include <functional>

#include "frontend/data/unpickler.h"
#include "ir/support/error.h"
#include "ir/type.h"

namespace pirogue {
namespace {

using PickledKind = PickledObject::Kind;

MappedFile from_latin1(const std::string& path, std::string_view text) {
  const auto bytes = std::make_shared<std::string>();
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_pair = (text[at] & 0x80) != 0 && at + 1 < text.size();
    *bytes += is_pair ? static_cast<char>((text[at] & 3) << 6 | (text[at + 1] & 0x3F)) : text[at];
    at += is_pair ? 1 : 0;
  }
  return {path, *bytes, bytes};
}

NumpyArray described(const Pickle& pickle, const PickledObject& array) {
  if (array.items.size() != 4) fail("it has no elements");
  const PickledObject &element = pickle.at(array.items[1], PickledKind::ElementType),
                      &order = pickle.objects[array.items[2]];
  NumpyArray found{
      .element_type = (element.is_big_endian ? ">" : "<") + std::string(element.bytes.substr(0, 16)),
      .fortran_order = order.integer != 0 || order.bytes == "F"};
  for (const size_t item : pickle.at(array.items[0], PickledKind::Sequence).items) {
    found.shape.push_back(pickle.at(item, PickledKind::Integer).integer);
    if (found.shape.back() < 0 || found.shape.size() > kMaxRank)
      fail("its shape is not up to {} sizes", kMaxRank);
  }
  return found;
}

}  // namespace

bool PickleFile::recognises(std::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
}

PickleFile::PickleFile(const MappedFile& file) {
  const Pickle pickle = located(file.path(), "", [&] { return unpickle(file.bytes()); });
  const auto each_entry = [&](size_t dict, const std::function<void(const std::string&, size_t)>& visit) {
    const std::vector<size_t>& items =
        located(file.path(), "", [&] { return &pickle.at(dict, PickledKind::Dict); })->items;
    for (size_t i = 0; i < items.size(); i += 2) {
      constexpr size_t kLongestName = 4096;
      const PickledObject& key = pickle.objects[items[i]];
      if (key.kind == PickledKind::Text && key.bytes.size() <= kLongestName)
        visit(std::string(key.bytes), items[i + 1]);
    }
  };
  std::map<const char*, MappedFile> decoded;  // once, however many arrays share the bytes
  std::optional<size_t> parameter_names;
  each_entry(pickle.root, [&](const std::string& name, size_t value) {
    if (name == "StructuredToParameterName@@") parameter_names = value;
    if (pickle.objects[value].kind != PickledKind::Array) return;
    located(file.path(), fmt::format("the array '{}'", name), [&] {
      NumpyArray array = described(pickle, pickle.objects[value]);
      const PickledObject& elements = pickle.objects[pickle.objects[value].items[3]];
      if (elements.kind != PickledKind::Bytes && elements.kind != PickledKind::Text)
        fail("it holds Python objects, not plain numbers");
      const char* start = elements.bytes.data();
      if (elements.is_latin1 && !decoded.contains(start))
        decoded.emplace(start, from_latin1(file.path(), elements.bytes));
      const MappedFile& holder = elements.is_latin1 ? decoded.at(start) : file;
      array.offset = elements.is_latin1 ? 0 : start - file.bytes().data();
      array.size = elements.is_latin1 ? holder.bytes().size() : elements.bytes.size();
      arrays_.insert_or_assign(name, std::pair(holder, std::move(array)));
    });
  });
  if (!parameter_names) return;
  // paddle.save keys a layer's weights by their place in it, and a program knows them by other names.
  each_entry(*parameter_names, [&](const std::string& name, size_t value) {
    if (has(name) && pickle.objects[value].kind == PickledKind::Text)
      arrays_.emplace(pickle.objects[value].bytes.substr(0, 4096), arrays_.at(name));
  });
}

std::vector<std::string> PickleFile::names() const {
  std::vector<std::string> names;
  for (const auto& entry : arrays_) names.push_back(entry.first);
  return names;
}

Tensor PickleFile::tensor(const std::string& name, std::optional<DType> wanted) const {
  const std::pair<MappedFile, NumpyArray>& array = arrays_.at(name);
  return located(array.first.path(), fmt::format("the array '{}'", name),
                 [&] { return read_numpy_array(array.first, array.second, wanted); });
}

}  // namespace pirogue
