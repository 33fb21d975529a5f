#include "interpreter/pieces.h"

#include "ir/error.h"
#include "ir/host_tensor.h"
#include "ir/text.h"
#include "kernels/cpu/assembly.h"

namespace pirogue {
namespace {

Sharding checked_sharding(const Mesh& mesh, std::string_view dims, const Type& type) {
  if (!type.is_static()) fail("only a dense tensor can be sharded, not {}", to_string(type));
  Sharding sharding = parse_sharding(dims, std::make_shared<Mesh>(mesh));
  check_sharding(sharding, type);
  return sharding;
}

}  // namespace

bool same_placement(const Sharding& a, const Sharding& b) {
  const auto same_size = [](const Mesh::Axis& x, const Mesh::Axis& y) { return x.size == y.size; };
  const auto& a_axes = a.mesh->axes();
  const auto& b_axes = b.mesh->axes();
  return a.dims == b.dims && a.partial == b.partial && a.reduction == b.reduction &&
         a.mesh->ranks() == b.mesh->ranks() &&
         std::equal(a_axes.begin(), a_axes.end(), b_axes.begin(), b_axes.end(), same_size);
}

Sharding on_first_rank(int dims) { return Sharding::replicated(std::make_shared<Mesh>(), dims); }

Pieces scatter(const Tensor& global, const Sharding& sharding) {
  const Type type = type_of(global);
  return rearrange({type, on_first_rank(type.rank()), {aligned(global)}}, sharding);
}

Pieces rearrange(const Pieces& pieces, const Sharding& sharding) {
  const Type& type = pieces.type;
  const std::vector<int>& holders = pieces.sharding.mesh->ranks();
  std::vector<const void*> buffers(*std::max_element(holders.begin(), holders.end()) + 1);
  for (size_t i = 0; i < holders.size(); ++i) buffers[holders[i]] = pieces.locals[i].data();

  const Move move(type.shape, pieces.sharding, {sharding});
  cpu::ThreadPool pool(1);
  Pieces result{type, sharding};
  for (const int rank : sharding.mesh->ranks()) {
    Tensor local = uninitialized_tensor(type.dtype, *local_shape(type.shape, move.to(), rank));
    cpu::Assembly(move, type.dtype, rank).run(buffers.data(), local.data(), pool);
    result.locals.push_back(std::move(local));
  }
  return result;
}

Tensor gather(const Pieces& pieces) {
  if (!pieces.type.is_static()) return clone(pieces.locals[0]);
  return rearrange(pieces, on_first_rank(pieces.type.rank())).locals[0].with_lod(pieces.type.lod);
}

bool is_dense_of(const Type& type, const Tensor& tensor) {
  return type.kind == ValueKind::Dense && !tensor.is_list() && !tensor.is_selected_rows() &&
         tensor.dtype() == type.dtype && tensor.shape() == type.shape && tensor.lod() == type.lod;
}

bool is_aligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data()) % byte_size(tensor.dtype()) == 0;
}

Tensor aligned(const Tensor& tensor) { return is_aligned(tensor) ? tensor : clone(tensor); }

ShardedTensor::ShardedTensor(const Tensor& global, const Mesh& mesh, std::string_view dims)
    : pieces_(std::make_shared<Pieces>(scatter(global, checked_sharding(mesh, dims, type_of(global))))) {}

DType ShardedTensor::dtype() const { return pieces_->type.dtype; }
const Shape& ShardedTensor::shape() const { return pieces_->type.shape; }
const Mesh& ShardedTensor::mesh() const { return *pieces_->sharding.mesh; }
std::string ShardedTensor::dims() const { return dims_string(pieces_->sharding); }
const Shape& ShardedTensor::local_shape(int rank) const { return local(rank).shape(); }

const Tensor& ShardedTensor::local(int rank) const {
  const int position = mesh().position_of(rank);
  if (position < 0) fail("rank {} is not in the mesh @{}", rank, mesh().name());
  return pieces_->locals[position];
}

ShardedTensor ShardedTensor::reshard(const Mesh& mesh, std::string_view dims) const {
  return ShardedTensor(
      std::make_shared<Pieces>(rearrange(*pieces_, checked_sharding(mesh, dims, pieces_->type))));
}

Tensor ShardedTensor::gather() const { return pirogue::gather(*pieces_); }

}  // namespace pirogue
