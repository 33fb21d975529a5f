// Ranks that are threads read each other's buffers directly. Each counts the rounds that it has begun and
// finished, and that is all the synchronisation there is.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <limits>
#include <thread>
#include <utility>

#include "interpreter/comm/communicator.h"
#include "interpreter/inspect/timeline.h"
#include "kernels/cpu/spinner.h"

namespace pirogue {
namespace {

constexpr uint32_t kAbandoned = std::numeric_limits<uint32_t>::max();

// A number that threads can sleep on. Unlike std::atomic's, the sleep has a limit.
class Counter {
 public:
  uint32_t load() const { return value_.load(std::memory_order_acquire); }

  void store(uint32_t value) {
    value_ = value;
    if (sleepers_ > 0) syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, std::numeric_limits<int>::max());
  }

  // Returns when it is no longer `seen`, after `seconds`, or earlier.
  void sleep(uint32_t seen, double seconds) {
    constexpr double kLongest = 3600;
    double whole = 0;
    const double fraction = std::modf(std::min(seconds, kLongest), &whole);
    const timespec limit{static_cast<time_t>(whole), static_cast<long>(fraction * 1e9)};
    ++sleepers_;
    syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, seen, &limit);
    --sleepers_;
  }

 private:
  std::atomic<uint32_t> value_{0};
  std::atomic<int> sleepers_{0};
};

struct Mailbox {
  alignas(64) Counter offered;  // `buffer` may be read in this round
  const void* buffer = nullptr;
  alignas(64) Counter finished;  // the rank has read all that it needs up to this round
  // While the rank sleeps: for whom, and where. A time-out follows these to the rank that holds all up. A
  // rank that times out leaves them set, so an exchange must last until every rank has left the run.
  std::atomic<int> awaited{-1};
  std::atomic<const Exchange*> exchange{nullptr};
};

struct Board {
  explicit Board(int ranks) : mailboxes(ranks) {}
  std::vector<Mailbox> mailboxes;
  std::atomic<bool> failed{false};
};

class ThreadCommunicator final : public Communicator {
 public:
  ThreadCommunicator(std::shared_ptr<Board> board, int rank, double timeout_seconds)
      : board_(std::move(board)),
        mine_(board_->mailboxes[rank]),
        rank_(rank),
        timeout_seconds_(timeout_seconds > 0 ? timeout_seconds : std::numeric_limits<double>::infinity()),
        buffers_(board_->mailboxes.size()),
        has_own_core_(board_->mailboxes.size() <= std::thread::hardware_concurrency()) {}

  void reset() override {
    round_ = 0;
    mine_.offered.store(0);
    mine_.finished.store(0);
    mine_.awaited.store(-1, std::memory_order_relaxed);
    board_->failed = false;
    bytes_received_ = 0;
  }

  void run(const Exchange& exchange, const void* operand, void* result, cpu::ThreadPool& pool) override {
    for (const Exchange::Round& round : exchange.rounds) {
      if (++round_ == kAbandoned) fail_run("one run may exchange data {} times at most", kAbandoned - 1);
      buffers_[rank_] = mine_.buffer = round.offers_result ? result : operand;
      mine_.offered.store(round_);
      const cpu::Assembly& assembly = round.assembly;
      assembly.fill(result);
      // The rank's own pieces fill a wait: that for the holders if they are late, else that for the readers.
      const bool is_early = !have_offered(assembly.holders());
      if (is_early) assembly.run_own_pieces(rank_, buffers_[rank_], result, pool);
      for (const int holder : assembly.holders()) {
        if (holder == rank_) continue;
        wait_for(holder, &Mailbox::offered, exchange);
        buffers_[holder] = board_->mailboxes[holder].buffer;
      }
      assembly.run_other_pieces(rank_, buffers_.data(), result, pool);
      bytes_received_ += round.bytes_received;
      mine_.finished.store(round_);
      if (!is_early) assembly.run_own_pieces(rank_, buffers_[rank_], result, pool);
      for (const int reader : round.readers) wait_for(reader, &Mailbox::finished, exchange);
    }
  }

  void abandon() override {
    board_->failed = true;
    mine_.offered.store(kAbandoned);
    mine_.finished.store(kAbandoned);
  }

  void check_peers() const override {
    if (board_->failed.load(std::memory_order_relaxed)) throw PeerFailed();
  }

  int64_t bytes_received() const override { return bytes_received_; }

 private:
  bool have_offered(const std::vector<int>& holders) const {
    return std::all_of(holders.begin(), holders.end(),
                       [this](int holder) { return board_->mailboxes[holder].offered.load() >= round_; });
  }

  bool poll(const Counter& counter) const {
    constexpr int kPolls = 2000;
    for (int poll = 0; poll < kPolls; ++poll) {
      if (counter.load() >= round_) return true;
    }
    return false;
  }

  void wait_for(int peer, Counter Mailbox::*which, const Exchange& exchange) {
    Counter& counter = board_->mailboxes[peer].*which;
    const TimedSpan span = TimedSpan::waiting(counter.load() < round_ ? timeline : nullptr);
    // Spinning pays only while the peer is running on another core.
    if (has_own_core_) spinner_.spin([&] { return poll(counter); });
    if (counter.load() < round_) {
      mine_.exchange = &exchange;
      mine_.awaited = peer;
      sleep(counter);
      mine_.awaited = -1;
    }
    if (counter.load() == kAbandoned) throw PeerFailed();
  }

  void sleep(Counter& counter) const {
    const auto start = std::chrono::steady_clock::now();
    for (uint32_t seen = counter.load(); seen < round_; seen = counter.load()) {
      const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
      if (waited.count() >= timeout_seconds_) time_out();
      counter.sleep(seen, timeout_seconds_ - waited.count());
    }
  }

  [[noreturn]] void time_out() const {
    check_peers();
    const Mailbox* waiter = &mine_;
    int absent = mine_.awaited;
    for (size_t hops = 0; hops < board_->mailboxes.size(); ++hops) {
      const int next = board_->mailboxes[absent].awaited;
      if (next < 0) break;
      waiter = &board_->mailboxes[std::exchange(absent, next)];
    }
    const Exchange& exchange = *waiter->exchange;
    throw Error(Error::Kind::RunFailed,
                fmt::format("{}: rank {} did not come within {} s", exchange.name, absent, timeout_seconds_),
                exchange.location);
  }

  std::shared_ptr<Board> board_;
  Mailbox& mine_;
  int rank_;
  double timeout_seconds_;
  std::vector<const void*> buffers_;  // by rank
  bool has_own_core_;
  cpu::Spinner spinner_;
  uint32_t round_ = 0;
  int64_t bytes_received_ = 0;
};

}  // namespace

std::vector<std::unique_ptr<Communicator>> make_thread_communicators(int ranks, double timeout_seconds) {
  const auto board = std::make_shared<Board>(ranks);
  std::vector<std::unique_ptr<Communicator>> communicators;
  for (int rank = 0; rank < ranks; ++rank)
    communicators.push_back(std::make_unique<ThreadCommunicator>(board, rank, timeout_seconds));
  return communicators;
}

}  // namespace pirogue
