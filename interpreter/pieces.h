#pragma once

#include <vector>

#include "ir/sharding.h"
#include "pirogue/model.h"

namespace pirogue {

struct ShardedTensor::Pieces {
  Type type;  // of the global tensor
  Sharding sharding;
  std::vector<Tensor> locals;  // in mesh order; of a tensor that is not dense, each is all of it
};
using Pieces = ShardedTensor::Pieces;

// Whether both put the same elements on the same ranks, whatever their meshes and axes are called.
bool same_placement(const Sharding& a, const Sharding& b);

// These move data on the caller's thread, and are not counted as communication.
Pieces scatter(const Tensor& global, const Sharding& sharding);
Pieces rearrange(const Pieces& pieces, const Sharding& sharding);
Tensor gather(const Pieces& pieces);

// The sharding of a tensor that rank 0 alone holds.
Sharding on_first_rank(int dims);
// Whether `tensor` is dense, and `type` is its type. Allocates nothing.
bool is_dense_of(const Type& type, const Tensor& tensor);
// Whether its address is a multiple of its element size, as that of one in a mapped file need not be.
bool is_aligned(const Tensor& tensor);
// `tensor`, or a copy of it that is aligned.
Tensor aligned(const Tensor& tensor);

}  // namespace pirogue
