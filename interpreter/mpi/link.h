#pragma once

#include <mpi.h>

#include <map>
#include <memory>
#include <vector>

#include "interpreter/comm/communicator.h"
#include "interpreter/mpi/transfer.h"
#include "interpreter/mpi/watch.h"

namespace pirogue::mpi {

// Carries out exchanges between the processes of a communicator. Every call to MPI is a non-blocking one, so
// that the watch can wait for it.
class Link {
 public:
  Link(MPI_Comm all, Watch& watch, int64_t largest_message);

  // As Communicator::run.
  void run(const Exchange& exchange, const void* operand, void* result, cpu::ThreadPool& pool,
           double timeout_seconds, Timeline* timeline);
  // Frees the groups' communicators. Every process calls it last, if nothing failed.
  void close();

 private:
  struct Round;
  struct Buffers;

  std::vector<Round>& rounds_of(const Exchange& exchange);
  void start_messages(const Transfer& transfer, const Buffers& buffers);
  void start_collective(const Round& round, const Buffers& buffers);
  MPI_Comm communicator_of(const std::vector<int>& group, double timeout_seconds);

  MPI_Comm all_;
  Watch& watch_;
  int64_t largest_message_;
  int rank_ = 0;
  std::map<std::vector<int>, MPI_Comm> groups_;
  std::shared_ptr<void> staging_;
  int64_t staging_bytes_ = 0;
  // Of the round under way. They are members so that a run allocates nothing.
  std::vector<MPI_Request> requests_;
  std::vector<int> peers_;
  std::vector<const void*> sources_;
  std::shared_ptr<void> current_;  // MPI may read a collective's counts until it ends, which may be never
};

}  // namespace pirogue::mpi
