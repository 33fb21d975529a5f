#pragma once

#include <future>
#include <string>
#include <string_view>

namespace pirogue::mpi {

// Guards one of the few MPI calls that can only block: starting, ending, and making a communicator. There is
// no way back out of one, so if this object outlives the time-out, it ends the process with a message.
class Deadline {
 public:
  Deadline(double timeout_seconds, int rank, std::string activity);
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline() { over_.set_value(); }

 private:
  std::promise<void> over_;
  std::future<void> guard_;
};

// Writes "program: error: message" to standard error.
void print_error(std::string_view message);

}  // namespace pirogue::mpi
