#include "passes/pipeline.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>

#include "ir/emitter.h"
#include "ir/support/suggest.h"

namespace pirogue {
namespace {

struct Pass {
  Stage stage;
  std::string_view name;
  void (*run)(Module&, const PassContext&);
};

constexpr Pass kPipeline[] = {
    {Stage::Import, "translate-legacy", translate_legacy},
    {Stage::Import, "canonicalize", canonicalize},
    {Stage::Import, "mark-caches", mark_caches},
    {Stage::Specialize, "specialize", specialize},
    // Before the folding, which would hide what depends on a constant.
    {Stage::Specialize, "differentiate", differentiate},
    {Stage::Specialize, "update-rows", update_rows},
    {Stage::Specialize, "step-early", step_early},
    {Stage::Specialize, "fold-into-weights", fold_into_weights},
    {Stage::Specialize, "fold-constants", fold_constants},
    {Stage::Specialize, "convert-precision", convert_precision},
    {Stage::Shard, "complete-sharding", complete_sharding},
    {Stage::Shard, "split-optimizer", split_optimizer},
    {Stage::Shard, "recompute", recompute},
    {Stage::Shard, "split-batch", split_batch},
    {Stage::Shard, "order-stages", order_stages},
    {Stage::Shard, "insert-reshard", insert_reshard},
    {Stage::Shard, "place-moves", place_moves},
    {Stage::Partition, "partition", partition},
    {Stage::Optimize, "widen-halves", widen_halves},
    {Stage::Optimize, "choose-layout", choose_layout},
    {Stage::Optimize, "decompose", decompose},
    {Stage::Optimize, "hoist", hoist_out_of_loops},
    {Stage::Optimize, "fuse-layers", fuse_layers},
    {Stage::Optimize, "lower", lower_for_fusion},
    {Stage::Optimize, "fuse", fuse},
    // After the products, since an op in their epilogue costs no launch at all.
    {Stage::Optimize, "chain-elementwise", chain_elementwise},
    {Stage::Optimize, "fuse-casts", fuse_casts},
    {Stage::Optimize, "overlap", overlap_exchanges},
};

size_t index_of(std::string_view name) {
  const auto* pass = std::ranges::find(kPipeline, name, &Pass::name);
  if (pass != std::end(kPipeline)) return pass - kPipeline;
  const Strings names = PassManager::names_of(Stage::Import, Stage::Optimize);
  const std::string nearest = suggest(name, names);
  fail("there is no pass '{}'{}", name,
       nearest.empty() ? fmt::format("; the passes are {}", fmt::join(names, ", ")) : nearest);
}

// Refuses a program that is at another stage than the pass works on.
void check_stage(const Module& module, const Pass& pass) {
  if (pass.run == translate_legacy) return;
  if (module.rank && pass.stage <= Stage::Partition) {
    fail_at(module.source, "{} needs the global program, and this is that of rank {}", pass.name,
            *module.rank);
  }
  if (!module.rank && pass.stage > Stage::Partition && !module.meshes.empty()) {
    fail_at(module.source, "{} needs a rank's program: run partition first", pass.name);
  }
  walk(module.body, [&](const Op& op) {
    if (op.def == nullptr)
      fail_at(op.location, "{} cannot read {}: run translate-legacy first", pass.name, op.name);
    if (op.is(OpKind::Grad) && pass.stage > Stage::Specialize &&
        (pass.stage > Stage::Shard || !module.meshes.empty()))
      fail_at(op.location,
              "{} cannot read grad: give the inputs' sizes, and run specialize and differentiate first",
              pass.name);
  });
}

void verify_after(std::string_view first, std::string_view last, const Module& module) {
  try {
    verify(module);
  } catch (const Error& error) {
    fail_run("{} left a broken program: {}",
             first == last ? fmt::format("the pass {}", last)
                           : fmt::format("the passes from {} to {}", first, last),
             error.what());
  }
}

}  // namespace

std::optional<DType> PassContext::half_type() const {
  if (precision == Precision::F16) return DType::F16;
  if (precision == Precision::BF16) return DType::BF16;
  return std::nullopt;
}

PassManager::PassManager(const Strings& names) {
  for (const std::string& name : names) passes_.push_back(index_of(name));
}

Strings PassManager::names_of(Stage first, Stage last) {
  Strings names;
  for (const Pass& pass : kPipeline) {
    if (pass.stage >= first && pass.stage <= last) names.emplace_back(pass.name);
  }
  return names;
}

void PassManager::run(Module& module, const PassContext& context, Verify verify) const {
  for (size_t i = 0; i < passes_.size(); ++i) {
    const Pass& pass = kPipeline[passes_[i]];
    // Within a stage, each pass but `translate-legacy` leaves all that the next needs.
    if (i <= 1 || passes_[i] != passes_[i - 1] + 1 || pass.stage != kPipeline[passes_[i - 1]].stage)
      check_stage(module, pass);
    const auto start = std::chrono::steady_clock::now();
    pass.run(module, context);
    const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
    if (verify == Verify::AfterEach) verify_after(pass.name, pass.name, module);
    if (verify == Verify::AtEnd && i + 1 == passes_.size())
      verify_after(kPipeline[passes_[0]].name, pass.name, module);
    if (after_pass) after_pass(pass.name, module, elapsed.count());
  }
}

void run_passes(Stage first, Stage last, Module& module, const PassContext& context, Verify verify) {
  PassManager(first, last).run(module, context, verify);
}

}  // namespace pirogue
