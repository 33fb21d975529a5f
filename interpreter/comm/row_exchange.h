#pragma once

#include "interpreter/comm/communicator.h"
#include "ir/sharding/row_move.h"

namespace pirogue {

// One rank's share of an `exchange_rows`, once the ids are known. The rank packs the rows that are wanted of
// it, by the rank that wants them. An ordinary exchange hands each its stretch, from which it takes the rows
// of its result.
struct RowExchange {
  // `of_op` must outlive it, and the rank must be in the mesh.
  RowExchange(const RowMove& move, const Ints& ids, int rank, const Exchange& of_op);

  // Local shapes, with one dim for the rows.
  Shape operand_shape;
  Shape packed_shape;
  Shape received_shape;
  Ints sent;    // the operand's row for each of the first packed ones
  Ints places;  // by row of the result, which of the received ones it is; -1 if it is not wanted
  std::optional<Exchange> exchange;
};

// Carries such exchanges out in host memory.
class RowExchanger {
 public:
  void run(const RowMove& move, const Tensor& ids, int rank, const Exchange& of_op, const void* operand,
           void* result, Communicator& communicator, cpu::ThreadPool& pool);
  int64_t bytes() const { return std::ssize(packed_) + std::ssize(received_); }

 private:
  // A transfer may still touch these after a failure.
  std::optional<RowExchange> plan_;
  std::vector<std::byte> packed_;
  std::vector<std::byte> received_;
};

}  // namespace pirogue
