#pragma once

#include <mpi.h>

#include <list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "interpreter/comm/fields.h"

namespace pirogue::mpi {

// The tags on a job's communicator.
inline constexpr int kDataTag = 1;
inline constexpr int kControlTag = 2;
inline constexpr int kGroupTag = 3;

// Short messages to all other processes, beside the job's work. Nothing here waits for a peer but `close`,
// and MPI's errors are ignored: messages matter most when a peer is gone.
class ControlMessages {
 public:
  explicit ControlMessages(MPI_Comm communicator);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(sent_.size()); }

  // A message that `is_routine` skips the peers that have yet to take an earlier one.
  void send_to_all(const Strings& fields, bool is_routine);
  // The next message, with its sender.
  std::optional<std::pair<int, Strings>> receive();
  // Takes the messages that are still on their way, so that the communicator can be freed.
  void close();

 private:
  struct Outgoing {
    int peer;
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  std::string take(const MPI_Status& status);

  MPI_Comm communicator_;
  int rank_ = 0;
  std::list<Outgoing> outbox_;
  std::vector<int> sent_;  // by peer, how many messages
  std::vector<int> received_;
};

}  // namespace pirogue::mpi
