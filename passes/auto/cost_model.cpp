#include "passes/auto/cost_model.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "passes/load_time.h"
#include "passes/spmd/moves.h"

namespace pirogue {
namespace {

constexpr double kLoopTurns = 10;

// Whether a box of this shape is one unbroken stretch of `whole`.
bool is_contiguous(const Shape& part, const Shape& whole) {
  size_t dim = 0;
  while (dim < part.size() && part[dim] == 1) ++dim;
  for (++dim; dim < part.size(); ++dim) {
    if (part[dim] != whole[dim]) return false;
  }
  return true;
}

bool has_gaps(const Distribution& distribution) {
  for (const std::vector<Window>& windows : distribution.windows) {
    for (const Window& window : windows) {
      if (window.size() > 1 || (!window.empty() && window[0].step != 1)) return true;
    }
  }
  return false;
}

// Whether each result element depends on the same place in one operand, and otherwise on a few numbers for
// each channel, as with a batch norm.
bool is_pointwise(const Signature& op, const Rule& rule) {
  const auto is_parallel = [](const Factor& factor) { return factor.kind == FactorKind::Parallel; };
  const auto is_short = [](const std::optional<Type>& type) { return !type || type->rank() <= 1; };
  return op.operand_count() > 1 && op.has(0) && !rule.factors.empty() && !op.def->has(kUpdatesFirstOperand) &&
         rule.operands[0] == rule.results[0] &&
         std::all_of(rule.factors.begin(), rule.factors.end(), is_parallel) &&
         std::all_of(op.operands.begin() + 1, op.operands.end(), is_short);
}

// Whether the move only adds a halo around the outermost dim, an image's channels being last. The shard is
// then made where the move would put it.
bool leaves_shard_in_place(const Move& move, const Shape& part) {
  const Distribution& to = move.to();
  if (move.from() != to.sharding || has_gaps(to)) return false;
  for (size_t dim = 0; dim < part.size(); ++dim) {
    if (to.has_windows(dim)) return true;
    if (part[dim] > 1 && !(part.size() == 4 && dim == 1)) return false;
  }
  return false;
}

// The ranks whose part is not empty.
double holder_count(const Shape& shape, const Sharding& sharding) {
  double holders = sharding.mesh->size();
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const int shards = shard_count(*sharding.mesh, sharding.dims[dim]);
    if (shape[dim] < shards) holders *= static_cast<double>(shape[dim]) / shards;
  }
  return holders;
}

}  // namespace

double bytes_of(DType dtype, const Shape& shape) {
  auto bytes = static_cast<double>(byte_size(dtype));
  for (const int64_t size : shape) bytes *= static_cast<double>(std::max<int64_t>(size, 0));
  return bytes;
}

Shape largest_part(const Shape& shape, const Distribution& distribution) {
  if (!is_static(shape) || !distribution.sharding.mesh) return shape;
  Shape part(shape.size());
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (!distribution.has_windows(dim)) {
      part[dim] =
          shard_range(shape[dim], *distribution.sharding.mesh, distribution.sharding.dims[dim], 0).size();
      continue;
    }
    for (const Window& window : distribution.windows[dim]) part[dim] = std::max(part[dim], size_of(window));
  }
  return part;
}

double largest_part_bytes(const Type& type, const Distribution& distribution) {
  return type.is_static() ? bytes_of(type.dtype, largest_part(type.shape, distribution)) : 0;
}

double assumed_turns(const Op& op) { return op.is(OpKind::While) ? kLoopTurns : 0.5; }

CostModel::CostModel(const Module& module, Cluster cluster)
    : module_(module),
      cluster_(std::move(cluster)),
      loaded_(find_load_time_values(module)),
      originals_(module.values.size()),
      readers_(module.values.size()),
      shares_(module.values.size(), 1),
      fused_operands_(module.values.size(), -1) {
  for (const MeshRef& mesh : module.meshes) links_[mesh->name()] = cluster_.links_of(*mesh);
  std::iota(originals_.begin(), originals_.end(), 0);
  walk(module.body, [&](const Op& op) {
    if (is_move(op)) {
      originals_[op.results[0]] = originals_[op.operands[0]];
    } else {
      for (const ValueId input : op.inputs()) ++readers_[originals_[input]];
    }
  });
  find_epilogues();
  find_narrow_weights();
}

