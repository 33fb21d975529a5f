#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pirogue {

// Ranks arranged along named axes.
class Mesh {
 public:
  struct Axis {
    std::string name;
    int size = 1;
    bool operator==(const Axis&) const = default;
  };

  // One rank and no axes.
  Mesh();
  // `ranks` are in row-major order; left out, they are 0, 1, 2 and so on.
  explicit Mesh(std::vector<Axis> axes, std::vector<int> ranks = {}, std::string name = "m");
  // From text such as "dp=2,tp=4".
  static Mesh parse(std::string_view text, std::string name = "m");

  const std::string& name() const { return name_; }
  const std::vector<Axis>& axes() const { return axes_; }
  const std::vector<int>& ranks() const { return ranks_; }
  int size() const { return static_cast<int>(ranks_.size()); }
  // The index of the axis `name`, or -1.
  int find_axis(std::string_view name) const;
  // Where `rank` stands in `ranks()`, or -1.
  int position_of(int rank) const;

  bool operator==(const Mesh&) const = default;

 private:
  std::string name_;
  std::vector<Axis> axes_;
  std::vector<int> ranks_;
  std::vector<int> positions_;  // by rank
};

}  // namespace pirogue
