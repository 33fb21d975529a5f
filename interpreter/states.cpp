#include "interpreter/states.h"

#include "interpreter/comm/job_impl.h"
#include "ir/host_tensor.h"
#include "ir/support/file_pages.h"
#include "ir/support/file_watch.h"
#include "passes/random_keys.h"

namespace pirogue {
namespace {

Tensor with_shape(const Tensor& tensor, const Shape& shape) {
  return Tensor::wrap(tensor.dtype(), shape, tensor.data(), std::make_shared<Tensor>(tensor));
}

// The piece that `rank` holds of `global`, or with none of zeros.
Tensor first_piece(const std::optional<Tensor>& global, const Port& port, int rank, cpu::ThreadPool& pool) {
  const Sharding& sharding = port.sharding;
  const Shape shape = shape_of(*box_of(port.type.shape, sharding, rank));
  if (global) {
    Tensor local = uninitialized_tensor(global->dtype(), shape);
    const Move move(port.type.shape, Sharding::replicated(sharding.mesh, port.type.rank()), {sharding});
    cpu::Assembly(move, global->dtype(), rank).run_local(global->data(), local.data(), pool);
    release_file_pages(*global);
    require_file_unchanged(*global);
    return converted(local, port.type.dtype);
  }
  Tensor zeros(port.type.dtype, shape);
  const Coordinates place = coordinates_at(*sharding.mesh, sharding.mesh->position_of(rank));
  if (shard_index(*sharding.mesh, sharding.partial, place) == 0) return zeros;
  const Tensor identity = identity_of(sharding.reduction, port.type.dtype);
  cpu::fill_elements(zeros.data(), identity.data(), identity.byte_size(), zeros.size());
  return zeros;
}

}  // namespace

bool is_extra_state(std::string_view name) { return name == kRandomKeyState || name.starts_with("extra."); }

std::optional<Tensor> States::first_value(const Port& port) const {
  if (const auto given = given_.find(port.name); given != given_.end()) return given->second;
  return port.name == kRandomKeyState && port.type == Type{DType::I64} ? first_random_key(seed_) : port.first;
}

Pieces States::held(const Port& placed) const {
  Pieces pieces = unset_pieces(placed.type, placed.sharding, job_);
  for (size_t i = 0; i < ranks_.size(); ++i) {
    const int position = placed.sharding.mesh->position_of(ranks_[i]);
    if (position >= 0) pieces.locals[position] = executors_[i]->state(placed.name);
  }
  return pieces;
}

void States::place(const Port& port) {
  const auto known = placed_.find(port.name);
  if (known != placed_.end() && same_placement(known->second.sharding, port.sharding)) return;
  std::optional<Pieces> moved;
  if (known != placed_.end()) {
    moved = rearrange(held(known->second), port.sharding);
    placed_.erase(known);
  }
  for (size_t i = 0; i < ranks_.size(); ++i) {
    const int position = port.sharding.mesh->position_of(ranks_[i]);
    if (position < 0) continue;
    executors_[i]->set_state(port.name,
                             moved ? moved->locals[position]
                                   : first_piece(first_value(port), port, ranks_[i], executors_[i]->pool()));
  }
  given_.erase(port.name);
  placed_.emplace(port.name, port);
}

void States::reset() {
  placed_.clear();
  given_.clear();
}

void States::set_seed(uint64_t seed) {
  seed_ = seed;
  placed_.erase(std::string(kRandomKeyState));
  given_.erase(std::string(kRandomKeyState));
}

void States::set(const std::string& name, Tensor global) {
  placed_.erase(name);
  given_.insert_or_assign(name, std::move(global));
}

std::vector<Port> States::with_extras(std::vector<Port> declared) const {
  std::map<std::string, Type> extras = {{std::string(kRandomKeyState), {DType::I64}}};
  for (const auto& [name, tensor] : given_) extras.try_emplace(name, type_of(tensor));
  for (const Port& port : declared) extras.erase(port.name);
  for (const auto& [name, type] : extras)
    declared.push_back({name, type, on_first_rank(type.rank()), {}, type.shape});
  return declared;
}

Pieces States::pieces(const Port& port) const {
  const auto known = placed_.find(port.name);
  if (known == placed_.end()) {
    const std::optional<Tensor> first = first_value(port);
    const Tensor whole = first ? converted(aligned(with_shape(*first, port.type.shape)), port.type.dtype)
                               : Tensor(port.type.dtype, port.type.shape);
    return {port.type, on_first_rank(port.type.rank()), {whole}};
  }
  Pieces pieces = held(known->second);
  if (!pieces.sharding.partial.empty()) pieces = rearrange(pieces, pieces.sharding.without_partial());
  pieces.type = port.type;
  for (const int rank : ranks_) {
    const int position = pieces.sharding.mesh->position_of(rank);
    if (position >= 0) pieces.locals[position] = converted(pieces.locals[position], port.type.dtype);
  }
  return pieces;
}

Tensor States::global(const Port& port) const {
  const Tensor whole = gather(pieces(port));
  return whole.shape() == port.outer_shape ? whole : with_shape(whole, port.outer_shape);
}

}  // namespace pirogue