void CostModel::find_narrow_weights() {
  const auto bytes = [&](ValueId id) { return bytes_of(module_.type(id).dtype, module_.type(id).shape); };
  walk(module_.body, [&](const Op& op) {
    if (op.results.empty() || op.operands.empty() || op.operands[0] == kNoValue) return;
    const ValueId x = op.operands[0], result = op.results[0];
    if (!loaded_[result] && !is_move(op) && op.def->fuses_as != FusesAs::MatrixProduct &&
        op.name != "embedding") {
      for (const ValueId input : op.inputs()) shares_[input] = 1;
    }
    if (!loaded_[result] || bytes(result) == 0) return;
    if (op.name == "cast" || op.def->has(kStandsForWeight)) {
      shares_[result] = std::min(shares_[x] * bytes(x) / bytes(result), 1.0);
    } else if (op.def->has(kRearranges) || is_move(op) || op.def->fuses_as == FusesAs::Scale) {
      shares_[result] = shares_[x];
    }
  });
}

// Moves are looked through, so that an op costs the same before and after they are inserted.
void CostModel::find_epilogues() {
  std::vector<bool> in_registers(module_.values.size());
  walk(module_.body, [&](const Op& op) {
    if (op.def->is_structural() || op.results.empty() || loaded_[op.results[0]]) return;
    const ValueId result = op.results[0];
    const auto is_fusible = [&](ValueId id) {
      return id != kNoValue && in_registers[originals_[id]] && readers_[originals_[id]] == 1 &&
             module_.type(id).size() == module_.type(result).size();
    };
    const auto operand = std::find_if(op.operands.begin(), op.operands.end(), is_fusible);
    bool follows = op.def->has(kElementwise) || op.def->has(kView);
    if (!follows) {
      const Signature signature = signature_of(module_, op);
      const Rule rule = rule_of(signature);
      in_registers[result] = is_bilinear(signature, rule);
      follows = is_pointwise(signature, rule);
    }
    if (!follows || operand == op.operands.end()) return;
    in_registers[result] = true;
    fused_operands_[result] = static_cast<int>(operand - op.operands.begin());
  });
}

double CostModel::op_seconds(const Op& op, const Signature& signature, const Rule& rule,
                             const LocalShapes& local) const {
  if (op.results.empty() || loaded_[op.results[0]]) return 0;
  if (const int fused = fused_operand(op); fused >= 0) {
    double bytes = 0;
    for (int i = 0; i < signature.operand_count(); ++i) {
      if (i != fused && signature.has(i)) bytes += bytes_of(signature.operand(i).dtype, local.operands[i]);
    }
    return bytes / cluster_.memory_bandwidth;
  }
  OpWork work = op_work(signature, rule, local);
  if (work.bytes == 0) return 0;
  for (int i = 0; op.def->fuses_as == FusesAs::MatrixProduct && i < signature.operand_count(); ++i)
    work.bytes -= (1 - shares_[op.operands[i]]) * bytes_of(signature.operand(i).dtype, local.operands[i]);

  return cluster_.op_overhead + std::max(work.flops / cluster_.flops, work.bytes / cluster_.memory_bandwidth);
}

