// The plug-in's entry point: a job over an MPI communicator.

#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <numeric>
#include <thread>

#include "interpreter/comm/job_impl.h"
#include "interpreter/mpi/deadline.h"
#include "interpreter/mpi/link.h"
#include "ir/support/api_call.h"
#include "ir/support/control_groups.h"

namespace pirogue::mpi {
namespace {

// A signal belongs to the whole process, and its handler can reach nothing else.
std::atomic<int> caught_signal{0};

// A launcher passes on Ctrl-C, and the death of a process, as a signal. The next wait turns it into a failure
// that says who is missing; the alarm ends a process that comes to none.
void catch_signal(int signal) {
  if (caught_signal.exchange(signal) == 0) alarm(2);
}

// Leaves alone a signal that the program handles or ignores.
void replace_handlers(void (*old_handler)(int), void (*new_handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM}) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != old_handler) continue;
    action.sa_handler = new_handler;
    action.sa_flags = SA_RESTART;
    sigaction(signal, &action, nullptr);
  }
}

bool is_mpi_over() {
  int is_over = 0;
  MPI_Finalized(&is_over);
  return is_over != 0;
}

// True if it was this call that started it.
bool start_mpi(const JobOptions& options) {
  int is_started = 0;
  MPI_Initialized(&is_started);
  if (is_mpi_over()) fail("MPI has been finalized, and cannot be started again");
  if (is_started != 0) return false;
  const Deadline deadline(options.timeout_seconds, options.launcher_rank, "starting MPI");
  int level = 0;
  if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level) != MPI_SUCCESS)
    fail_run("MPI does not start");
  if (options.user == JobUser::Tool) replace_handlers(SIG_DFL, catch_signal);
  return true;
}

MPI_Comm duplicate(const JobOptions& options) {
  MPI_Comm given =
      options.communicator ? MPI_Comm_f2c(static_cast<MPI_Fint>(*options.communicator)) : MPI_COMM_WORLD;
  if (given == MPI_COMM_NULL) fail("the communicator is MPI_COMM_NULL");
  int is_between_groups = 0;
  MPI_Comm_test_inter(given, &is_between_groups);
  if (is_between_groups != 0) fail("an inter-communicator cannot be a job");

  auto copy = std::make_unique<MPI_Comm>();
  MPI_Request request = MPI_REQUEST_NULL;
  int code = MPI_Comm_idup(given, copy.get(), &request);
  const auto start = std::chrono::steady_clock::now();
  for (int done = 0; code == MPI_SUCCESS && done == 0; std::this_thread::yield()) {
    code = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
    if (done != 0 || options.timeout_seconds <= 0 || waited.count() < options.timeout_seconds) continue;
    static_cast<void>(copy.release());  // MPI may yet write to it
    fail_run("joining the job: a process did not come within {} s", options.timeout_seconds);
  }
  if (code != MPI_SUCCESS) fail_run("MPI cannot duplicate the communicator");
  MPI_Comm_set_errhandler(*copy, MPI_ERRORS_RETURN);
  return *copy;
}

class MpiJob final : public Job::Impl, public std::enable_shared_from_this<MpiJob> {
 public:
  explicit MpiJob(const JobOptions& options)
      : owns_mpi_(start_mpi(options)),
        user_(options.user),
        all_(duplicate(options)),
        timeout_seconds_(options.timeout_seconds),
        watch_(all_, caught_signal),
        link_(all_, watch_, options.largest_message) {
    int size = 0;
    MPI_Comm_rank(all_, &rank_);
    MPI_Comm_size(all_, &size);
    everyone_.resize(size);
    std::iota(everyone_.begin(), everyone_.end(), 0);
  }

