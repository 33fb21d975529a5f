#include "interpreter/mpi/link.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "interpreter/inspect/timeline.h"
#include "interpreter/mpi/deadline.h"
#include "ir/host_tensor.h"

namespace pirogue::mpi {
namespace {

using Kind = Transfer::Kind;

// From this many bytes on, MPI needs polling all through a transfer.
constexpr int64_t kLarge = 256 << 10;

// The messages in one direction, as a collective takes them.
struct Counts {
  Counts(const std::vector<Transfer::Message>& messages, const std::vector<int>& group)
      : bytes(group.size()), displacements(group.size()) {
    if (messages.empty()) return;
    const auto is_before = [](const auto& a, const auto& b) { return a.place.offset < b.place.offset; };
    base = std::min_element(messages.begin(), messages.end(), is_before)->place;
    for (const Transfer::Message& message : messages) {
      const size_t member = std::find(group.begin(), group.end(), message.peer) - group.begin();
      bytes.at(member) = static_cast<int>(message.bytes);
      displacements.at(member) = static_cast<int>(message.place.offset - base.offset);
    }
  }

  Transfer::Place base;
  std::vector<int> bytes;  // by member
  std::vector<int> displacements;
};

}  // namespace

struct Link::Round {
  explicit Round(Transfer planned) : transfer(std::move(planned)) {
    for (const auto* messages : {&transfer.sends, &transfer.receives}) {
      for (const Transfer::Message& message : *messages) bytes += message.bytes;
    }
    if (transfer.kind == Kind::PointToPoint) return;
    sent.emplace(transfer.sends, transfer.group);
    received.emplace(transfer.receives, transfer.group);
  }

