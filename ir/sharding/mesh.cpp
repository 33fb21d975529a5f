#include "pirogue/mesh.h"

#include <charconv>
#include <numeric>

#include "ir/sharding/sharding.h"
#include "ir/support/error.h"

namespace pirogue {
namespace {

constexpr size_t kMaxAxes = 16;

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t") - first + 1);
}

// Names must read back from the text form, where `_` alone is a whole dim.
bool is_plain_name(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_allowed = [&](char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80) != 0;
  };
  return !name.empty() && name != "_" && !is_digit(name[0]) &&
         std::all_of(name.begin(), name.end(), is_allowed);
}

// An axis may also be called data-parallel or mesh.x, as Paddle allows.
bool is_axis_name(std::string name) {
  if (!name.empty())
    std::replace_if(
        name.begin() + 1, name.end(), [](char c) { return c == '-' || c == '.'; }, '_');
  return is_plain_name(name);
}

}  // namespace

Mesh::Mesh() : Mesh(std::vector<Axis>{}) {}

Mesh::Mesh(std::vector<Axis> axes, std::vector<int> ranks, std::string name)
    : name_(std::move(name)), axes_(std::move(axes)), ranks_(std::move(ranks)) {
  if (!is_plain_name(name_)) fail("'{}' cannot name a mesh: use letters, digits and _", name_);
  if (axes_.size() > kMaxAxes) fail("a mesh may have {} axes, not {}", kMaxAxes, axes_.size());
  int64_t size = 1;
  for (size_t i = 0; i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    if (!is_axis_name(axis.name))
      fail("'{}' cannot name a mesh axis: start with a letter or _, and use letters, digits, _, - and dots",
           axis.name);
    if (find_axis(axis.name) != static_cast<int>(i)) fail("the mesh has the axis '{}' twice", axis.name);
    if (axis.size < 1)
      fail("the mesh axis '{}' has the size {}; it must be at least 1", axis.name, axis.size);
    size *= axis.size;
    if (size > kMaxRanks) fail("a mesh may have {} ranks at most", kMaxRanks);
  }
  if (ranks_.empty()) {
    ranks_.resize(size);
    std::iota(ranks_.begin(), ranks_.end(), 0);
  }
  if (this->size() != size) fail("the mesh has {} places but lists {} ranks", size, ranks_.size());
  for (int position = 0; position < size; ++position) {
    const int rank = ranks_[position];
    if (rank < 0 || rank >= kMaxRanks) fail("the rank {} is not between 0 and {}", rank, kMaxRanks - 1);
    if (position_of(rank) >= 0) fail("the mesh lists the rank {} twice", rank);
    if (rank >= static_cast<int>(positions_.size())) positions_.resize(rank + 1, -1);
    positions_[rank] = position;
  }
}

Mesh Mesh::parse(std::string_view text, std::string name) {
  std::vector<Axis> axes;
  for (std::string_view rest = text; !trimmed(rest).empty() || axes.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), item.size() + 1));
    const size_t equals = item.find('=');
    const std::string_view digits = equals == std::string_view::npos ? "" : trimmed(item.substr(equals + 1));
    Axis axis{std::string(trimmed(item.substr(0, equals)))};
    const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), axis.size);
    if (parsed.ec == std::errc::result_out_of_range && !digits.starts_with('-'))
      fail("a mesh may have {} ranks at most", kMaxRanks);
    if (parsed.ec != std::errc() || parsed.ptr != digits.data() + digits.size()) {
      fail("'{}' is not a mesh: write each axis as name=size, as in dp=2,tp=2", text);
    }
    axes.push_back(std::move(axis));
  }
  return Mesh(std::move(axes), {}, std::move(name));
}

int Mesh::find_axis(std::string_view name) const {
  for (size_t i = 0; i < axes_.size(); ++i) {
    if (axes_[i].name == name) return static_cast<int>(i);
  }
  return -1;
}

int Mesh::position_of(int rank) const {
  return rank >= 0 && rank < static_cast<int>(positions_.size()) ? positions_[rank] : -1;
}

}  // namespace pirogue
