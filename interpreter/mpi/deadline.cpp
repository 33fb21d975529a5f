#include "interpreter/mpi/deadline.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>

namespace pirogue::mpi {

Deadline::Deadline(double timeout_seconds, int rank, std::string activity) {
  // MPI itself takes a second or two to start.
  constexpr double kShortest = 5;
  constexpr double kLongest = 1e9;
  if (timeout_seconds <= 0 || timeout_seconds > kLongest) return;
  const double seconds = std::max(timeout_seconds, kShortest);
  // The launcher ends the job when its first process does, so low ranks go first, and one message is printed.
  const std::chrono::duration<double> limit(seconds + 2 * std::min(rank, 2));
  guard_ = std::async(std::launch::async, [=, over = over_.get_future(), activity = std::move(activity)] {
    if (over.wait_for(limit) == std::future_status::ready) return;
    print_error(fmt::format("{}: a process did not come within {} s", activity, seconds));
    std::_Exit(1);
  });
}

void print_error(std::string_view message) {
  std::fflush(stdout);
  fmt::print(stderr, "{}: error: {}\n", program_invocation_short_name, message);
}

}  // namespace pirogue::mpi
