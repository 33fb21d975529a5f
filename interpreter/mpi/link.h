#pragma once

#include <mpi.h>

#include <deque>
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

  // As those of Communicator.
  void start(const Exchange& exchange, const void* operand, void* result, cpu::ThreadPool& pool,
             double timeout_seconds, Timeline* timeline);
  void finish(const Exchange& exchange, cpu::ThreadPool& pool, Timeline* timeline);
  void advance(cpu::ThreadPool& pool);
  int64_t staging_bytes() const;
  // Frees the groups' communicators. Every process calls it last, if nothing failed.
  void close();

 private:
  struct Round;
  // An exchange under way. These are used again, so that a run allocates nothing.
  struct Pending {
    std::byte* at(const Transfer::Place& place) const;

    const Exchange* exchange = nullptr;  // null once it has ended
    std::shared_ptr<void> rounds;  // MPI may read a collective's counts until it ends, which may be never
    size_t round = 0;
    Watch::Step step;
    const void* operand = nullptr;
    void* result = nullptr;
    std::shared_ptr<void> staging;
    int64_t staging_bytes = 0;
    std::vector<MPI_Request> requests;
    std::vector<int> peers;
  };

  std::vector<Round>& rounds_of(const Exchange& exchange);
  Pending& free_pending(int64_t staging_bytes);
  void begin_round(Pending& pending, cpu::ThreadPool& pool);
  void await_round(Pending& pending, cpu::ThreadPool& pool, Timeline* timeline);
  void end_round(Pending& pending, cpu::ThreadPool& pool);
  void start_messages(const Transfer& transfer, Pending& pending);
  void start_collective(const Round& round, Pending& pending);
  MPI_Comm communicator_of(const std::vector<int>& group, double timeout_seconds);

  MPI_Comm all_;
  Watch& watch_;
  int64_t largest_message_;
  int rank_ = 0;
  std::map<std::vector<int>, MPI_Comm> groups_;
  std::deque<Pending> pending_;
  std::vector<const void*> sources_;
};

}  // namespace pirogue::mpi
