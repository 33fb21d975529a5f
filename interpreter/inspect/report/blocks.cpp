#include "interpreter/inspect/report/blocks.h"

#include <algorithm>
#include <map>

#include "ir/support/suggest.h"

namespace pirogue {
namespace {

// "dp", "dp and tp", "dp, pp and tp". An axis of one rank changes nothing, and is left out.
std::string axes_in_words(const Mesh& mesh, Axes axes) {
  std::erase_if(axes, [&](int axis) { return mesh.axes()[axis].size == 1; });
  std::string text;
  for (size_t i = 0; i < axes.size(); ++i)
    text += (i == 0 ? "" : i + 1 < axes.size() ? ", " : " and ") + mesh.axes()[axes[i]].name;
  return text;
}

std::string cut_in_words(const Blocks& blocks, size_t dim) {
  const std::vector<Range>& ranges = blocks.ranges[dim];
  std::map<int64_t, int> counts;  // by size
  for (const Range& range : ranges) ++counts[range.size()];
  const int empty = counts.contains(0) ? counts.at(0) : 0;
  const int64_t least = counts.begin()->first;
  const int64_t most = counts.rbegin()->first;
  const std::string sizes = least == most ? fmt::format(" of {}", most)
                            : empty > 0   ? fmt::format(", {} of them empty", empty)
                                          : fmt::format(" of {} or {}", most, least);
  return fmt::format("Dim {} is cut along {} into {} pieces{}.", dim,
                     axes_in_words(*blocks.sharding.mesh, blocks.sharding.dims[dim]), ranges.size(), sizes);
}

std::string_view result_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::Max:
      return "maximum";
    case Reduction::Min:
      return "minimum";
    case Reduction::Prod:
      return "product";
    case Reduction::And:
      return "logical and";
    case Reduction::Or:
      return "logical or";
    default:
      return "sum";
  }
}

}  // namespace

std::optional<Blocks> blocks_of(const Module& module, const Value& value) {
  if (!value.type.is_static() || (!value.sharding && module.rank_count() > 1)) return std::nullopt;
  const int dims = value.type.rank();
  Blocks blocks{value.sharding.value_or(Sharding::replicated(std::make_shared<Mesh>(), dims))};
  const Mesh& mesh = *blocks.sharding.mesh;
  blocks.ranges.resize(dims);
  for (int dim = 0; dim < dims; ++dim) {
    const Axes& axes = blocks.sharding.dims[dim];
    for (int shard = 0; shard < shard_count(mesh, axes); ++shard)
      blocks.ranges[dim].push_back(shard_range(value.type.shape[dim], mesh, axes, shard));
  }
  std::vector<int> drawn;
  for (const bool split : {true, false}) {
    for (int dim = dims - 1; dim >= 0 && drawn.size() < 2; --dim) {
      if ((blocks.ranges[dim].size() > 1) == split) drawn.push_back(dim);
    }
  }
  if (!drawn.empty()) blocks.across = std::max(drawn.front(), drawn.back());
  if (drawn.size() == 2) blocks.down = std::min(drawn.front(), drawn.back());
  return blocks;
}

std::string distribution_in_words(const Module& module, const Value& value) {
  if (module.rank_count() == 1) return "The one rank holds all of it.";
  const std::optional<Blocks> blocks = blocks_of(module, value);
  if (!blocks) {
    if (!value.sharding) return "Its sharding is not decided yet.";
    return value.sharding->is_replicated() ? "Its size is known only in a run, so every rank holds all of it."
                                           : "Its blocks depend on sizes that are not known yet.";
  }
  const Sharding& sharding = blocks->sharding;
  const Mesh& mesh = *sharding.mesh;
  std::string text;
  const auto say = [&](const std::string& sentence) { text += (text.empty() ? "" : " ") + sentence; };
  for (size_t dim = 0; dim < blocks->ranges.size(); ++dim) {
    if (blocks->ranges[dim].size() > 1) say(cut_in_words(*blocks, dim));
  }
  const bool is_cut = !text.empty();
  if (shard_count(mesh, sharding.partial) > 1) {
    say(fmt::format(
        "It is partial: the {} ranks along {} each hold one term, and the true value is their {}.",
        shard_count(mesh, sharding.partial), axes_in_words(mesh, sharding.partial),
        result_of(sharding.reduction)));
  }
  Axes copied;
  for (int axis = 0; axis < std::ssize(mesh.axes()); ++axis) {
    if (sharding.dim_of(axis) < 0 && !sharding.is_partial(axis)) copied.push_back(axis);
  }
  if (text.empty()) {
    say(mesh.size() == 1 ? "One rank holds all of it." : "It is not cut: each rank holds a whole copy.");
  } else if (shard_count(mesh, copied) > 1) {
    say(fmt::format("The {} ranks along {} hold copies of the same {}.", shard_count(mesh, copied),
                    axes_in_words(mesh, copied), is_cut ? "block" : "term"));
  }
  if (mesh.size() < module.rank_count()) say(fmt::format("Ranks outside @{} hold none of it.", mesh.name()));
  return text;
}

std::map<std::string, ValueId, std::less<>> names_in(const Module& module) {
  std::map<std::string, ValueId, std::less<>> names;
  walk(module.body, [&](const Op& op) {
    for (const ValueId id : op.results) names[module.value(id).name] = id;
    for (const Block& region : op.regions) {
      for (const ValueId id : region.arguments) names[module.value(id).name] = id;
    }
    if (op.is(OpKind::Data) || op.is(OpKind::Parameter) || op.is(OpKind::State))
      names.emplace(op.attrs.string("name"), op.results[0]);
    if (op.is(OpKind::Fetch)) names.emplace(op.attrs.string("name"), op.operands[0]);
  });
  return names;
}

ValueId value_called(std::string_view name, const Module& original, const Module& sharded) {
  const auto names = names_in(sharded);
  if (name.starts_with('%') && !names.contains(name)) name.remove_prefix(1);
  if (const auto found = names.find(name); found != names.end()) return found->second;
  if (names_in(original).contains(name)) {
    fail_at(original.source,
            "--explain: '{}' is gone after the passes: it was folded away, or no output needs it", name);
  }
  Strings known;
  for (const auto& entry : names) known.push_back(entry.first);
  const std::string nearest = suggest(name, known);
  fail_at(original.source, "--explain: there is no value '{}'{}", name,
          nearest.empty() ? "; the names are " + list_names(known) : nearest);
}

}  // namespace pirogue