  Transfer transfer;
  int64_t bytes = 0;
  // Of a collective.
  std::optional<Counts> sent;
  std::optional<Counts> received;
  MPI_Comm communicator = MPI_COMM_NULL;
};

std::byte* Link::Pending::at(const Transfer::Place& place) const {
  const std::array<void*, 3> starts = {const_cast<void*>(operand), result,
                                       staging.get()};  // by Transfer::Buffer
  return static_cast<std::byte*>(starts[static_cast<size_t>(place.buffer)]) + place.offset;
}

Link::Link(MPI_Comm all, Watch& watch, int64_t largest_message)
    : all_(all), watch_(watch), largest_message_(largest_message) {
  MPI_Comm_rank(all, &rank_);
}

std::vector<Link::Round>& Link::rounds_of(const Exchange& exchange) {
  if (!exchange.messages) {
    auto rounds = std::make_shared<std::vector<Round>>();
    for (size_t round = 0; round < exchange.rounds.size(); ++round)
      rounds->emplace_back(Transfer(exchange, round, rank_, largest_message_));
    exchange.messages = std::move(rounds);
  }
  return *static_cast<std::vector<Round>*>(exchange.messages.get());
}

// The smallest that is large enough, or else the largest.
Link::Pending& Link::free_pending(int64_t staging_bytes) {
  const auto misfit = [&](const Pending& one) {
    return std::tuple(one.exchange != nullptr, one.staging_bytes < staging_bytes,
                      std::abs(one.staging_bytes - staging_bytes));
  };
  const auto best = std::ranges::min_element(pending_, {}, misfit);
  Pending& chosen = best == pending_.end() || best->exchange != nullptr ? pending_.emplace_back() : *best;
  if (!chosen.staging || chosen.staging_bytes < staging_bytes) {
    chosen.staging.reset();
    chosen.staging = allocate_bytes(staging_bytes);
    chosen.staging_bytes = staging_bytes;
  }
  return chosen;
}

int64_t Link::staging_bytes() const {
  int64_t bytes = 0;
  for (const Pending& pending : pending_) bytes += pending.staging_bytes;
  return bytes;
}

void Link::start(const Exchange& exchange, const void* operand, void* result, cpu::ThreadPool& pool,
                 double timeout_seconds, Timeline* timeline) {
  // All processes must begin their rounds in one order.
  for (Pending& earlier : pending_) {
    while (earlier.exchange != nullptr && earlier.round + 1 < earlier.exchange->rounds.size())
      await_round(earlier, pool, timeline);
  }
  int64_t staging_bytes = 0;
  for (const Round& round : rounds_of(exchange))
    staging_bytes = std::max(staging_bytes, round.transfer.staging_bytes);
  Pending& pending = free_pending(staging_bytes);
  pending.exchange = &exchange;
  pending.rounds = exchange.messages;
  pending.round = 0;
  pending.step = {exchange.lasting().name, exchange.lasting().location, timeout_seconds};
  pending.operand = operand;
  pending.result = result;
  begin_round(pending, pool);
}

void Link::begin_round(Pending& pending, cpu::ThreadPool& pool) {
  Round& round = rounds_of(*pending.exchange)[pending.round];
  const Transfer& transfer = round.transfer;
  const bool is_collective = transfer.kind != Kind::PointToPoint;
  pending.step.is_large = round.bytes >= kLarge;
  pending.step.number = watch_.begin(pending.step);
  if (is_collective && round.communicator == MPI_COMM_NULL)
    round.communicator = communicator_of(transfer.group, pending.step.timeout_seconds);
  const void* offered = pending.at({transfer.offered, 0});
  for (const cpu::BoxCopy& pack : transfer.packs) pack.run(offered, pending.staging.get(), pool);
  pending.requests.clear();
  pending.peers.clear();
  if (is_collective) {
    pending.peers = transfer.group;
    start_collective(round, pending);
  } else {
    start_messages(transfer, pending);
  }
  transfer.own_part.run_local(offered, pending.result, pool);
}

void Link::await_round(Pending& pending, cpu::ThreadPool& pool, Timeline* timeline) {
  {
    const TimedSpan span = TimedSpan::waiting(timeline);
    Watch::Step step = pending.step;
    step.is_large = std::ranges::any_of(
        pending_, [](const Pending& one) { return one.exchange != nullptr && one.step.is_large; });
    watch_.return_to(step);
    watch_.wait(pending.requests, pending.peers);
  }
  end_round(pending, pool);
}

void Link::end_round(Pending& pending, cpu::ThreadPool& pool) {
  const Transfer& transfer = rounds_of(*pending.exchange)[pending.round].transfer;
  sources_.clear();
  for (const Transfer::Place& source : transfer.sources) sources_.push_back(pending.at(source));
  transfer.unpack.run(sources_.data(), pending.result, pool);
  if (++pending.round < pending.exchange->rounds.size()) return begin_round(pending, pool);
  pending.exchange = nullptr;
}

void Link::finish(const Exchange& exchange, cpu::ThreadPool& pool, Timeline* timeline) {
  for (Pending& pending : pending_) {
    while (pending.exchange == &exchange) await_round(pending, pool, timeline);
  }
}

void Link::advance(cpu::ThreadPool& pool) {
  for (Pending& pending : pending_) {
    if (pending.exchange == nullptr) continue;
    watch_.return_to(pending.step);
    if (watch_.advance(pending.requests, pending.peers)) end_round(pending, pool);
  }
}

// MPI keeps the messages between two processes in order, so one tag serves all.
void Link::start_messages(const Transfer& transfer, Pending& pending) {
  const auto start = [&](const std::vector<Transfer::Message>& messages, auto call) {
    for (const Transfer::Message& message : messages) {
      for (int64_t done = 0; done < message.bytes; done += largest_message_) {
        const auto count = static_cast<int>(std::min(largest_message_, message.bytes - done));
        pending.peers.push_back(message.peer);
        watch_.require(call(pending.at(message.place) + done, count, MPI_BYTE, message.peer, kDataTag, all_,
                            &pending.requests.emplace_back()),
                       pending.peers);
      }
    }
  };
  start(transfer.receives, MPI_Irecv);
  start(transfer.sends, MPI_Isend);
}

void Link::start_collective(const Round& round, Pending& pending) {
  const Transfer& transfer = round.transfer;
  const Counts& received = *round.received;
  std::byte* from = pending.at(round.sent->base);
  std::byte* to = pending.at(received.base);
  // MPI refuses two buffers at one address, even if one of them is empty.
  std::byte nothing{};
  if (transfer.sends.empty()) from = &nothing;
  const int sent_to_all = transfer.sends.empty() ? 0 : static_cast<int>(transfer.sends[0].bytes);
  MPI_Request* request = &pending.requests.emplace_back();
  int code = MPI_SUCCESS;
  if (transfer.kind == Kind::AllGather) {
    code = MPI_Iallgatherv(transfer.offered == Transfer::Buffer::Result ? MPI_IN_PLACE : from, sent_to_all,
                           MPI_BYTE, to, received.bytes.data(), received.displacements.data(), MPI_BYTE,
                           round.communicator, request);
  } else if (transfer.kind == Kind::AllToAll) {
    code = MPI_Ialltoallv(from, round.sent->bytes.data(), round.sent->displacements.data(), MPI_BYTE,
                          transfer.receives.empty() ? &nothing + 1 : to, received.bytes.data(),
                          received.displacements.data(), MPI_BYTE, round.communicator, request);
  } else if (transfer.group[0] == rank_) {
    code = MPI_Ibcast(from, sent_to_all, MPI_BYTE, 0, round.communicator, request);
  } else {
    code = MPI_Ibcast(to, received.bytes[0], MPI_BYTE, 0, round.communicator, request);
  }
  watch_.require(code, transfer.group);
}

MPI_Comm Link::communicator_of(const std::vector<int>& group, double timeout_seconds) {
  if (const auto known = groups_.find(group); known != groups_.end()) return known->second;
  // Making one blocks, so the members first see each other arrive.
  std::vector<MPI_Request> requests;
  std::vector<int> peers;
  for (const int member : group) {
    if (member == rank_) continue;
    peers.insert(peers.end(), 2, member);
    watch_.require(MPI_Irecv(nullptr, 0, MPI_BYTE, member, kDataTag, all_, &requests.emplace_back()));
    watch_.require(MPI_Isend(nullptr, 0, MPI_BYTE, member, kDataTag, all_, &requests.emplace_back()));
  }
  watch_.wait(requests, peers);

  const Deadline deadline(timeout_seconds, rank_, "making a communicator for " + name_ranks(group));
  MPI_Group everyone = MPI_GROUP_NULL;
  MPI_Group members = MPI_GROUP_NULL;
  MPI_Comm communicator = MPI_COMM_NULL;
  MPI_Comm_group(all_, &everyone);
  MPI_Group_incl(everyone, static_cast<int>(group.size()), group.data(), &members);
  const int code = MPI_Comm_create_group(all_, members, kGroupTag, &communicator);
  MPI_Group_free(&members);
  MPI_Group_free(&everyone);
  watch_.require(code, group);
  MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN);
  return groups_[group] = communicator;
}

void Link::close() {
  for (auto& entry : groups_) MPI_Comm_free(&entry.second);
  groups_.clear();
}

}  // namespace pirogue::mpi
