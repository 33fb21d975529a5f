#pragma once

#include <functional>
#include <optional>

#include "interpreter/comm/process_group.h"
#include "pirogue/job.h"

namespace pirogue {

// What the MPI plug-in provides. Every wait is watched: when another process fails or does not come, the call
// throws the same error on every process that is still there, and so does every later call.
class Job::Impl : public ProcessGroup {
 public:
  // For the waits that are not a communicator's.
  virtual void set_timeout(double seconds) = 0;
  // This process's share of the cores that it may run on.
  virtual int own_cores() const = 0;

  // Carries out a move outside a run. It is not counted as communication.
  virtual void exchange(const Exchange& exchange, const Tensor& operand, Tensor& result) = 0;
  // Does long work that the others wait for without timing out, for as long as this process lives.
  // The work must not use the job.
  virtual void while_others_wait(const std::function<void()>& work) = 0;
  // Waits for the others, and leaves the job. Its destruction does the same, but cannot throw.
  virtual void leave() = 0;

  // Fails the job, unless it has failed already, and returns its first failure.
  virtual Error abandon(const Error& error) = 0;
  virtual bool has_failed() const = 0;
  // MPI cannot call off a transfer, so after a failure the memory that one may touch is handed over for good.
  virtual void keep_for_ever(std::shared_ptr<const void> memory) = 0;
  // As Job::abort.
  [[noreturn]] virtual void abort(const Error& error) = 0;
};

// A library leaves the process's signals and standard error alone. A tool has SIGINT and SIGTERM turned into
// failures that say which rank is missing, and a failure to leave the job printed.
enum class JobUser : uint8_t { Library, Tool };

struct JobOptions {
  // The Fortran handle of the program's own communicator. With none, the job is all of the launcher's.
  std::optional<int64_t> communicator;
  double timeout_seconds = 0;
  int launcher_rank = 0;  // as far as it is known before MPI starts
  // MPI counts in ints, so more bytes than this go in several messages.
  int64_t largest_message = int64_t{1} << 30;
  JobUser user = JobUser::Library;
};

// Loads the plug-in, and joins the other processes.
Job join_job(const JobOptions& options);
// As Job::launched.
std::optional<Job> launched_job(JobUser user, double timeout_seconds = CompileOptions().timeout_seconds);
// The plug-in's entry point, `pirogue_join_job`.
using JoinJob = void(const JobOptions& options, std::shared_ptr<Job::Impl>& job);

}  // namespace pirogue
