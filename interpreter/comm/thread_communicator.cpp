// Ranks that are threads read each other's buffers directly. Each counts the rounds that it has begun and
// finished, and that is all the synchronisation there is.

#include <atomic>
#include <chrono>
#include <limits>
#include <thread>

#include "interpreter/comm/communicator.h"

namespace pirogue {
namespace {

using Counter = std::atomic<uint32_t>;  // the size that the kernel can sleep on
constexpr uint32_t kAbandoned = std::numeric_limits<uint32_t>::max();

struct Mailbox {
  alignas(64) Counter offered{0};  // `buffer` may be read in this round
  const void* buffer = nullptr;
  alignas(64) Counter finished{0};  // the rank has read all that it needs up to this round
};

struct Board {
  explicit Board(int ranks) : mailboxes(ranks) {}
  std::vector<Mailbox> mailboxes;
  std::atomic<bool> failed{false};
};

class ThreadCommunicator final : public Communicator {
 public:
  ThreadCommunicator(std::shared_ptr<Board> board, int rank)
      : board_(std::move(board)),
        mine_(board_->mailboxes[rank]),
        rank_(rank),
        buffers_(board_->mailboxes.size()),
        has_own_core_(board_->mailboxes.size() <= std::thread::hardware_concurrency()) {}

  void reset() override {
    mine_.offered = mine_.finished = round_ = 0;
    board_->failed = false;
    bytes_received_ = 0;
  }

  void run(const Exchange& exchange, const void* operand, void* result, cpu::ThreadPool& pool) override {
    for (const Exchange::Round& round : exchange.rounds) {
      ++round_;
      buffers_[rank_] = mine_.buffer = round.offers_result ? result : operand;
      announce(mine_.offered, round_);
      for (const int holder : round.assembly.holders()) {
        if (holder == rank_) continue;
        wait_for(board_->mailboxes[holder].offered);
        buffers_[holder] = board_->mailboxes[holder].buffer;
      }
      round.assembly.run(buffers_.data(), result, pool);
      bytes_received_ += round.bytes_received;
      announce(mine_.finished, round_);
      for (const int reader : round.readers) wait_for(board_->mailboxes[reader].finished);
    }
  }

  void abandon() override {
    board_->failed = true;
    announce(mine_.offered, kAbandoned);
    announce(mine_.finished, kAbandoned);
  }

  void check_peers() const override {
    if (board_->failed.load(std::memory_order_relaxed)) throw PeerFailed();
  }

  int64_t bytes_received() const override { return bytes_received_; }

 private:
  static void announce(Counter& counter, uint32_t round) {
    counter = round;
    counter.notify_all();
  }

  // Spinning pays only while the peer is running on another core.
  void spin(const Counter& counter) const {
    constexpr std::chrono::microseconds kSpinTime{500};
    constexpr int kPollsPerYield = 2000;
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    do {
      for (int poll = 0; poll < kPollsPerYield; ++poll) {
        if (counter.load(std::memory_order_relaxed) >= round_) return;
      }
      std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < deadline);
  }

  void wait_for(const Counter& counter) const {
    if (has_own_core_ && counter.load(std::memory_order_relaxed) < round_) spin(counter);
    uint32_t seen = counter.load(std::memory_order_acquire);
    for (; seen < round_; seen = counter.load(std::memory_order_acquire)) counter.wait(seen);
    if (seen == kAbandoned) throw PeerFailed();
  }

  std::shared_ptr<Board> board_;
  Mailbox& mine_;
  int rank_;
  std::vector<const void*> buffers_;  // by rank
  bool has_own_core_;
  uint32_t round_ = 0;
  int64_t bytes_received_ = 0;
};

}  // namespace

std::vector<std::unique_ptr<Communicator>> make_thread_communicators(int ranks) {
  const auto board = std::make_shared<Board>(ranks);
  std::vector<std::unique_ptr<Communicator>> communicators;
  for (int rank = 0; rank < ranks; ++rank)
    communicators.push_back(std::make_unique<ThreadCommunicator>(board, rank));
  return communicators;
}

}  // namespace pirogue
