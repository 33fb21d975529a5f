#pragma once

#include <mpi.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/mpi/control_messages.h"

namespace pirogue::mpi {

// Waits for MPI requests, and never for ever.
//
// All processes go through the same steps, and count them. One that has waited long tells the others, again
// and again, at which step it is and for whom it waits. So when a wait times out, the chain of waits leads to
// a process that is silent: that one is named. A process that fails tells the others too, and they agree on
// one failure, and on which of them reports it.
class Watch {
 public:
  struct Step {
    std::string_view name;  // both must outlive the step
    std::string_view location;
    double timeout_seconds = 0;
    bool is_meeting = false;  // of all processes, outside the program
    bool is_large = false;    // it moves so much that a sleep between polls would slow it
    int64_t number = 0;       // as `begin` gave it
  };

  // `signal` holds the number of a signal that asks the process to end, or 0.
  Watch(MPI_Comm communicator, const std::atomic<int>& signal);

  // These throw the job's failure once there is one.
  int64_t begin(const Step& step);
  // Several steps may be under way. The next wait is for this one.
  void return_to(const Step& step);
  // A lone request involves all `peers`; otherwise each has its own.
  void wait(std::span<MPI_Request> requests, std::span<const int> peers);
  // The same without waiting: whether they have ended.
  bool advance(std::span<MPI_Request> requests, std::span<const int> peers);
  // For work that may come to no step: looks for news, unless it has just done so.
  void check();
  // Fails the job unless `code` is MPI_SUCCESS.
  void require(int code, std::span<const int> peers = {});

  // Tells the others to go on waiting. To be called every `period` or sooner.
  void report_busy();
  static double period(double timeout_seconds);

  // Fails the job, unless it has failed already.
  void abandon(const Error& error);
  const std::optional<Error>& failure() const { return failure_; }
  bool reports_failure() const { return reports_failure_; }
  // The one that reports it says when it has. The wait for that is false if it was in vain.
  void announce_report();
  bool await_report();

  // Every process calls it last, if nothing failed. It blocks.
  void close() { messages_.close(); }

 private:
  using Clock = std::chrono::steady_clock;

  // What a process last said of its wait.
  struct Status {
    Clock::time_point heard;
    bool is_urgent = false;  // it was sent because the job is ending
    int64_t step = 0;
    int64_t meetings = 0;
    std::string name;
    std::string location;
    std::vector<int> peers;
  };
  // In the order in which they are preferred as the job's failure.
  enum class Origin : uint8_t {
    Own,    // an error of the process itself
    Watch,  // what it found while it waited
    Late,   // an error of its own, after it had heard of another's
    None,   // it only heard
  };
  struct Notice {
    Origin origin = Origin::None;
    std::string error;  // encoded
  };
  // The earliest step that this process waits on, and the ranks that have not come to it.
  struct Absence {
    const Status* at = nullptr;
    std::vector<int> ranks;
  };

  void wait_long(std::span<MPI_Request> requests, std::span<const int> peers);
  void note_wait(std::span<MPI_Request> requests, std::span<const int> peers);
  void send_status(bool is_urgent);
  void read_post();
  void heed_news();
  void require_same_way();
  Absence find_absence(bool urgent_only) const;

  [[noreturn]] void time_out();
  [[noreturn]] void end_early(const std::string& cause);
  [[noreturn]] void give_up(const Status& at, const std::string& cause, std::span<const int> absent,
                            Error::Kind kind = Error::Kind::RunFailed);
  void agree_on_failure(Notice mine, std::span<const int> absent);
  bool has_notice() const;

  ControlMessages messages_;
  const std::atomic<int>& signal_;
  Step step_;
  int64_t steps_ = 0;
  int64_t meetings_ = 0;
  int64_t steps_at_check_ = -1;
  Clock::time_point last_look_;
  Clock::time_point last_busy_;                 // when a process last said that it is at long work
  bool is_asked_ = false;                       // another process needs this one's status at once
  std::vector<Status> statuses_;                // by rank
  std::vector<std::optional<Notice>> notices_;  // by rank
  std::optional<Error> failure_;
  bool reports_failure_ = false;
  bool is_reported_ = false;
};

}  // namespace pirogue::mpi
