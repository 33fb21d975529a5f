#pragma once

#include <map>

#include "ir/module.h"

namespace pirogue {

// The sets of ranks that the ops of a sharded program run on.
class Stages {
 public:
  static constexpr int kNone = -1;

  explicit Stages(const Module& module);

  int count() const { return static_cast<int>(ranks_.size()); }
  // That of its first result, or else of its first operand.
  int of(const Op& op) const;
  const std::vector<int>& ranks(int stage) const { return ranks_[stage]; }
  bool contains(int outer, int inner) const;
  // Whether it holds another's ranks and more, as that of the values which all stages read does.
  bool is_shared(int stage) const { return is_shared_[stage]; }
  bool is_pipeline() const;

 private:
  const Module& module_;
  std::vector<bool> stored_;

  std::vector<std::vector<int>> ranks_;  // ascending
  std::map<std::string, int> by_mesh_;
  std::vector<bool> is_shared_;
};

}  // namespace pirogue
