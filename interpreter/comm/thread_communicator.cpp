// Ranks that are threads read each other's buffers directly. For each exchange a rank says which round it has
// offered and which it has finished, and that is all the synchronisation there is.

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

// What a rank sleeps on. Unlike std::atomic's, the sleep has a limit.
class Doorbell {
 public:
  // Follows a store that the sleeper may be waiting for.
  void ring() {
    if (!is_heard_) return;
    ++rings_;
    syscall(SYS_futex, &rings_, FUTEX_WAKE_PRIVATE, 1);
  }

  // Returns after a ring, after `seconds`, or earlier; at once if `is_ready`.
  template <class Ready>
  void sleep_unless(const Ready& is_ready, double seconds) {
    constexpr double kLongest = 3600;
    double whole = 0;
    const double fraction = std::modf(std::min(seconds, kLongest), &whole);
    const timespec limit{static_cast<time_t>(whole), static_cast<long>(fraction * 1e9)};
    is_heard_ = true;
    const uint32_t seen = rings_;
    if (!is_ready()) syscall(SYS_futex, &rings_, FUTEX_WAIT_PRIVATE, seen, &limit);
    is_heard_ = false;
  }

 private:
  std::atomic<uint32_t> rings_{0};
  std::atomic<bool> is_heard_{false};
};

// Of one exchange, and later of another. A ticket numbers a round, among those of all exchanges.
struct Slot {
  alignas(64) std::atomic<uint64_t> offered{0};  // the buffer of this ticket's round may be read
  const void* operand = nullptr;
  const void* result = nullptr;
  alignas(64) std::atomic<uint64_t> finished{0};  // the rank has read all that it needs in this one's
};

struct Mailbox {
  std::vector<Slot> slots;
  alignas(64) Doorbell doorbell;
  std::atomic<bool> has_left{false};
  // While the rank sleeps: for whom, and where. A time-out follows these to the rank that holds all up. A
  // rank that times out leaves them set, so an exchange must last until every rank has left the run.
  std::atomic<int> awaited{-1};
  std::atomic<const Exchange*> exchange{nullptr};
};

struct Board {
  // An exchange must have ended before the one that takes its slot begins.
  explicit Board(int ranks) : mailboxes(ranks) {
    for (Mailbox& mailbox : mailboxes) mailbox.slots = std::vector<Slot>(ranks <= 64 ? 256 : 16);
  }

  std::vector<Mailbox> mailboxes;
  std::atomic<bool> failed{false};
  std::atomic<int64_t> failures{0};
};

class ThreadCommunicator final : public Communicator {
 public:
  ThreadCommunicator(std::shared_ptr<Board> board, int rank, double timeout_seconds)
      : board_(std::move(board)),
        mine_(board_->mailboxes[rank]),
        rank_(rank),
        timeout_seconds_(timeout_seconds > 0 ? timeout_seconds : std::numeric_limits<double>::infinity()),
        buffers_(board_->mailboxes.size()),
        has_own_core_(board_->mailboxes.size() <= std::thread::hardware_concurrency()) {
    pending_.reserve(mine_.slots.size());
  }

  void reset() override {
    bytes_received_ = 0;
    // Only a failure leaves the ranks' counts apart.
    if (std::exchange(failures_, board_->failures) == board_->failures) return;
    begun_ = 0;
    pending_.clear();
    for (Slot& slot : mine_.slots) slot.offered = slot.finished = 0;
    mine_.has_left = false;
    mine_.awaited = -1;
    board_->failed = false;
  }

  void run(const Exchange& exchange, const void* operand, void* result, cpu::ThreadPool& pool) override {
    start(exchange, operand, result, pool);
    finish(exchange, pool);
  }

  void start(const Exchange& exchange, const void* operand, void* result, cpu::ThreadPool& pool) override {
    const Pending next{&exchange, operand, result, ++begun_};
    exchange.rounds[0].assembly.fill(result);
    const auto is_idle = [](const Exchange::Round& round) {
      return round.assembly.holders().empty() && round.readers.empty();
    };
    if (std::ranges::all_of(exchange.rounds, is_idle)) return;
    Slot& slot = slot_of(rank_, next);
    const auto earlier =
        std::ranges::find_if(pending_, [&](const Pending& one) { return &slot_of(rank_, one) == &slot; });
    if (earlier != pending_.end()) finish(*earlier->exchange, pool);
    slot.operand = operand;
    slot.result = result;
    offer(pending_.emplace_back(next));
  }

  void finish(const Exchange& exchange, cpu::ThreadPool& pool) override {
    const auto find = [&] { return std::ranges::find(pending_, &exchange, &Pending::exchange); };
    while (find() != pending_.end()) {
      advance(pool);
      if (const auto still = find(); still != pending_.end()) wait_for(*still);
    }
  }

