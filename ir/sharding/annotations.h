#pragma once

// Shardings that are given by name, from outside a program: by --shard, a plan or Program::shard.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"

namespace pirogue {

struct Annotation {
  std::string pattern;  // a glob
  Sharding sharding;
  Location location;
  // A glob too. If it is given, the values stay as they are, and are moved to the sharding for the ops that
  // give such a value, and for the outputs of such a name.
  std::string reader;
};

// What an annotation applies to: a value, or the value as one op reads it.
struct Site {
  ValueId value = kNoValue;
  const Op* reader = nullptr;
  auto operator<=>(const Site&) const = default;
};

// Finds the sites that patterns name. A value answers to its name, and to the `name` of its `data`,
// `parameter` or `state` op. The module must outlive this.
class SiteIndex {
 public:
  explicit SiteIndex(const Module& module);

  // Each once. `reader` is as in Annotation.
  std::vector<Site> matching(const std::string& pattern, const std::string& reader = {}) const;
  Strings names() const;

 private:
  std::multimap<std::string, ValueId> values_;
  std::multimap<std::string, const Op*> readers_;
};

// The pattern that matches this name and no other.
std::string literal_pattern(std::string_view name);

// Gives each site the sharding of the last annotation that matches it. Fails, changing nothing, if one
// matches none or a sharding does not fit.
void annotate(Module& module, const std::vector<Annotation>& annotations);

// The plan that `read_plan` reads back. The annotations are on `meshes`.
std::string write_plan(const std::vector<Mesh>& meshes, const std::vector<Annotation>& annotations);

}  // namespace pirogue
