#include "ir/schedule.h"

#include <algorithm>

#include "ir/emitter.h"
#include "ir/op_def.h"
#include "ir/sharding/annotations.h"
#include "ir/support/ascii.h"
#include "ir/support/suggest.h"

namespace pirogue {
namespace {

// Each is a copy of the program's ops.
constexpr int kMostMicroBatches = 4096;

void check_counts(int64_t micro_batches, int64_t zero) {
  if (micro_batches < 1 || micro_batches > kMostMicroBatches)
    fail("the number of micro-batches must be from 1 to {}, not {}", kMostMicroBatches, micro_batches);
  if (zero < 0 || zero > 3) fail("the ZeRO stage must be from 0 to 3, not {}", zero);
}

}  // namespace

size_t start_of_backward_pass(const Module& module) {
  return std::ranges::find_if(module.body.ops, [](const Op& op) { return op.is(OpKind::Schedule); }) -
         module.body.ops.begin();
}

const Op* find_schedule(const Module& module) {
  const size_t place = start_of_backward_pass(module);
  return place < module.body.ops.size() ? &module.body.ops[place] : nullptr;
}

Schedule schedule_from(const Attrs& attrs) {
  check_counts(attrs.integer("micro_batches"), attrs.integer("zero"));
  return {static_cast<int>(attrs.integer("micro_batches")), order_called(attrs.string("order")),
          static_cast<int>(attrs.integer("zero")), attrs.strings("recompute")};
}

Schedule schedule_of(const Module& module) {
  const Op* op = find_schedule(module);
  return op != nullptr ? schedule_from(op->attrs) : Schedule{};
}

void set_schedule(Module& module, const Schedule& schedule) {
  std::vector<Op>& ops = module.body.ops;
  const size_t place = start_of_backward_pass(module);
  if (schedule == Schedule{}) {
    if (place < ops.size()) ops.erase(ops.begin() + static_cast<int64_t>(place));
    return;
  }
  const Attrs attrs = {{"micro_batches", schedule.micro_batches},
                       {"order", std::string(to_string(schedule.order))},
                       {"zero", schedule.zero},
                       {"recompute", schedule.recompute}};
  if (place == ops.size()) Emitter(module, module.body, module.source).emit("schedule", {}, attrs);
  ops[place].attrs = attrs;
}

void check_schedule(const Module& module, const Schedule& schedule) {
  check_counts(schedule.micro_batches, schedule.zero);
  const Schedule known = schedule_of(module);
  if (schedule == known) return;
  if (module.rank) fail_at(module.source, "a rank's own program cannot be given a schedule");
  if (schedule.recompute == known.recompute || schedule.recompute.empty()) return;
  const SiteIndex index(module);
  for (const std::string& pattern : schedule.recompute) {
    if (index.matching(pattern).empty())
      fail_at(module.source, "no value to recompute matches '{}'{}", pattern,
              suggest(pattern, index.names()));
  }
}

std::string_view to_string(Schedule::Order order) {
  return order == Schedule::Order::GPipe ? "gpipe" : "1f1b";
}

Schedule::Order order_called(std::string_view given) {
  const std::string name = in_lower_case(std::string(given));
  if (name != "gpipe" && name != "1f1b") fail("the order must be 1f1b or gpipe, not '{}'", given);
  return name == "gpipe" ? Schedule::Order::GPipe : Schedule::Order::OneForwardOneBackward;
}

}  // namespace pirogue
