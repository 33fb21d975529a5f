#include "interpreter/pieces.h"

#include "interpreter/comm/job_impl.h"
#include "ir/host_tensor.h"
#include "ir/support/api_call.h"
#include "ir/support/error.h"
#include "ir/text.h"
#include "kernels/cpu/assembly.h"

namespace pirogue {
namespace {

Pieces rearrange_on_job(const Pieces& pieces, const Sharding& sharding) {
  const Type& type = pieces.type;
  const int rank = pieces.job->rank();
  const std::optional<Box> box = box_of(type.shape, sharding, rank);
  Tensor own = box ? uninitialized_tensor(type.dtype, shape_of(*box)) : Tensor();
  Pieces result = pieces_on_job(type, sharding, own, pieces.job);
  const Exchange exchange({type.shape, pieces.sharding, {sharding}}, type.dtype, rank,
                          "moving a sharded tensor");
  pieces.job->exchange(exchange, own_piece(pieces), own);
  return result;
}

}  // namespace

Sharding checked_sharding(const Mesh& mesh, std::string_view dims, const Type& type) {
  if (!type.is_static()) fail("only a dense tensor can be sharded, not {}", to_string(type));
  Sharding sharding = parse_sharding(dims, std::make_shared<Mesh>(mesh));
  check_sharding(sharding, type);
  return sharding;
}

Pieces pieces_on_job(const Type& type, const Sharding& sharding, const Tensor& own,
                     std::shared_ptr<Job::Impl> job) {
  static constexpr std::max_align_t kNeverRead{};
  Pieces pieces{type, sharding, {}, std::move(job)};
  for (const int rank : sharding.mesh->ranks()) {
    if (rank >= pieces.job->size())
      fail("the mesh @{} has the rank {}, but the job's end at {}", sharding.mesh->name(), rank,
           pieces.job->size() - 1);
    pieces.locals.push_back(
        rank == pieces.job->rank()
            ? own
            : Tensor::wrap(type.dtype, shape_of(*box_of(type.shape, sharding, rank)), &kNeverRead));
  }
  return pieces;
}

Pieces unset_pieces(const Type& type, const Sharding& sharding, const std::shared_ptr<Job::Impl>& job) {
  if (job && type.is_static()) return pieces_on_job(type, sharding, {}, job);
  return {type, sharding, std::vector<Tensor>(sharding.mesh->size()), job};
}

Tensor own_piece(const Pieces& pieces) {
  if (!pieces.type.is_static()) return pieces.locals[0];
  const int position = pieces.sharding.mesh->position_of(pieces.job->rank());
  return position < 0 ? Tensor() : pieces.locals[position];
}

bool same_placement(const Sharding& a, const Sharding& b) {
  const auto same_size = [](const Mesh::Axis& x, const Mesh::Axis& y) { return x.size == y.size; };
  const auto& a_axes = a.mesh->axes();
  const auto& b_axes = b.mesh->axes();
  return a.dims == b.dims && a.partial == b.partial && a.reduction == b.reduction &&
         a.mesh->ranks() == b.mesh->ranks() &&
         std::equal(a_axes.begin(), a_axes.end(), b_axes.begin(), b_axes.end(), same_size);
}

bool is_first_replica(const Sharding& sharding, int position) {
  const Coordinates place = coordinates_at(*sharding.mesh, position);
  for (int axis = 0; axis < static_cast<int>(place.size()); ++axis) {
    if (place[axis] != 0 && sharding.dim_of(axis) < 0) return false;
  }
  return true;
}

Sharding on_first_rank(int dims) { return Sharding::replicated(std::make_shared<Mesh>(), dims); }

Sharding on_every_rank(const Sharding& from, int ranks) {
  const MeshRef mesh = from.mesh->size() == ranks
                           ? from.mesh
                           : std::make_shared<Mesh>(std::vector<Mesh::Axis>{{"all", ranks}});
  return Sharding::replicated(mesh, static_cast<int>(from.dims.size()));
}

Pieces scatter(const Tensor& global, const Sharding& sharding) {
  const Type type = type_of(global);
  return rearrange({type, on_first_rank(type.rank()), {aligned(global)}}, sharding);
}

Pieces rearrange(const Pieces& pieces, const Sharding& sharding) {
  if (pieces.job) return rearrange_on_job(pieces, sharding);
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
  if (pieces.job)
    return own_piece(rearrange(pieces, on_every_rank(pieces.sharding, pieces.job->size())))
        .with_lod(pieces.type.lod);
  return rearrange(pieces, on_first_rank(pieces.type.rank())).locals[0].with_lod(pieces.type.lod);
}

bool is_moved_from(const Tensor& tensor) { return tensor.data() == nullptr && tensor.shape().empty(); }

bool is_dense_of(const Type& type, const Tensor& tensor) {
  return type.kind == ValueKind::Dense && !tensor.is_list() && !tensor.is_selected_rows() &&
         tensor.dtype() == type.dtype && tensor.shape() == type.shape && tensor.lod() == type.lod &&
         !is_moved_from(tensor);
}

ShardedTensor::ShardedTensor(const Tensor& global, const Mesh& mesh, std::string_view dims)
    : pieces_(api_call([&] {
        return std::make_shared<Pieces>(scatter(global, checked_sharding(mesh, dims, type_of(global))));
      })) {}

DType ShardedTensor::dtype() const { return pieces_->type.dtype; }
const Shape& ShardedTensor::shape() const { return pieces_->type.shape; }
const Mesh& ShardedTensor::mesh() const { return *pieces_->sharding.mesh; }
std::string ShardedTensor::dims() const { return dims_string(pieces_->sharding); }

const Shape& ShardedTensor::local_shape(int rank) const {
  const int position = mesh().position_of(rank);
  if (position < 0) fail("rank {} is not in the mesh @{}", rank, mesh().name());
  return pieces_->locals[position].shape();
}

const Tensor& ShardedTensor::local(int rank) const {
  local_shape(rank);  // checks the rank
  if (pieces_->job && rank != pieces_->job->rank())
    fail("the piece of rank {} is in another process; this one is rank {}", rank, pieces_->job->rank());
  return pieces_->locals[mesh().position_of(rank)];
}

ShardedTensor ShardedTensor::reshard(const Mesh& mesh, std::string_view dims) const {
  return ShardedTensor(api_call([&] {
    return std::make_shared<Pieces>(rearrange(*pieces_, checked_sharding(mesh, dims, pieces_->type)));
  }));
}

Tensor ShardedTensor::gather() const {
  return api_call([&] { return pirogue::gather(*pieces_); });
}

}  // namespace pirogue
