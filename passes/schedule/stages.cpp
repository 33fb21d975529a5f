#include "passes/schedule/stages.h"

#include <algorithm>

#include "ir/op_def.h"
#include "passes/load_time.h"

namespace pirogue {

Stages::Stages(const Module& module) : module_(module), stored_(find_stored_values(module)) {
  for (const MeshRef& mesh : module.meshes) {
    std::vector<int> ranks = mesh->ranks();
    std::ranges::sort(ranks);
    const auto known = std::ranges::find(ranks_, ranks);
    by_mesh_[mesh->name()] = static_cast<int>(known - ranks_.begin());
    if (known == ranks_.end()) ranks_.push_back(std::move(ranks));
  }
  is_shared_.resize(count());
  for (int outer = 0; outer < count(); ++outer) {
    for (int inner = 0; inner < count(); ++inner)
      is_shared_[outer] = is_shared_[outer] || (inner != outer && contains(outer, inner));
  }
}

int Stages::of(const Op& op) const {
  const Values& values = op.results.empty() ? op.operands : op.results;
  if (values.empty() || !module_.value(values[0]).sharding) return kNone;
  const auto stage_of = [&](ValueId id) { return by_mesh_.at(module_.value(id).sharding->mesh->name()); };
  // A product whose result is annotated with the next stage still runs where its weight is.
  for (const ValueId id :
       op.def->has(kSumsProducts) && !module_.value(values[0]).derived ? op.inputs() : Values{}) {
    if (id < std::ssize(stored_) && stored_[id] && module_.value(id).sharding && !is_shared(stage_of(id)))
      return stage_of(id);
  }
  return stage_of(values[0]);
}

bool Stages::contains(int outer, int inner) const {
  return std::ranges::includes(ranks_[outer], ranks_[inner]);
}

bool Stages::is_pipeline() const { return std::ranges::count(is_shared_, false) > 1; }

}  // namespace pirogue