  void find_neighbours() {
    char host[MPI_MAX_PROCESSOR_NAME];
    int length = 0;
    MPI_Get_processor_name(host, &length);
    cpu_set_t cores{};
    sched_getaffinity(0, sizeof cores, &cores);
    const Strings mine = {{host, host + length}, {reinterpret_cast<const char*>(&cores), sizeof cores}};
    const Strings places = share(join_fields(mine), "joining the job");
    int sharers = 0;
    for (const int rank : everyone_) {
      const Strings theirs = split_fields(places[rank]);
      if (theirs.at(0) != mine[0]) continue;
      ++size_on_host_;
      rank_on_host_ += rank < rank_ ? 1 : 0;
      cpu_set_t common{};
      std::memcpy(&common, theirs.at(1).data(), std::min(sizeof common, theirs[1].size()));
      CPU_AND(&common, &common, &cores);
      sharers += CPU_COUNT(&common) > 0 ? 1 : 0;
    }
    own_cores_ = std::max(std::min(CPU_COUNT(&cores) / std::max(sharers, 1), cpu_quota() / size_on_host_), 1);
  }

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(everyone_.size()); }
  int rank_on_host() const override { return rank_on_host_; }
  int size_on_host() const override { return size_on_host_; }
  int own_cores() const override { return own_cores_; }
  void set_timeout(double seconds) override { timeout_seconds_ = seconds; }

  Strings share(const std::string& bytes, std::string_view purpose) override {
    require_running();
    if (has_failed()) throw Error(*watch_.failure());
    meeting_ = {std::string(purpose)};
    meeting_.mine = join_fields({meeting_.purpose, bytes});
    watch_.begin({meeting_.purpose, {}, timeout_seconds_, true});
    meeting_.my_size = static_cast<int>(meeting_.mine.size());
    meeting_.sizes.resize(size());
    meet(MPI_Iallgather(&meeting_.my_size, 1, MPI_INT, meeting_.sizes.data(), 1, MPI_INT, all_, &request_));
    meeting_.starts.resize(size());
    std::exclusive_scan(meeting_.sizes.begin(), meeting_.sizes.end(), meeting_.starts.begin(), 0);
    meeting_.all.resize(meeting_.starts.back() + meeting_.sizes.back());
    meet(MPI_Iallgatherv(meeting_.mine.data(), meeting_.my_size, MPI_BYTE, meeting_.all.data(),
                         meeting_.sizes.data(), meeting_.starts.data(), MPI_BYTE, all_, &request_));
    Strings purposes;
    Strings shared;
    for (const int rank : everyone_) {
      const Strings fields = split_fields(meeting_.all.substr(meeting_.starts[rank], meeting_.sizes[rank]));
      purposes.push_back(fields.at(0));
      shared.push_back(fields.at(1));
      if (purposes[rank] == purposes[0]) continue;
      throw abandon({Error::Kind::BadInput,
                     fmt::format("rank 0 is {}, but rank {} is {}; every process must make the same calls",
                                 purposes[0], rank, purposes[rank])});
    }
    return shared;
  }

  std::unique_ptr<Communicator> make_communicator(double timeout_seconds) override;

  Link& link() {
    require_running();
    return link_;
  }
  int64_t staging_bytes() const { return link_.staging_bytes(); }

  void check_peers() { watch_.check(); }

  void exchange(const Exchange& exchange, const Tensor& operand, Tensor& result) override {
    try {
      link().start(exchange, operand.data(), result.data(), caller_alone_, timeout_seconds_, nullptr);
      link_.finish(exchange, caller_alone_, nullptr);
    } catch (const std::exception& error) {
      keep_for_ever(std::make_shared<std::pair<Tensor, Tensor>>(operand, result));
      throw abandon(as_error(error));
    }
  }

  // The work has this thread, and MPI meanwhile another.
  void while_others_wait(const std::function<void()>& work) override {
    int level = 0;
    MPI_Query_thread(&level);
    if (level < MPI_THREAD_SERIALIZED) return work();
    std::future<void> heartbeat;
    std::promise<void> working;  // its end, with or without an exception, wakes the thread before the join
    heartbeat = std::async(std::launch::async, [this, over = working.get_future()] {
      const std::chrono::duration<double> period(Watch::period(timeout_seconds_));
      do {
        watch_.report_busy();
      } while (over.wait_for(period) == std::future_status::timeout);
    });
    work();
  }

  void leave() override {
    if (has_left_ || is_mpi_over()) return;
    share({}, "leaving the job");
    has_left_ = true;
    const Deadline deadline(timeout_seconds_, rank_, "leaving the job");
    replace_handlers(catch_signal, SIG_DFL);
    watch_.close();
    link_.close();
    MPI_Comm_free(&all_);
    if (owns_mpi_) MPI_Finalize();
  }

  Error abandon(const Error& error) override {
    if (has_left_ || is_mpi_over()) return error;
    watch_.abandon(error);
    return *watch_.failure();
  }
  bool has_failed() const override { return watch_.failure().has_value(); }
  void keep_for_ever(std::shared_ptr<const void> memory) override { kept_.push_back(std::move(memory)); }

  [[noreturn]] void abort(const Error& error) override {
    const Error first = abandon(error);
    const int status = first.kind() == Error::Kind::BadInput ? 2 : 1;
    // The first process to end takes the others with it, so they leave that to the one that reports. Should
    // that one be gone too, they speak for it.
    if (has_failed() && !watch_.reports_failure() && watch_.await_report()) std::_Exit(status);
    print_error(first.what());
    if (!has_failed()) std::_Exit(status);
    watch_.announce_report();
    // Open MPI's launcher ends the job on that status alone, and its MPI_Abort can kill the launcher itself.
    if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) MPI_Abort(all_, status);
    std::_Exit(status);
  }

  // A failed job is never destroyed, since MPI may still use its memory. Nor does it end MPI, which would
  // wait for the missing process: the launcher takes the exit as a failure, and ends the others.
  static void release(MpiJob* job) {
    try {
      if (!job->has_failed()) job->leave();
    } catch (const std::exception& error) {
      if (job->user_ == JobUser::Tool && job->watch_.reports_failure()) print_error(error.what());
    }
    if (!job->has_failed()) delete job;
  }

 private:
  // The buffers of a `share`.
  struct Meeting {
    std::string purpose;
    std::string mine;
    int my_size = 0;
    std::vector<int> sizes;  // by rank
    std::vector<int> starts;
    std::string all;
  };

  void require_running() const {
    if (has_left_ || (!owns_mpi_ && is_mpi_over())) fail("the job is over: MPI has been finalized");
  }

  void meet(int code) {
    watch_.require(code, everyone_);
    watch_.wait({&request_, 1}, everyone_);
  }

  bool owns_mpi_;
  JobUser user_;
  MPI_Comm all_;
  double timeout_seconds_;
  Watch watch_;
  Link link_;
  cpu::ThreadPool caller_alone_{1};
  int rank_ = 0;
  std::vector<int> everyone_;
  int rank_on_host_ = 0;
  int size_on_host_ = 0;
  int own_cores_ = 1;
  Meeting meeting_;
  MPI_Request request_ = MPI_REQUEST_NULL;
  bool has_left_ = false;
  std::vector<std::shared_ptr<const void>> kept_;
};

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(std::shared_ptr<MpiJob> job, double timeout_seconds)
      : job_(std::move(job)), timeout_seconds_(timeout_seconds) {}

  void reset() override { bytes_received_ = 0; }

  void run(const Exchange& exchange, const void* operand, void* result, cpu::ThreadPool& pool) override {
    start(exchange, operand, result, pool);
    finish(exchange, pool);
  }

  void start(const Exchange& exchange, const void* operand, void* result, cpu::ThreadPool& pool) override {
    job_->link().start(exchange, operand, result, pool, timeout_seconds_, timeline);
    for (const Exchange::Round& round : exchange.rounds) bytes_received_ += round.bytes_received;
  }

  void finish(const Exchange& exchange, cpu::ThreadPool& pool) override {
    job_->link().finish(exchange, pool, timeline);
  }
  void advance(cpu::ThreadPool& pool) override { job_->link().advance(pool); }
  int64_t staging_bytes() const override { return job_->staging_bytes(); }

  void abandon() override { job_->abandon({Error::Kind::RunFailed, "it has left the run"}); }
  void check_peers() const override { job_->check_peers(); }
  int64_t bytes_received() const override { return bytes_received_; }

 private:
  std::shared_ptr<MpiJob> job_;
  double timeout_seconds_;
  int64_t bytes_received_ = 0;
};

std::unique_ptr<Communicator> MpiJob::make_communicator(double timeout_seconds) {
  return std::make_unique<MpiCommunicator>(shared_from_this(), timeout_seconds);
}

}  // namespace
}  // namespace pirogue::mpi

extern "C" [[gnu::visibility("default")]] void pirogue_join_job(const pirogue::JobOptions& options,
                                                                std::shared_ptr<pirogue::Job::Impl>& job) {
  using pirogue::mpi::MpiJob;
  const std::shared_ptr<MpiJob> joined(new MpiJob(options), MpiJob::release);
  job = joined;
  joined->find_neighbours();
}
