#pragma once

#include <map>
#include <string>

#include "frontend/files/mapped_file.h"
#include "ir/support/api_call.h"

namespace pirogue {

// Every tensor of a file that `File` reads, by name.
template <class File>
std::map<std::string, Tensor> named_tensors(const std::string& path) {
  return api_call([&] {
    const File file{MappedFile(path)};
    std::map<std::string, Tensor> tensors;
    for (const std::string& name : file.names()) tensors.emplace(name, file.tensor(name));
    return tensors;
  });
}

}  // namespace pirogue
