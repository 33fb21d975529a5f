#include "ir/sharding/annotations.h"

#include <fnmatch.h>

#include <algorithm>

#include "ir/op_def.h"
#include "ir/support/suggest.h"
#include "ir/text.h"
#include "ir/text/syntax.h"

namespace pirogue {
namespace {

constexpr std::string_view kGlobCharacters = "*?[\\";

template <class T>
std::vector<T> look_up(const std::multimap<std::string, T>& named, const std::string& pattern) {
  const std::string glob = pattern.substr(pattern.starts_with('%') ? 1 : 0);
  // Only the names that begin as the glob does can match it.
  const std::string start = glob.substr(0, glob.find_first_of(kGlobCharacters));
  std::vector<T> found;
  for (auto entry = named.lower_bound(start); entry != named.end() && entry->first.starts_with(start);
       ++entry) {
    if (::fnmatch(glob.c_str(), entry->first.c_str(), 0) == 0) found.push_back(entry->second);
  }
  for (auto [entry, end] = named.equal_range(pattern); entry != end; ++entry) found.push_back(entry->second);
  return found;
}

[[noreturn]] void fail_to_match(const Annotation& annotation, const SiteIndex& index) {
  if (!index.matching(annotation.pattern).empty()) {
    fail_at(annotation.location, "no output or op that gives '{}' reads '{}'", annotation.reader,
            annotation.pattern);
  }
  const Strings names = index.names();
  const std::string nearest = suggest(annotation.pattern, names);
  fail_at(annotation.location, "no input, parameter or value matches '{}'{}", annotation.pattern,
          nearest.empty() ? "; the names are " + list_names(names) : nearest);
}

void set_sharding(Module& module, ValueId id, const Annotation& annotation) {
  Value& value = module.value(id);
  value.sharding = annotation.sharding;
  value.sharding->mesh = module.find_mesh(value.sharding->mesh->name());
  value.derived = false;
}

// Puts a `reshard` before each op that is to read a value in a sharding of its own.
void move_for_readers(Module& module, Block& block, const std::map<Site, const Annotation*>& winners) {
  std::vector<Op> ops = std::move(block.ops);  // the ops stay where `winners` knows them
  block.ops.clear();
  for (Op& op : ops) {
    for (Block& region : op.regions) move_for_readers(module, region, winners);
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const ValueId operand = op.operands[i];
      const auto winner = winners.find({operand, &op});
      if (winner == winners.end()) continue;
      Type type = module.type(operand);
      // The dims that a legacy program declares need not be the true ones.
      if (op.def == nullptr) std::fill(type.shape.begin(), type.shape.end(), kDynamic);
      Op move;
      move.name = "reshard";
      move.def = find_op(move.name);
      move.operands = {operand};
      move.results = {module.add_value(type, module.value(operand).name + ".moved")};
      move.location = op.location;
      set_sharding(module, move.results[0], *winner->second);
      std::replace(op.operands.begin(), op.operands.end(), operand, move.results[0]);
      block.ops.push_back(std::move(move));
    }
    block.ops.push_back(std::move(op));
  }
}

std::string quoted_if_need_be(const std::string& pattern) {
  const auto is_plain = [](char c) { return c > ' ' && c <= '~' && c != '=' && c != '"'; };
  const bool reads_back = !pattern.empty() && !pattern.starts_with("//") && pattern[0] != '#' &&
                          pattern[0] != ',' && pattern != "mesh" && pattern != "schedule" &&
                          std::all_of(pattern.begin(), pattern.end(), is_plain);
  return reads_back ? pattern : to_string(Attribute(pattern));
}

}  // namespace

