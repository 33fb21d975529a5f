// The threads of one block, as fibers.

#include <fmt/core.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <vector>

#include "tests/cuda/doubles/simulator.h"
#include "tests/cuda/emulation/emulation.h"

// Saves the registers that a call must keep, leaves the stack pointer in `*from`, and goes on from `to`.
// swapcontext would make a system call each time.
extern "C" void pirogue_switch_stack(void** from, void* to);
asm(R"(
  .pushsection .text
  .type pirogue_switch_stack, @function
pirogue_switch_stack:
  .irp name, rbp, rbx, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbx, rbp
  pop %\name
  .endr
  pop %rax
  jmp *%rax
  .popsection
)");

namespace pirogue::emulation {

Place place;

namespace {

constexpr int kWarp = 32;
constexpr int kMostThreads = 1024;
constexpr int kSavedRegisters = 6;
// With room for a sanitizer's report. The odd part keeps the stacks out of each other's cache sets.
constexpr size_t kStackBytes = (size_t{256} << 10) + 576;

enum class State : uint8_t { Ready, AtWarp, AtBlock, Done };

struct Copy {
  void* to;
  const void* from;
};

struct Thread {
  State state = State::Ready;
  uint3 index{};
  std::byte* stack = nullptr;  // its top; null until the thread starts
  void* resume = nullptr;
  unsigned mask = 0;
  const char* file = nullptr;  // of the barrier
  int line = 0;
  Offer offer{};
  std::vector<Copy> copies;
};

class Block {
 public:
  Block() {
    void* memory = mmap(nullptr, kMostThreads * kStackBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    for (size_t i = 1; i <= kMostThreads; ++i)
      free_stacks_.push_back(static_cast<std::byte*>(memory) + i * kStackBytes);
  }

  void run(const Call& call, void* shared, bool backward) {
    call_ = &call;
    shared_ = shared;
    backward_ = backward;
    failure_ = nullptr;
    count_ = 0;
    for (unsigned z = 0; z < place.threads.z; ++z) {
      for (unsigned y = 0; y < place.threads.y; ++y) {
        for (unsigned x = 0; x < place.threads.x; ++x) {
          Thread& thread = threads_[count_++];
          release_stack(thread);  // a launch that failed leaves threads behind
          thread.state = State::Ready;
          thread.index = {x, y, z};
          thread.copies.clear();
        }
      }
    }
    const int warps = (count_ + kWarp - 1) / kWarp;
    do {
      for (int i = 0; i < warps; ++i) run_warp(in_order(i, warps) * kWarp);
    } while (pass_barrier());
  }

  void* shared() const { return shared_; }
  Thread& current() { return *current_; }
  const Offer* offers() const { return offers_.data(); }

  void pause(State state) {
    current_->state = state;
    pirogue_switch_stack(&current_->resume, scheduler_);
  }

  void stop(const char* cause) {
    failure_ = cause;
    pause(State::Done);
  }

 private:
  static void enter();

  int in_order(int index, int count) const { return backward_ ? count - 1 - index : index; }

  [[noreturn]] static void refuse(const Thread& thread, const char* cause) {
    throw simulated::Misuse(fmt::format("thread {} of block {}: {}", thread.index.x, place.block.x, cause));
  }

  void release_stack(Thread& thread) {
    if (thread.stack != nullptr) free_stacks_.push_back(thread.stack);
    thread.stack = nullptr;
  }

  void resume(Thread& thread, int lane) {
    if (thread.stack == nullptr) {
      thread.stack = free_stacks_.back();
      free_stacks_.pop_back();
      // As if `enter` had been called from nowhere.
      auto** top = reinterpret_cast<void**>(thread.stack);
      top[-1] = nullptr;
      top[-2] = reinterpret_cast<void*>(&enter);
      thread.resume = top - 2 - kSavedRegisters;
    }
    current_ = &thread;
    place.thread = thread.index;
    place.lane = lane;
    pirogue_switch_stack(&scheduler_, thread.resume);
    if (failure_ != nullptr) refuse(thread, failure_);
    if (thread.state == State::Done) release_stack(thread);
  }

  // Until each lane has ended or waits for the block.
  void run_warp(int first) {
    const int lanes = std::min(kWarp, count_ - first);
    Thread* warp = &threads_[first];
    do {
      for (int i = 0; i < lanes; ++i) {
        const int lane = in_order(i, lanes);
        if (warp[lane].state == State::Ready) resume(warp[lane], lane);
      }
    } while (let_lanes_meet(warp, lanes));
  }

  bool let_lanes_meet(Thread* warp, int lanes) {
    const Thread* stuck = nullptr;
    bool met = false;
    for (int lane = 0; lane < lanes; ++lane) {
      if (warp[lane].state != State::AtWarp) continue;
      const unsigned mask = warp[lane].mask;
      unsigned arrived = 0;
      for (int other = 0; other < lanes; ++other) {
        if (warp[other].state == State::AtWarp && warp[other].mask == mask) arrived |= 1U << other;
      }
      if (arrived != mask) {
        stuck = &warp[lane];
        continue;
      }
      met = true;
      for (int other = 0; other < lanes; ++other) {
        if ((mask >> other & 1) == 0) continue;
        offers_[other] = warp[other].offer;
        warp[other].state = State::Ready;
      }
    }
    if (!met && stuck != nullptr) refuse(*stuck, "its mask names a lane that has ended or waits elsewhere");
    return met;
  }

  bool pass_barrier() {
    const Thread first = {.state = threads_[0].state, .file = threads_[0].file, .line = threads_[0].line};
    for (int i = 0; i < count_; ++i) {
      Thread& thread = threads_[i];
      if (thread.state != first.state)
        refuse(thread, "some threads have ended while others wait at a barrier");
      if (thread.state == State::Done) continue;
      if (thread.line != first.line || thread.file != first.file)
        refuse(thread, "threads wait at different barriers");
      thread.state = State::Ready;
    }
    return first.state != State::Done;
  }

  std::array<Thread, kMostThreads> threads_;
  std::array<Offer, kWarp> offers_{};
  std::vector<std::byte*> free_stacks_;
  int count_ = 0;
  Thread* current_ = nullptr;
  void* scheduler_ = nullptr;
  const Call* call_ = nullptr;
  void* shared_ = nullptr;
  bool backward_ = false;
  const char* failure_ = nullptr;
};

// There is one, as __shared__ arrays are static here. The simulator runs one piece of work at a time.
Block block;

void Block::enter() {
  block.call_->run(block.call_->kernel, block.call_->arguments);
  if (!block.current().copies.empty()) block.stop("it ends without waiting for its copies");
  block.pause(State::Done);
}

}  // namespace

void run_block(const Call& call, void* shared_memory, bool backward) {
  block.run(call, shared_memory, backward);
}

void* shared_memory() { return block.shared(); }

void stop(const char* cause) {
  block.stop(cause);
  __builtin_unreachable();
}

void wait_for_block(const char* file, int line) {
  block.current().file = file;
  block.current().line = line;
  block.pause(State::AtBlock);
}

const Offer* meet_lanes(unsigned mask, const void* offer, size_t bytes) {
  if ((mask >> place.lane & 1) == 0) block.stop("its mask does not name its own lane");
  Thread& thread = block.current();
  thread.mask = mask;
  // Not by memcpy, which the sanitizer makes slow.
  const auto* words = static_cast<const uint32_t*>(offer);
  for (size_t i = 0; i < bytes / 4; ++i) std::memcpy(thread.offer.bytes + 4 * i, words + i, 4);
  block.pause(State::AtWarp);
  return block.offers();
}

void start_copy(void* to, const void* from) {
  if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % 16 != 0)
    block.stop("an asynchronous copy is not aligned to 16 bytes");
  // What was there may be gone from now on.
  std::memset(to, 0xff, 16);
  block.current().copies.push_back({to, from});
}

void finish_copies() {
  // Called through a pointer, so that the sanitizer checks both ends.
  void* (*volatile copy_bytes)(void*, const void*, size_t) = std::memcpy;
  constexpr std::array<std::byte, 16> kZeros{};
  for (const Copy& copy : block.current().copies)
    copy_bytes(copy.to, copy.from != nullptr ? copy.from : kZeros.data(), 16);
  block.current().copies.clear();
}

}  // namespace pirogue::emulation
