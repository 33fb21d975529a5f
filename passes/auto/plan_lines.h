#pragma once

#include <set>

#include "ir/sharding/annotations.h"

namespace pirogue {

// Writes wanted shardings as few annotations, with one glob for the same site in every layer.
class PlanLines {
 public:
  // One line with the exceptions that it needs, which is added to a plan or left out as a whole.
  using Group = int;

  // The sites are those of `module`, which must outlive this.
  explicit PlanLines(const Module& module) : module_(module), index_(module) {}

  // The one site that these names stand for, if there is one. `reader` is as in Annotation.
  std::optional<Site> site_named(const std::string& name, const std::string& reader = {}) const;
  // These come before any `group_of`. No glob will match a site without one.
  void want(Site site, Sharding sharding) { wanted_.emplace(site, std::move(sharding)); }

  // A group that gives this site, and any others that it matches, the wanted sharding.
  Group group_of(Site site);
  std::vector<Annotation> annotations(const std::set<Group>& groups) const;

 private:
  struct Lines {
    Site first;
    std::optional<Annotation> glob;
    std::vector<Site> singles;
  };

  std::string reader_name(Site site) const;
  bool try_glob(Site site, const Annotation& glob);

  const Module& module_;
  SiteIndex index_;
  std::map<Site, Sharding> wanted_;
  std::map<Site, Group> groups_by_site_;
  std::vector<Lines> groups_;
  std::set<std::string> refused_;  // globs that match a site for which nothing is wanted
};

}  // namespace pirogue
