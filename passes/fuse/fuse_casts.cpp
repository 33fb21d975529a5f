// A lower precision puts a cast at each input and output. This joins a cast with the transpose before or
// after it, which saves a pass over the tensor, and small casts in a row with each other, which saves
// launches.

#include <algorithm>
#include <set>
#include <utility>

#include "ir/ops/fused_casts.h"
#include "ir/ops/support.h"
#include "passes/fuse/dataflow.h"
#include "passes/fuse/support.h"

namespace pirogue {
namespace {

// A larger tensor takes longer than a launch does, and a lone cast moves it in wider pieces.
constexpr int64_t kMostJoinedElements = 1 << 16;

struct Cast {
  const Op* op;       // which gives the result
  const Op* earlier;  // which gives its operand, if one of the two is a transpose; or null
  Ints order;

  ValueId source() const { return (earlier != nullptr ? earlier : op)->operands[0]; }
  ValueId result() const { return op->results[0]; }
};

// The casts of a block, by the op that ends each.
std::map<const Op*, Cast> find_casts(const std::vector<Op>& ops, const Dataflow& flow,
                                     const std::vector<bool>& at_load) {
  const auto runs_as = [&](const Op& op, std::string_view name) {
    return op.name == name && flow.maker(op.results[0], name) != nullptr && !at_load[op.results[0]] &&
           flow.type(op.operands[0]).lod.empty();
  };
  std::map<const Op*, Cast> casts;
  for (const Op& op : ops) {
    if (runs_as(op, "cast") && is_fusable_cast(flow.type(op.operands[0]).dtype, op.attrs.dtype("dtype"))) {
      const Op* transpose = flow.maker(op.operands[0], "transpose");
      const bool joins = transpose != nullptr && flow.uses(op.operands[0]) == 1 &&
                         runs_as(*transpose, "transpose") && !casts.contains(transpose);
      casts.emplace(&op, joins ? Cast{&op, transpose, transpose->attrs.ints("perm")}
                               : Cast{&op, nullptr, dims_from(0, flow.type(op.results[0]).rank())});
    } else if (runs_as(op, "transpose") && flow.uses(op.operands[0]) == 1) {
      const auto cast = casts.find(flow.maker(op.operands[0], "cast"));
      if (cast == casts.end() || cast->second.earlier != nullptr) continue;
      casts.emplace(&op, Cast{&op, cast->first, op.attrs.ints("perm")});
      casts.erase(cast);
    }
  }
  return casts;
}

// Holds back casts that can be one op, and the fetches among them.
class CastRun {
 public:
  CastRun(const Dataflow& flow, BlockWriter& writer) : flow_(flow), writer_(writer) {}

  void add(const Cast& cast) {
    if (!casts_.empty() && !can_join(casts_[0], cast)) flush();
    casts_.push_back(cast);
  }

  void add(const Op& op) {
    if (op.is(OpKind::Fetch)) return fetches_.push_back(&op);
    flush();
    writer_.keep(op);
  }

  void flush() {
    if (casts_.size() == 1 && casts_[0].earlier == nullptr) {
      writer_.keep(*casts_[0].op);
    } else if (!casts_.empty()) {
      Values sources, results;
      Ints perms;
      for (const Cast& cast : casts_) {
        sources.push_back(cast.source());
        results.push_back(cast.result());
        perms.insert(perms.end(), cast.order.begin(), cast.order.end());
      }
      writer_.set_location(casts_[0].op->location);
      writer_.define(results, "fused_casts", sources,
                     {{"dtype", flow_.type(results[0]).dtype}, {"perms", perms}});
    }
    casts_.clear();
    for (const Op* fetch : std::exchange(fetches_, {})) writer_.keep(*fetch);
  }

 private:
  // Casts of the same two types cannot read each other.
  bool can_join(const Cast& a, const Cast& b) const {
    const Type &first = flow_.type(a.result()), &second = flow_.type(b.result());
    return first.dtype == second.dtype && flow_.type(a.source()).dtype == flow_.type(b.source()).dtype &&
           std::max(first.size(), second.size()) <= kMostJoinedElements;
  }

  const Dataflow& flow_;
  BlockWriter& writer_;
  std::vector<Cast> casts_;
  std::vector<const Op*> fetches_;
};

}  // namespace

void fuse_casts(Module& module, const PassContext& context) {
  if (!context.target.fuses_casts || !holds_halves(module)) return;
  const std::vector<bool> at_load = find_load_time_values(module);
  rewrite_blocks(module, [&](const std::vector<Op>& ops, const Dataflow& flow, BlockWriter& writer) {
    const std::map<const Op*, Cast> casts = find_casts(ops, flow, at_load);
    std::set<const Op*> absorbed;
    for (const auto& [op, cast] : casts) absorbed.insert(cast.earlier);
    CastRun run(flow, writer);
    for (const Op& op : ops) {
      if (casts.contains(&op)) {
        run.add(casts.at(&op));
      } else if (!absorbed.contains(&op)) {
        run.add(op);
      }
    }
    run.flush();
  });
}

}  // namespace pirogue
