#include "tests/fuzz/program_checks.h"

#include <algorithm>
#include <random>

#include "ir/binary.h"
#include "ir/text.h"
#include "kernels/cuda/target.h"
#include "kernels/kernel.h"
#include "passes/buffer_assignment.h"
#include "passes/fuse/any_size.h"
#include "passes/pipeline.h"
#include "tests/fuzz/fixtures.h"
#include "tests/fuzz/targets.h"

namespace pirogue::fuzz {
namespace {

// Sharding takes time with the ranks, and a large mesh takes no paths that a small one does not.
constexpr int kMostRanksSharded = 16;

constexpr Target kCpuLike{.fuses = true,
                          .fuses_at_load = true,
                          .fuses_any_size = true,
                          .channels_last = true,
                          .panel_width = 16,
                          .has_winograd = true};

std::vector<Tensor> fold(const Signature& op, const std::vector<Tensor>& operands) {
  cpu::ThreadPool pool(1);
  return evaluate(reference_kernels(), op, operands, pool);
}

template <class Read>
void require_same_text(std::string_view form, const std::string& text, const Read& read_back) {
  std::string again;
  try {
    again = print_module(read_back());
  } catch (const Error& error) {
    again = error.what();
  }
  if (again != text) throw Fault(fmt::format("the {} form does not read back:\n{}\n{}", form, text, again));
}

std::map<std::string, Type> small_inputs(const Module& module, int64_t size) {
  std::map<std::string, Type> inputs;
  for (const Op* op : ops_of(module, OpKind::Data)) {
    Type type = module.type(op->results[0]);
    std::replace(type.shape.begin(), type.shape.end(), kDynamic, size);
    inputs[op->attrs.string("name")] = std::move(type);
  }
  return inputs;
}

void split_inputs(Module& module, std::mt19937_64& random) {
  const MeshRef mesh = module.add_mesh(Mesh::parse(random() % 2 == 0 ? "p=3" : "p=2,q=2"));
  for (const Op& op : module.body.ops) {
    if (op.name != "data" && op.name != "parameter") continue;
    Value& value = module.value(op.results[0]);
    if (!value.type.is_static() || value.type.rank() == 0 || random() % 4 == 0) continue;
    value.sharding = Sharding::replicated(mesh, value.type.rank());
    for (size_t axis = 0; axis < mesh->axes().size(); ++axis)
      value.sharding->dims[random() % value.type.rank()].push_back(static_cast<int>(axis));
  }
}

void finish_rank(Module module, const PassContext& context) {
  run_passes(module.rank ? Stage::Optimize : Stage::Partition, Stage::Optimize, module, context);
  assign_buffers(module, /*nests=*/!context.target.fuses_chains);
}

// Stands in for the work at load, since most programs come without their weights.
std::vector<Tensor> zeros_for(const Module& module, const Values& values) {
  constexpr int64_t kMostBytes = 1 << 20;
  std::vector<Tensor> tensors;
  for (const ValueId id : values) {
    const Type& type = module.type(id);
    if (type.byte_size() > kMostBytes) fail("{} is too large to fuzz", to_string(type));
    tensors.emplace_back(type.dtype, type.shape);
  }
  return tensors;
}

// The short way that an image model takes on one CPU.
void compile_for_any_size(const Module& canonical, const PassContext& context) {
  const std::optional<Module> fused =
      fuse_for_any_size(canonical, {.evaluate = fold, .target = kCpuLike}, zeros_for);
  if (!fused) return;
  if (std::optional<Module> fitted = fit_to_inputs(*fused, context)) finish_rank(std::move(*fitted), context);
}

}  // namespace

std::string binary_of(const Module& module) {
  std::string bytes;
  write_binary(module, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

Module read_binary_copy(std::string_view bytes) {
  const MappedFile file = file_of(bytes);
  return read_binary(file.bytes(), file.owner(), file.path());
}

void check_round_trips(const Module& module) {
  const std::string text = print_module(module);
  require_same_text("text", text, [&] { return parse_module(text, "printed"); });
  require_same_text("binary", text, [&] { return read_binary_copy(binary_of(module)); });
}

void compile(Module module, uint64_t seed) {
  std::mt19937_64 random(seed);
  PassContext context{.evaluate = fold, .target = random() % 4 == 0 ? kCudaTarget : kCpuLike};
  if (module.rank) return finish_rank(std::move(module), context);

  run_passes(Stage::Import, Stage::Import, module, context);
  context.inputs = small_inputs(module, static_cast<int64_t>(2 + random() % 8));
  if (context.target.fuses_any_size) compile_for_any_size(module, context);
  run_passes(Stage::Specialize, Stage::Specialize, module, context);
  if (module.meshes.empty() && random() % 4 != 0) split_inputs(module, random);
  if (module.rank_count() > kMostRanksSharded) return;
  run_passes(Stage::Shard, Stage::Shard, module, context);
  if (module.rank_count() > 1) finish_rank(module, context);
  context.rank = module.rank_count() - 1;
  finish_rank(std::move(module), context);
}

}  // namespace pirogue::fuzz
