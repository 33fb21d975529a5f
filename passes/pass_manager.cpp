#include <array>
#include <chrono>

#include "ir/emitter.h"
#include "ir/suggest.h"
#include "passes/fuse/elementwise.h"
#include "passes/run_passes.h"

namespace pirogue {
namespace {

// The products go first, as an op in their epilogue costs no launch at all.
void fuse_products_then_chains(Module& module, const PassContext& context) {
  fuse(module, context);
  if (context.target.fuses_chains) chain_elementwise_ops(module);
}

struct NamedPass {
  std::string_view name;
  void (*run)(Module&, const PassContext&);
};

constexpr std::array<NamedPass, 9> kPipeline = {{
    {"translate-legacy", translate_legacy},
    {"canonicalize", canonicalize},
    {"specialize", specialize},
    {"fold-constants", fold_constants},
    {"complete-sharding", complete_sharding},
    {"insert-reshard", insert_reshard},
    {"partition", partition},
    {"choose-layout", choose_layout},
    {"fuse", fuse_products_then_chains},
}};

size_t index_of(std::string_view name) {
  Strings names;
  std::string listed;
  for (size_t i = 0; i < kPipeline.size(); ++i) {
    if (kPipeline[i].name == name) return i;
    names.emplace_back(kPipeline[i].name);
    listed += (i == 0 ? "; the passes are " : ", ") + names.back();
  }
  const std::string nearest = suggest(name, names);
  fail("there is no pass '{}'{}", name, nearest.empty() ? listed : nearest);
}

// Refuses a program that is at another stage than the pass works on.
void check_stage(const Module& module, size_t pass) {
  const std::string_view name = kPipeline[pass].name;
  if (pass == index_of("translate-legacy")) return;
  if (module.rank && pass <= index_of("partition")) {
    fail_at(module.source, "{} needs the global program, and this is that of rank {}", name, *module.rank);
  }
  if (!module.rank && pass > index_of("partition") && !module.meshes.empty()) {
    fail_at(module.source, "{} needs a rank's program: run partition first", name);
  }
  walk(module.body, [&](const Op& op) {
    if (op.def == nullptr)
      fail_at(op.location, "{} cannot read {}: run translate-legacy first", name, op.name);
  });
}

void verify_after(std::string_view passes, const Module& module) {
  try {
    verify(module);
  } catch (const Error& error) {
    fail_run("{} left a broken program: {}", passes, error.what());
  }
}

}  // namespace

void run_passes(std::string_view first, std::string_view last, Module& module, const PassContext& context,
                Verify verify) {
  check_stage(module, index_of(first));
  for (size_t index = index_of(first); index <= index_of(last); ++index)
    kPipeline[index].run(module, context);
  if (verify == Verify::Yes) verify_after(fmt::format("the passes from {} to {}", first, last), module);
}

PassManager::PassManager(const Strings& names) {
  for (const std::string& name : names) passes_.push_back(index_of(name));
}

Strings PassManager::pipeline(std::string_view first, std::string_view last) {
  Strings names;
  for (size_t i = index_of(first); i <= index_of(last); ++i) names.emplace_back(kPipeline[i].name);
  return names;
}

void PassManager::run(Module& module, const PassContext& context) const {
  for (const size_t index : passes_) {
    const NamedPass& pass = kPipeline[index];
    check_stage(module, index);
    const auto start = std::chrono::steady_clock::now();
    pass.run(module, context);
    const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
    verify_after(fmt::format("the pass {}", pass.name), module);
    if (after_pass) after_pass(pass.name, module, elapsed.count());
  }
}

}  // namespace pirogue
