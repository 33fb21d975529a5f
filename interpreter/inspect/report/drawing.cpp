#include "interpreter/inspect/report/drawing.h"

#include <algorithm>
#include <map>

#include "interpreter/inspect/report/blocks.h"

namespace pirogue {
namespace {

constexpr int kMostColumns = 6;
constexpr int kMostRows = 8;
constexpr int kMostGrids = 4;
constexpr int kLeftOut = -1;

using Shards = std::vector<int>;  // by dim, which of its pieces

// 0 to count - 1; or if they are more than `most`, the first ones, kLeftOut and the last.
std::vector<int> shown_of(int count, int most) {
  std::vector<int> shown;
  for (int i = 0; i < (count <= most ? count : most - 2); ++i) shown.push_back(i);
  if (count > most) shown.insert(shown.end(), {kLeftOut, count - 1});
  return shown;
}

std::string range_text(Range range) { return fmt::format("{}:{}", range.begin, range.end); }

// "rank 3", "ranks 0, 2", "ranks 0-7", "ranks 0, 8 .. 56", or "ranks 0, 1, 4, +5 more".
std::string ranks_text(std::vector<int> ranks) {
  std::sort(ranks.begin(), ranks.end());
  if (ranks.size() == 1) return fmt::format("rank {}", ranks[0]);
  const int step = ranks[1] - ranks[0];
  const bool regular = std::adjacent_find(ranks.begin(), ranks.end(),
                                          [&](int a, int b) { return b - a != step; }) == ranks.end();
  if (regular && step == 1 && ranks.size() > 2) return fmt::format("ranks {}-{}", ranks[0], ranks.back());
  if (ranks.size() > 4) {
    return regular
               ? fmt::format("ranks {}, {} .. {}", ranks[0], ranks[1], ranks.back())
               : fmt::format("ranks {}, {}, {}, +{} more", ranks[0], ranks[1], ranks[2], ranks.size() - 3);
  }
  std::string text;
  for (const int rank : ranks) text += fmt::format("{}{}", text.empty() ? "ranks " : ", ", rank);
  return text;
}

class Drawing {
 public:
  explicit Drawing(Blocks blocks) : blocks_(std::move(blocks)) {
    const Mesh& mesh = *blocks_.sharding.mesh;
    for (int position = 0; position < mesh.size(); ++position) {
      Shards shards;
      for (const Axes& axes : blocks_.sharding.dims)
        shards.push_back(shard_index(mesh, axes, coordinates_at(mesh, position)));
      holders_[shards].push_back(mesh.ranks()[position]);
    }
  }

  // A grid has two dims, so there is one for each piece of any other dim that is split.
  std::string text() const {
    std::vector<int> outer;
    int grids = 1;
    for (int dim = std::ssize(blocks_.ranges) - 1; dim >= 0; --dim) {
      if (dim == blocks_.down || dim == blocks_.across) continue;
      outer.push_back(dim);
      grids *= pieces_of(dim);
    }
    std::string text;
    for (int index : shown_of(grids, kMostGrids)) {
      if (index == kLeftOut) {
        text += fmt::format("\n  ... {} more like these\n", grids - kMostGrids + 1);
        continue;
      }
      Shards shards(blocks_.ranges.size());
      for (const int dim : outer) {
        shards[dim] = index % pieces_of(dim);
        index /= pieces_of(dim);
      }
      text += "\n" + title(shards) + grid(shards);
    }
    return text;
  }

 private:
  int pieces_of(int dim) const { return dim < 0 ? 1 : static_cast<int>(blocks_.ranges[dim].size()); }

  std::string label(int dim, int shard) const {
    return dim < 0 ? "" : shard == kLeftOut ? "..." : range_text(blocks_.ranges[dim][shard]);
  }

  // "[0:2, down, :, across]".
  std::string title(const Shards& shards) const {
    std::string text;
    for (int dim = 0; dim < std::ssize(shards); ++dim) {
      text += dim == 0 ? "" : ", ";
      text += dim == blocks_.down     ? "down"
              : dim == blocks_.across ? "across"
              : pieces_of(dim) > 1    ? label(dim, shards[dim])
                                      : ":";
    }
    return shards.size() > 2 ? "  [" + text + "]\n" : "";
  }

  // A block's holders, and its size.
  Strings cell(Shards shards, int row, int column) const {
    if (row == kLeftOut || column == kLeftOut) return {"...", ""};
    if (blocks_.down >= 0) shards[blocks_.down] = row;
    if (blocks_.across >= 0) shards[blocks_.across] = column;
    std::string size;
    bool is_empty = false;
    for (size_t dim = 0; dim < shards.size(); ++dim) {
      const int64_t length = blocks_.ranges[dim][shards[dim]].size();
      size += fmt::format("{}{}", dim == 0 ? "" : "x", length);
      is_empty |= length == 0;
    }
    if (shards.empty()) size = "scalar";
    if (shard_count(*blocks_.sharding.mesh, blocks_.sharding.partial) > 1)
      size += fmt::format(", partial {}", to_string(blocks_.sharding.reduction));
    return {ranks_text(holders_.at(shards)), is_empty ? "empty" : size};
  }

  std::string grid(const Shards& shards) const {
    const std::vector<int> rows = shown_of(pieces_of(blocks_.down), kMostRows);
    const std::vector<int> columns = shown_of(pieces_of(blocks_.across), kMostColumns);
    size_t margin = 0;
    for (const int row : rows) margin = std::max(margin, label(blocks_.down, row).size());
    std::vector<size_t> widths;
    std::string heading;
    std::string rule = "+";
    for (const int column : columns) {
      size_t width = label(blocks_.across, column).size();
      for (const int row : rows) {
        for (const std::string& line : cell(shards, row, column)) width = std::max(width, line.size());
      }
      widths.push_back(width);
      heading += fmt::format("  {:{}} ", label(blocks_.across, column), width);
      rule += std::string(width + 2, '-') + "+";
    }

    std::string text;
    const auto add_line = [&](const std::string& left, const std::string& line) {
      text += fmt::format("  {}{} {}", std::string(margin - left.size(), ' '), left, line);
      text.erase(text.find_last_not_of(' ') + 1) += '\n';
    };
    if (blocks_.across >= 0) add_line("", heading);
    add_line("", rule);
    for (const int row : rows) {
      for (int part = 0; part < (row == kLeftOut ? 1 : 2); ++part) {
        std::string line = "|";
        for (size_t i = 0; i < columns.size(); ++i)
          line += fmt::format(" {:{}} |", cell(shards, row, columns[i])[part], widths[i]);
        add_line(part == 0 ? label(blocks_.down, row) : "", line);
      }
      add_line("", rule);
    }
    return text;
  }

  Blocks blocks_;
  std::map<Shards, std::vector<int>> holders_;
};

}  // namespace

std::string drawing_of(const Module& module, const Value& value) {
  std::string text = fmt::format("%{} : {}", value.name, to_string(value.type));
  if (value.sharding) text += " " + to_string(*value.sharding);
  // One sentence a line. Names of axes and meshes have no space in them.
  std::string words = distribution_in_words(module, value);
  for (size_t at = words.find(". "); at != std::string::npos; at = words.find(". ", at)) words[++at] = '\n';
  text += "\n" + words + "\n";
  const std::optional<Blocks> blocks = blocks_of(module, value);
  return blocks ? text + Drawing(*blocks).text() : text;
}

}  // namespace pirogue
