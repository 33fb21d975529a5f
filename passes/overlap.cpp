// Lets exchanges run beside compute. An exchange only begins where it stands, and an `await` ends it: as late
// as the readers of its result allow, and soon enough that few buffers are held for it.

#include <algorithm>
#include <set>
#include <utility>

#include "passes/pass.h"

namespace pirogue {
namespace {

// An exchange whose result nothing has read yet is awaited after so many products.
constexpr int kProductsBesideAnExchange = 2;
// A stage may be so many sends ahead of its reader, counting those with no product between them as one.
constexpr int kSendsAhead = 2;

class Overlapper {
 public:
  std::vector<Op> run(std::vector<Op> ops) {
    for (Op& op : ops) add(std::move(op));
    settle();
    return std::move(scheduled_);
  }

 private:
  struct Begun {
    int number;
    Values operands;
    Values results;
    Location location;
    int products;  // before it
    int sends;
  };

  void add(Op op) {
    for (Block& region : op.regions) region.ops = Overlapper().run(std::move(region.ops));
    // No exchange is under way where a region begins or ends.
    if (!op.regions.empty() || op.is(OpKind::Yield)) settle();
    const Values inputs = op.inputs();
    const bool follows_put_off = std::ranges::any_of(inputs, [&](ValueId id) { return late_.contains(id); });
    bool waits = follows_put_off, may_be_put_off = true;
    for (const Begun& exchange : begun_) {
      if (!reads(inputs, exchange)) continue;
      waits = true;
      // What comes from another stage is waited for where the schedule has it.
      may_be_put_off &= !exchange.operands.empty() && exchange.products == products_;
    }
    // Exchanges, products and ports keep their order, and nothing passes a check that may stop the run.
    const bool is_product = op.def->has(kSumsProducts);
    if (waits && may_be_put_off && !is_product && !op.def->has(kCommunication) && !op.def->is_structural() &&
        !op.def->has(kHasEffect)) {
      late_.insert(op.results.begin(), op.results.end());
      return put_off_.push_back(std::move(op));
    }
    if (waits) catch_up();
    emit(std::move(op));
    if (is_product) catch_up();
  }

  static bool reads(const Values& inputs, const Begun& exchange) {
    return !exchange.results.empty() && std::ranges::count(inputs, exchange.results[0]) > 0;
  }

  void emit(Op op) {
    const Values inputs = op.inputs();
    const bool is_exchange = op.def->has(kCommunication),
               is_send = is_exchange && op.results.empty() && !inputs.empty();
    if (is_send && std::exchange(products_at_send_, products_) != products_) ++sends_;
    await_if([&](const Begun& exchange) {
      if (exchange.results.empty()) return exchange.sends + kSendsAhead <= sends_;
      return reads(inputs, exchange) ||
             (!exchange.operands.empty() && exchange.products + kProductsBesideAnExchange <= products_);
    });
    if (is_exchange) ++exchanges_;
    // Rows that data choose are exchanged at once.
    if (is_exchange && !op.def->has(kRoutesRows) && !(inputs.empty() && op.results.empty()))
      begun_.push_back({exchanges_, inputs, op.results, op.location, products_, sends_});
    if (op.def->has(kSumsProducts)) ++products_;
    scheduled_.push_back(std::move(op));
  }

  template <class Due>
  void await_if(const Due& is_due) {
    for (const Begun& exchange : begun_) {
      if (!is_due(exchange)) continue;
      Op& await = scheduled_.emplace_back();
      await.name = "await";
      await.def = find_op(await.name);
      await.operands = exchange.operands;
      await.operands.insert(await.operands.end(), exchange.results.begin(), exchange.results.end());
      await.attrs = {{"later", exchanges_ - exchange.number}};
      await.location = exchange.location;
    }
    std::erase_if(begun_, is_due);
  }

  void catch_up() {
    for (Op& op : std::exchange(put_off_, {})) emit(std::move(op));
    late_.clear();
  }

  void settle() {
    catch_up();
    await_if([](const Begun&) { return true; });
  }

  std::vector<Op> scheduled_;
  std::vector<Begun> begun_;
  // The ops that need an exchange which has only just begun, and their results. They let others go first, up
  // to the next product.
  std::vector<Op> put_off_;
  std::set<ValueId> late_;
  int exchanges_ = 0;
  int products_ = 0;
  int sends_ = 0;
  int products_at_send_ = -1;
};

}  // namespace

void overlap_exchanges(Module& module, const PassContext& context) {
  if (context.target.overlaps_exchanges && module.rank_count() > 1)
    module.body.ops = Overlapper().run(std::move(module.body.ops));
}

}  // namespace pirogue
