#pragma once

// Shardings that are given by name, from outside a program: by --shard, a plan or Program::shard.

#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"

namespace pirogue {

struct Annotation {
  std::string pattern;  // a glob
  Sharding sharding;
  Location location;
};

// Gives each value the sharding of the last annotation that matches its name, or the `name` of its `data`,
// `parameter` or `state` op. Fails, changing nothing, if a pattern matches no value or a sharding does not
// fit.
void annotate(Module& module, const std::vector<Annotation>& annotations);

// Reads a plan: `mesh` lines, whose meshes are added to `module`, and `PATTERN = sharding` lines.
std::vector<Annotation> read_plan(std::string_view text, const std::string& source, Module& module);

}  // namespace pirogue
