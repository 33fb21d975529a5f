#include "interpreter/compile/cluster_reader.h"

#include "frontend/files/content.h"
#include "frontend/files/mapped_file.h"
#include "passes/auto/cluster_file.h"

namespace pirogue {

Cluster read_cluster(const std::string& path) {
  const MappedFile file(path);
  require_text(file.bytes(), path, "a cluster file");
  return parse_cluster(file.bytes(), path);
}

}  // namespace pirogue
