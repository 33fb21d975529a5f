// Lets exchanges run beside compute. An `await` stands where the exchanges before it must have ended, and
// work that needs none of them is moved up before it.

#include <algorithm>
#include <set>

#include "passes/pass.h"

namespace pirogue {
namespace {

class Scheduler {
 public:
  std::vector<Op> run(std::vector<Op> ops) {
    for (Op& op : ops) add(std::move(op));
    settle();
    return std::move(scheduled_);
  }

 private:
  void add(Op op) {
    for (Block& region : op.regions) region.ops = Scheduler().run(std::move(region.ops));
    const Values inputs = op.inputs();
    const bool must_wait =
        std::any_of(inputs.begin(), inputs.end(), [&](ValueId id) { return not_ready_.contains(id); });
    // Exchanges and ports keep their order, nothing passes a check that may stop the run, and no exchange is
    // pending where a region begins or ends.
    const bool is_exchange = op.def->has(kCommunication);
    const bool is_boundary = !op.regions.empty() || op.is(OpKind::Yield);
    if (is_boundary || (must_wait && (is_exchange || op.def->is_structural() || op.def->has(kHasEffect))) ||
        (is_exchange && !put_off_.empty())) {
      settle();
    } else if (must_wait) {
      not_ready_.insert(op.results.begin(), op.results.end());
      put_off_.push_back(std::move(op));
      return;
    }
    if (is_exchange) begin(op);
    scheduled_.push_back(std::move(op));
  }

  void begin(const Op& exchange) {
    if (!await_) {
      await_.emplace();
      await_->name = "await";
      await_->def = find_op(await_->name);
      await_->location = exchange.location;
    }
    for (const Values& values : {exchange.inputs(), exchange.results})
      await_->operands.insert(await_->operands.end(), values.begin(), values.end());
    not_ready_.insert(exchange.results.begin(), exchange.results.end());
  }

  void settle() {
    if (await_) scheduled_.push_back(std::move(*await_));
    std::move(put_off_.begin(), put_off_.end(), std::back_inserter(scheduled_));
    await_.reset();
    put_off_.clear();
    not_ready_.clear();
  }

  std::vector<Op> scheduled_;
  std::optional<Op> await_;  // for the pending exchanges
  std::vector<Op> put_off_;  // until after it
  std::set<ValueId> not_ready_;
};

}  // namespace

void overlap_exchanges(Module& module, const PassContext& context) {
  if (context.target.overlaps_exchanges) module.body.ops = Scheduler().run(std::move(module.body.ops));
}

}  // namespace pirogue