SiteIndex::SiteIndex(const Module& module) {
  std::unordered_map<ValueId, ValueId> stand_ins;  // by the values on the way to a restored weight
  const Op* last = nullptr;
  std::vector<ValueId> stored;
  walk(module.body, [&](const Op& op) {
    if (op.def == nullptr || op.results.empty()) return;
    if (last == nullptr || op.operands != last->results ||
        !(op.def->has(kStandsForWeight) || op.def->has(kRearranges)))
      stored.clear();
    if (op.is(OpKind::Parameter) || !stored.empty()) stored.push_back(op.results[0]);
    if (!stored.empty() && op.def->has(kStandsForWeight)) stand_ins[stored[0]] = op.results[0];
    last = &op;
  });
  walk(module.body, [&](const Op& op) {
    if (op.is(OpKind::Data) || op.is(OpKind::Parameter) || op.is(OpKind::State)) {
      const std::string& name = op.attrs.string("name");
      const ValueId id = stand_ins.contains(op.results[0]) ? stand_ins[op.results[0]] : op.results[0];
      if (name != module.value(id).name) values_.emplace(name, id);
    }
    if (op.is(OpKind::Fetch)) readers_.emplace(op.attrs.string("name"), &op);
    for (const ValueId id : op.results) {
      values_.emplace(module.value(id).name, id);
      if (op.regions.empty()) readers_.emplace(module.value(id).name, &op);
    }
    for (const Block& region : op.regions) {
      for (const ValueId id : region.arguments) values_.emplace(module.value(id).name, id);
    }
  });
}

std::vector<Site> SiteIndex::matching(const std::string& pattern, const std::string& reader) const {
  Values values = look_up(values_, pattern);
  std::sort(values.begin(), values.end());
  std::vector<Site> sites;
  if (reader.empty()) {
    for (const ValueId value : values) sites.push_back({value});
  } else {
    for (const Op* op : look_up(readers_, reader)) {
      for (const ValueId operand : op->operands) {
        if (std::binary_search(values.begin(), values.end(), operand)) sites.push_back({operand, op});
      }
    }
    std::sort(sites.begin(), sites.end());
  }
  sites.erase(std::unique(sites.begin(), sites.end()), sites.end());
  return sites;
}

Strings SiteIndex::names() const {
  std::multimap<ValueId, std::string> in_order;
  for (const auto& entry : values_) in_order.emplace(entry.second, entry.first);
  Strings names;
  for (const auto& entry : in_order) names.push_back(entry.second);
  return names;
}

std::string literal_pattern(std::string_view name) {
  std::string pattern = name.starts_with('%') ? "\\" : "";
  for (const char c : name) {
    if (kGlobCharacters.find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

void annotate(Module& module, const std::vector<Annotation>& annotations) {
  if (annotations.empty()) return;
  if (module.rank) fail_at(module.source, "a rank's own program cannot be annotated");
  const SiteIndex index(module);
  std::map<Site, const Annotation*> winners;
  for (const Annotation& annotation : annotations) {
    const std::vector<Site> sites = index.matching(annotation.pattern, annotation.reader);
    if (sites.empty()) fail_to_match(annotation, index);
    for (const Site& site : sites) winners[site] = &annotation;
  }
  for (const auto& winner : winners) {
    const Value& value = module.value(winner.first.value);
    const Annotation& annotation = *winner.second;
    located(annotation.location, fmt::format("'{}' matches %{}", annotation.pattern, value.name),
            [&] { check_sharding(annotation.sharding, value.type); });
  }
  for (const Annotation& annotation : annotations) module.add_mesh(*annotation.sharding.mesh);
  bool has_readers = false;
  for (const auto& [site, annotation] : winners) {
    has_readers |= site.reader != nullptr;
    if (site.reader == nullptr) set_sharding(module, site.value, *annotation);
  }
  if (has_readers) move_for_readers(module, module.body, winners);
}

std::string write_plan(const std::vector<Mesh>& meshes, const std::vector<Annotation>& annotations) {
  constexpr size_t kWidestAligned = 60;
  Strings sites;
  size_t width = 0;
  for (const Annotation& annotation : annotations) {
    sites.push_back(quoted_if_need_be(annotation.pattern) +
                    (annotation.reader.empty() ? "" : " for " + quoted_if_need_be(annotation.reader)));
    if (sites.back().size() <= kWidestAligned) width = std::max(width, sites.back().size());
  }
  Module only_meshes;
  for (const Mesh& mesh : meshes) only_meshes.add_mesh(mesh);
  std::string text = print_module(only_meshes);
  text.resize(text.rfind("\nprogram"));  // the `mesh` lines, as in a program
  for (size_t i = 0; i < annotations.size(); ++i) {
    const Sharding& sharding = annotations[i].sharding;
    text += fmt::format("{:<{}} = {}\n", sites[i], width,
                        meshes.size() == 1 ? dims_string(sharding) : to_string(sharding));
  }
  return text;
}

}  // namespace pirogue