  void advance(cpu::ThreadPool& pool) override {
    for (Pending& one : pending_) {
      if (advance(one, pool)) one.exchange = nullptr;
    }
    std::erase_if(pending_, [](const Pending& one) { return one.exchange == nullptr; });
  }

  void abandon() override {
    board_->failed = true;
    ++board_->failures;
    mine_.has_left = true;
    for (Mailbox& mailbox : board_->mailboxes) mailbox.doorbell.ring();
  }

  void check_peers() const override {
    if (board_->failed.load(std::memory_order_relaxed)) throw PeerFailed();
  }

  int64_t bytes_received() const override { return bytes_received_; }

 private:
  struct Pending {
    const Exchange* exchange;
    const void* operand;
    void* result;
    uint64_t number;
    size_t round = 0;
    bool has_read = false;
    bool has_own_pieces = false;

    uint64_t ticket() const { return 2 * number + round; }
    const Exchange::Round& current() const { return exchange->rounds[round]; }
  };

  Slot& slot_of(int rank, const Pending& one) const {
    return board_->mailboxes[rank].slots[one.number & (mine_.slots.size() - 1)];
  }

  void ring(const std::vector<int>& ranks) {
    for (const int rank : ranks) board_->mailboxes[rank].doorbell.ring();
  }

  void offer(const Pending& one) {
    slot_of(rank_, one).offered = one.ticket();
    ring(one.current().readers);
  }

  // The rank that it waits for, or -1.
  int blocker_of(const Pending& one) const {
    for (const int peer : one.has_read ? one.current().readers : one.current().assembly.holders()) {
      const Slot& slot = slot_of(peer, one);
      if ((one.has_read ? slot.finished : slot.offered) < one.ticket()) return peer;
    }
    return -1;
  }

  void read(Pending& one, cpu::ThreadPool& pool) {
    const Exchange::Round& round = one.current();
    for (const int holder : round.assembly.holders()) {
      const Slot& slot = slot_of(holder, one);
      buffers_[holder] = round.offers_result ? slot.result : slot.operand;
    }
    round.assembly.run_other_pieces(rank_, buffers_.data(), one.result, pool);
    bytes_received_ += round.bytes_received;
    slot_of(rank_, one).finished = one.ticket();
    ring(round.assembly.holders());
    one.has_read = true;
  }

  // Whether it has ended. Those who read one round offer the next, so only the last waits for its readers.
  bool advance(Pending& one, cpu::ThreadPool& pool) {
    while (true) {
      if (!one.has_read && blocker_of(one) < 0) read(one, pool);
      // The rank's own pieces fill a wait: that for the holders if they are late, else that for the readers.
      if (!std::exchange(one.has_own_pieces, true))
        one.current().assembly.run_own_pieces(rank_, one.current().offers_result ? one.result : one.operand,
                                              one.result, pool);
      if (!one.has_read) return false;
      if (one.round + 1 == one.exchange->rounds.size()) return blocker_of(one) < 0;
      ++one.round;
      one.has_read = one.has_own_pieces = false;
      offer(one);
    }
  }

  bool can_advance() const {
    return std::ranges::any_of(pending_, [&](const Pending& one) { return blocker_of(one) < 0; });
  }

  bool poll() const {
    constexpr int kPolls = 1000;
    for (int poll = 0; poll < kPolls; ++poll) {
      if (can_advance()) return true;
    }
    return false;
  }

  // Until there is something to do for any exchange.
  void wait_for(const Pending& one) {
    if (can_advance()) return;
    const TimedSpan span = TimedSpan::waiting(timeline);
    // Spinning pays only while the peer is running on another core.
    if (has_own_core_) spinner_.spin([&] { return poll(); });
    const auto start = std::chrono::steady_clock::now();
    for (int peer = blocker_of(one); peer >= 0 && !can_advance(); peer = blocker_of(one)) {
      const std::atomic<bool>& has_left = board_->mailboxes[peer].has_left;
      if (has_left && blocker_of(one) == peer) throw PeerFailed();
      mine_.exchange = &one.exchange->lasting();
      mine_.awaited = peer;
      const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
      if (waited.count() >= timeout_seconds_) time_out();
      mine_.doorbell.sleep_unless([&] { return has_left || blocker_of(one) != peer || can_advance(); },
                                  timeout_seconds_ - waited.count());
    }
    mine_.awaited.store(-1, std::memory_order_relaxed);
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
  uint64_t begun_ = 0;
  std::vector<Pending> pending_;
  int64_t failures_ = 0;  // of the board, at the last reset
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
