#include "ir/support/file_watch.h"

#include "ir/host_tensor.h"
#include "ir/support/file_pages.h"

namespace pirogue {
namespace {

// An empty tensor may point at the end of its mapping, where another starts.
const FileMapping* mapping_of(const Tensor& tensor) {
  return tensor.size() > 0 ? FileMapping::containing(tensor.data()) : nullptr;
}

}  // namespace

void require_file_unchanged(const Tensor& tensor) {
  if (const FileMapping* file = mapping_of(tensor)) file->require_unchanged();
}

Tensor detached_from_file(const Tensor& tensor) {
  if (mapping_of(tensor) == nullptr) return tensor;
  Tensor copy = clone(tensor);
  require_file_unchanged(tensor);
  release_file_pages(tensor);
  return copy;
}

void FileWatch::add(const Tensor& tensor) {
  if (const FileMapping* file = mapping_of(tensor)) files_.try_emplace(file, tensor);
}

void FileWatch::add(const Module& module) {
  for (const auto& [name, weight] : module.weights) add(weight);
  walk(module.body, [&](const Op& op) {
    for (const auto& [name, value] : op.attrs) {
      if (const auto* tensor = value.get_if<Tensor>()) add(*tensor);
    }
  });
}

void FileWatch::require_unchanged() const {
  for (const auto& [file, tensor] : files_) file->require_unchanged();
}

}  // namespace pirogue