double CostModel::exchange_seconds(const Move& move, double bytes) const {
  const Mesh& mesh = *move.from().mesh;
  if (!same_mesh(move.from().mesh, move.to().sharding.mesh)) {
    const bool one_host = cluster_.ranks_per_host == 0 || module_.rank_count() <= cluster_.ranks_per_host;
    const Link& link = one_host ? cluster_.link : cluster_.network;
    return link.latency + bytes / link.bandwidth;
  }
  double bandwidth = std::numeric_limits<double>::infinity();
  double latency = 0;
  const Axes axes = move.moving_axes();
  for (const int axis : axes) {
    const int size = mesh.axes()[axis].size;
    if (size == 1) continue;
    const Link& link = links_.at(mesh.name())[axis];
    // A halo comes from the neighbours. A collective doubles the ranks that it has reached in each step.
    const int dim = move.from().dim_of(axis);
    const bool is_halo = dim >= 0 && move.to().has_windows(dim) && move.to().sharding.dim_of(axis) == dim;
    latency += link.latency * (is_halo ? 1 : static_cast<double>(std::bit_width<unsigned>(size - 1)));
    bandwidth = std::min(bandwidth, link.bandwidth);
  }
  const bool two_rounds = move.is_all_reduce() && shard_count(mesh, axes) > 2;
  return (two_rounds ? 2 : 1) * latency + bytes / bandwidth;
}

MoveTime CostModel::move_time(DType dtype, const Move& move) const {
  const Shape part = largest_part(move.shape(), move.to());
  const double wanted = bytes_of(dtype, part);
  double most = 0;
  double total = 0;
  for (const int64_t elements : move.received_elements()) {
    const double bytes = static_cast<double>(elements) * static_cast<double>(byte_size(dtype));
    most = std::max(most, bytes);
    total += bytes;
  }
  if (total == 0) {
    const bool is_view = !move.adds_partial() && !has_gaps(move.to()) &&
                         is_contiguous(part, largest_part(move.shape(), {move.from()}));
    return {is_view || leaves_shard_in_place(move, part) ? 0 : cluster_.op_overhead + copy_seconds(wanted)};
  }
  // Where few ranks hold the data, it is their links that are the bottleneck.
  const double through_a_link = std::max(most, total / holder_count(move.shape(), move.from()));
  const double kept = leaves_shard_in_place(move, part) ? 0 : std::max(wanted - most, 0.0);
  return {cluster_.op_overhead + exchange_seconds(move, through_a_link) + copy_seconds(kept), total};
}

double CostModel::transfer_seconds(const Mesh& mesh, const Axes& axes, double bytes, int exchanges) const {
  double seconds = 0;
  for (const int axis : axes) {
    const Link& link = links_.at(mesh.name())[axis];
    seconds = std::max(seconds, exchanges * (cluster_.op_overhead + link.latency) + bytes / link.bandwidth);
  }
  return seconds;
}

// The host reads the ids and plans the messages, and the rows are packed and unpacked.
double CostModel::row_move_seconds(const RowMove& move) const {
  constexpr double kPlanning = 20e-6, kForEachId = 50e-9;
  const double bytes = move.expected_bytes();
  return kPlanning + kForEachId * static_cast<double>(move.count) + 2 * copy_seconds(bytes) +
         transfer_seconds(*move.from.mesh, move.from.dims[move.axis], bytes, 1);
}

double CostModel::feed_seconds(const Type& type, const Sharding& sharding) const {
  if (!type.is_static()) return 0;
  const Shape part = largest_part(type.shape, {sharding});
  const double bytes = bytes_of(type.dtype, part);
  return bytes / cluster_.io_bandwidth + (is_contiguous(part, type.shape) ? 0 : copy_seconds(bytes));
}

double CostModel::fetch_seconds(const Type& type, const Sharding& sharding) const {
  if (!type.is_static() || sharding.is_replicated()) return feed_seconds(type, sharding);
  // The caller must hear from several ranks. It reads every term of a sum by itself.
  if (sharding.partial.empty()) return cluster_.link.latency + feed_seconds(type, sharding);
  const double bytes = bytes_of(type.dtype, type.shape);
  return cluster_.link.latency + copy_seconds(bytes) +
         bytes * shard_count(*sharding.mesh, sharding.partial) / cluster_.io_bandwidth;
}

}  // namespace pirogue
