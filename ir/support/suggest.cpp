#include "ir/support/suggest.h"

#include <algorithm>
#include <numeric>

namespace pirogue {
namespace {

std::string lowered(std::string_view name) {
  std::string text(name);
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

// How many slips make one text of the other: a character added, dropped or replaced, or two swapped.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  std::vector<size_t> two_above = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1), above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

const std::string* nearest_to(const std::string& name, const std::vector<std::string>& known) {
  // Any one character is a slip away from any other.
  const size_t allowed = name.size() < 2 ? 0 : std::clamp<size_t>(name.size() / 3, 1, 3);
  size_t best_distance = allowed + 1;
  const std::string* best = nullptr;
  for (const std::string& candidate : known) {
    if (candidate.size() > name.size() + allowed) continue;
    const size_t distance = edit_distance(name, lowered(candidate));
    if (distance < best_distance) {
      best_distance = distance;
      best = &candidate;
    }
  }
  return best;
}

// The only name that starts so, as "fold-constants" for "fold".
const std::string* completion_of(const std::string& start, const std::vector<std::string>& known) {
  constexpr size_t kShortestStart = 4;
  const auto completes = [&](const std::string& name) { return lowered(name).starts_with(start); };
  if (start.size() < kShortestStart || std::count_if(known.begin(), known.end(), completes) != 1)
    return nullptr;
  return &*std::find_if(known.begin(), known.end(), completes);
}

}  // namespace

std::string suggest(std::string_view name, const std::vector<std::string>& known) {
  constexpr size_t kLongestName = 200;
  if (name.size() > kLongestName) return {};
  const std::string* best = nearest_to(lowered(name), known);
  if (best == nullptr) best = completion_of(lowered(name), known);
  return best != nullptr ? "; did you mean '" + *best + "'?" : "";
}

std::string list_names(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 8;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kMostShown); ++i) text += (i > 0 ? ", " : "") + names[i];
  if (names.size() > kMostShown) text += " and " + std::to_string(names.size() - kMostShown) + " more";
  return names.empty() ? "none" : text;
}

}  // namespace pirogue
