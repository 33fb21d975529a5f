#pragma once

#include <array>
#include <memory>

#include "ir/host_tensor.h"
#include "ir/support/sole_owner.h"

namespace pirogue {

// Memory for one output. It is used again once the caller has let go of it, which saves its page faults.
class OutputMemory {
 public:
  // An uninitialised tensor.
  Tensor take(const Type& type) { return take(type, allocate_bytes); }

  // The same, in memory of another kind. Every call must give the same kind.
  template <class Allocate>
  Tensor take(const Type& type, const Allocate& allocate) {
    const int64_t bytes = type.byte_size();
    const auto is_reusable = [&](const Block& block) {
      return block.bytes >= bytes && block.bytes <= 2 * bytes && is_sole_owner(block.data);
    };
    if (!is_reusable(kept_[0])) {
      std::swap(kept_[0], kept_[1]);
      if (!is_reusable(kept_[0])) kept_[0] = {allocate(bytes), bytes};
    }
    return Tensor::wrap(type.dtype, type.shape, kept_[0].data.get(), kept_[0].data);
  }

 private:
  struct Block {
    std::shared_ptr<void> data;
    int64_t bytes = 0;
  };
  // Two, since a caller usually still holds the last result during the next run.
  std::array<Block, 2> kept_;
};

}  // namespace pirogue
