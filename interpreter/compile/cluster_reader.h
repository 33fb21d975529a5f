#pragma once

#include <string>

#include "passes/auto/cluster.h"

namespace pirogue {

// As `parse_cluster`, from a file.
Cluster read_cluster(const std::string& path);

}  // namespace pirogue
