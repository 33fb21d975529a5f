#include "tools/random_data.h"

#include <unistd.h>

#include "ir/support/error.h"
#include "ir/support/host_memory.h"
#include "ir/support/suggest.h"

namespace pirogue::tools {

std::string random_source(const Shape& shape) {
  std::string text = "random";
  for (size_t dim = 0; dim < shape.size() && !is_static(shape); ++dim) {
    text += fmt::format("{}{}", dim == 0 ? ':' : 'x', shape[dim] == kDynamic ? 8 : shape[dim]);
  }
  return text;
}

void refuse_mistyped_random(const std::string& path) {
  const std::string hint = suggest(path.substr(0, path.find(':')), {"random"});
  if (!hint.empty() && ::access(path.c_str(), F_OK) != 0) fail("there is no file '{}'{}", path, hint);
}

void require_room_for(const std::vector<Type>& types, std::string_view option) {
  constexpr int64_t kBeyondAnyMemory = int64_t{1} << 62;  // so that the sum cannot overflow
  int64_t bytes = 0;
  for (const Type& type : types) {
    if (type.is_static()) bytes = std::min<int64_t>(bytes + type.byte_size(), kBeyondAnyMemory);
  }
  require_memory(bytes, option);
}

}  // namespace pirogue::tools
