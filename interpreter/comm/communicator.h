#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <vector>

#include "interpreter/comm/exchange.h"

namespace pirogue {

class Timeline;

// Unwinds a rank whose peer has failed. The peer's error is the one reported.
struct PeerFailed : std::exception {};

// One rank's end of the link between all ranks. Every rank runs the same exchanges in the same order.
class Communicator {
 public:
  virtual ~Communicator() = default;

  // Readies it for a run. No rank may be running.
  virtual void reset() = 0;
  // Returns once `result` is complete and no peer reads `operand` any more. Either is null on a rank that
  // holds none of it.
  virtual void run(const Exchange& exchange, const void* operand, void* result, cpu::ThreadPool& pool) = 0;
  // The same in two steps, between which the rank may compute and begin others, and must leave both buffers
  // alone. Exchanges may be finished in any order: a rank that waits for one does its share of all that it
  // has begun.
  virtual void start(const Exchange& exchange, const void* operand, void* result, cpu::ThreadPool& pool) {
    run(exchange, operand, result, pool);
  }
  virtual void finish(const Exchange& /*exchange*/, cpu::ThreadPool& /*pool*/) {}
  // Does what can be done for those that have begun, and waits for nothing.
  virtual void advance(cpu::ThreadPool& /*pool*/) {}
  // Leaves the run after a failure, and releases the ranks that wait for this one.
  virtual void abandon() = 0;
  // Throws PeerFailed if some rank has left the run. For loops, which may never meet an exchange.
  virtual void check_peers() const = 0;
  // Since the last reset.
  virtual int64_t bytes_received() const = 0;
  // The memory that it holds for messages.
  virtual int64_t staging_bytes() const { return 0; }

  // Where it notes its waits, as a `TimedSpan::waiting` each. Null unless runs are being recorded.
  Timeline* timeline = nullptr;
};

// The ends for `ranks` threads of this process. A rank that has waited for `timeout_seconds` fails, and names
// the rank that did not come; 0 waits for ever.
std::vector<std::unique_ptr<Communicator>> make_thread_communicators(int ranks, double timeout_seconds);

}  // namespace pirogue
