#pragma once

#include <vector>

#include "ir/sharding/sharding.h"
#include "ir/support/alignment.h"
#include "pirogue/job.h"

namespace pirogue {

struct ShardedTensor::Pieces {
  Type type;  // of the global tensor
  Sharding sharding;
  std::vector<Tensor> locals;  // in mesh order; of a tensor that is not dense, each is all of it
  // With a job, only this process's piece has elements, and every process takes part in moving them.
  std::shared_ptr<Job::Impl> job;
};
using Pieces = ShardedTensor::Pieces;

// Whether both put the same elements on the same ranks, whatever their meshes and axes are called.
bool same_placement(const Sharding& a, const Sharding& b);

// Whether the rank at that position of the mesh is the first of those that hold the same box.
bool is_first_replica(const Sharding& sharding, int position);

// `dims` on `mesh`, if a tensor of that type can lie so.
Sharding checked_sharding(const Mesh& mesh, std::string_view dims, const Type& type);

// The pieces as one process of a job has them. `own` is ignored on a rank outside the mesh.
Pieces pieces_on_job(const Type& type, const Sharding& sharding, const Tensor& own,
                     std::shared_ptr<Job::Impl> job);
// With a place for the piece of each rank of this process, which is yet to be set.
Pieces unset_pieces(const Type& type, const Sharding& sharding, const std::shared_ptr<Job::Impl>& job);
// Of pieces on a job: this process's, or an empty tensor.
Tensor own_piece(const Pieces& pieces);

// These move data on the caller's thread, and are not counted as communication.
Pieces scatter(const Tensor& global, const Sharding& sharding);
Pieces rearrange(const Pieces& pieces, const Sharding& sharding);
Tensor gather(const Pieces& pieces);

// The sharding of a tensor that rank 0 alone holds.
Sharding on_first_rank(int dims);
// That of a tensor that all `ranks` hold whole; on the mesh of `from`, if that has them all.
Sharding on_every_rank(const Sharding& from, int ranks);
// Such a tensor looks like a scalar, but has no element.
bool is_moved_from(const Tensor& tensor);
// Whether `tensor` is dense, and `type` is its type. Allocates nothing.
bool is_dense_of(const Type& type, const Tensor& tensor);

}  // namespace pirogue
