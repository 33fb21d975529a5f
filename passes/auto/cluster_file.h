#pragma once

#include <string>
#include <string_view>

#include "passes/auto/cluster.h"

namespace pirogue {

// Reads `NAME = QUANTITY` lines; docs/auto.md lists them. `source` names the text in errors.
Cluster parse_cluster(std::string_view text, const std::string& source);

// What `parse_cluster` reads back, to three digits.
std::string write_cluster(const Cluster& cluster);

// "80GB", "1.5 GiB" or a plain number of bytes. Fails unless it is at least 1.
int64_t parse_bytes(std::string_view text);
// To three digits, as "1.52 GB" and "38.1 ms".
std::string with_prefix(double amount, std::string_view unit);

}  // namespace pirogue
