#include "interpreter/cuda/graphs.h"

namespace pirogue::cuda {

void Stretch::go_back_to(Stage earlier) {
  if (earlier != Stage::Captured) graph.reset();
  if (earlier == Stage::New) has_run = false;
}

Stretches& Graphs::use(const DeviceProgram& program, std::vector<void*> addresses) {
  std::erase_if(by_program_, [](const auto& entry) { return entry.second.lifetime.expired(); });
  Entry& entry = by_program_[&program];
  if (entry.addresses != addresses) {
    for (auto& [first, stretch] : entry.stretches) stretch.go_back_to(Stretch::Stage::Warm);
  }
  entry.lifetime = program.lifetime;
  entry.addresses = std::move(addresses);
  return entry.stretches;
}

void Graphs::clear() {
  for (auto& [program, entry] : by_program_) entry.stretches.clear();
}

}  // namespace pirogue::cuda
