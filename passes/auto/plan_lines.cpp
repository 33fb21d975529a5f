#include "passes/auto/plan_lines.h"

#include <algorithm>

namespace pirogue {
namespace {

constexpr int kEveryNumber = -1;
constexpr int kNumbersTried = 3;

// `pattern` with a * for its run of digits number `which`.
std::string with_star(const std::string& pattern, int which) {
  constexpr const char* kDigits = "0123456789";
  std::string glob;
  size_t at = 0;
  for (int run = 0; at < pattern.size(); ++run) {
    const size_t first = std::min(pattern.find_first_of(kDigits, at), pattern.size());
    const size_t end = std::min(pattern.find_first_not_of(kDigits, first), pattern.size());
    const bool is_open = first < end && (which == kEveryNumber || which == run);
    glob += pattern.substr(at, (is_open ? first : end) - at) + (is_open ? "*" : "");
    at = end;
  }
  return glob;
}

}  // namespace

std::optional<Site> PlanLines::site_named(const std::string& name, const std::string& reader) const {
  const std::vector<Site> sites = index_.matching(literal_pattern(name), literal_pattern(reader));
  const bool is_it = sites.size() == 1 && module_.value(sites[0].value).name == name &&
                     (sites[0].reader == nullptr || reader_name(sites[0]) == reader);
  return is_it ? std::optional(sites[0]) : std::nullopt;
}

std::string PlanLines::reader_name(Site site) const {
  if (site.reader == nullptr) return "";
  const Op& op = *site.reader;
  return op.results.empty() ? op.attrs.string("name") : module_.value(op.results[0]).name;
}

bool PlanLines::try_glob(Site site, const Annotation& glob) {
  const std::string key = glob.pattern + " for " + glob.reader;
  if (refused_.contains(key)) return false;
  const std::vector<Site> sites = index_.matching(glob.pattern, glob.reader);
  Lines lines{site, glob};
  for (const Site& match : sites) {
    const auto wanted = wanted_.find(match);
    if (wanted == wanted_.end()) {
      refused_.insert(key);
      return false;
    }
    if (wanted->second != glob.sharding) lines.singles.push_back(match);
  }
  if (sites.size() < 2 || 4 * lines.singles.size() > sites.size()) return false;
  for (const Site& match : sites) groups_by_site_.emplace(match, static_cast<Group>(groups_.size()));
  groups_.push_back(std::move(lines));
  return true;
}

PlanLines::Group PlanLines::group_of(Site site) {
  if (groups_by_site_.contains(site)) return groups_by_site_[site];
  const std::string pattern = literal_pattern(module_.value(site.value).name);
  const std::string reader = literal_pattern(reader_name(site));
  // Most often the first number counts the layers, and any later one tells a layer's values apart.
  for (int which = 0; which <= kNumbersTried; ++which) {
    const int run = which == kNumbersTried ? kEveryNumber : which;
    if (try_glob(site, {with_star(pattern, run), wanted_.at(site), module_.source, with_star(reader, run)}))
      return groups_by_site_.at(site);
  }
  groups_.push_back({site, std::nullopt, {site}});
  return groups_by_site_[site] = static_cast<Group>(groups_.size()) - 1;
}

std::vector<Annotation> PlanLines::annotations(const std::set<Group>& groups) const {
  // In program order. The last match wins, so the exceptions follow the globs.
  std::multimap<ValueId, const Annotation*> globs;
  std::map<std::pair<ValueId, std::string>, Site> singles;
  for (const Group group : groups) {
    const Lines& lines = groups_[group];
    if (lines.glob) globs.emplace(lines.first.value, &*lines.glob);
    for (const Site& site : lines.singles) singles.emplace(std::pair(site.value, reader_name(site)), site);
  }
  std::vector<Annotation> annotations;
  for (const auto& glob : globs) annotations.push_back(*glob.second);
  for (const auto& [names, site] : singles) {
    annotations.push_back({literal_pattern(module_.value(site.value).name), wanted_.at(site), module_.source,
                           literal_pattern(names.second)});
  }
  return annotations;
}

}  // namespace pirogue
