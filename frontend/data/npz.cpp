#include "frontend/data/npz.h"

#include <algorithm>

#include "frontend/data/named_tensors.h"
#include "frontend/data/npy.h"
#include "frontend/files/content.h"
#include "ir/support/error.h"
#include "ir/support/suggest.h"

namespace pirogue {
namespace {

constexpr std::string_view kArraySuffix = ".npy";

const MappedFile& required_archive(const MappedFile& file) {
  if (!NpzFile::recognises(file.bytes())) refuse_content(file.bytes(), file.path(), "a .npz file");
  return file;
}

}  // namespace

bool NpzFile::recognises(std::string_view bytes) {
  return ZipArchive::is_empty(bytes) || ZipArchive::first_name(bytes).ends_with(kArraySuffix);
}

NpzFile::NpzFile(const MappedFile& file) : archive_(required_archive(file)) {
  for (const std::string& member : archive_.names()) {
    if (!member.ends_with(kArraySuffix))
      fail_at(file.path(), "it is a zip archive, but not a .npz file: it holds '{}'", member);
    names_.push_back(member.substr(0, member.size() - kArraySuffix.size()));
  }
  std::sort(names_.begin(), names_.end());
}

bool NpzFile::has(const std::string& name) const {
  return std::binary_search(names_.begin(), names_.end(), name);
}

Tensor NpzFile::tensor(const std::string& name, std::optional<DType> wanted) const {
  if (!has(name)) {
    const std::string nearest = suggest(name, names_);
    fail_at(archive_.path(), "it has no array '{}'{}", name,
            nearest.empty() ? "; it has " + list_names(names_) : nearest);
  }
  return read_npy(archive_.unpack(name + std::string(kArraySuffix)), wanted);
}

std::map<std::string, Tensor> read_npz(const std::string& path) { return named_tensors<NpzFile>(path); }

}  // namespace pirogue
