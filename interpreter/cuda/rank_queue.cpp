#include "interpreter/cuda/rank_queue.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {
namespace {

constexpr int64_t kLeastStaging = 64 << 10;
constexpr int64_t kMostStaging = 64 << 20;
// Large copies go in parts, so that the GPU fetches one while the host stages the next.
constexpr int64_t kPartBytes = 4 << 20;
static_assert(sizeof(Fault) <= kAlignment);

}  // namespace

RankQueue::RankQueue(DeviceCommunicator& communicator, Precision precision)
    : communicator_(communicator), context_(stream_.get(), precision) {
  use({}, 0);
}

void RankQueue::use(const std::vector<BoundOp>& kernels, int64_t bytes) {
  if (const int64_t wanted = padded(std::min(kLeastStaging + bytes, kMostStaging)); wanted > capacity_) {
    pinned_ = allocate_pinned(kAlignment + wanted);
    capacity_ = wanted;
  }
  kernels_ = kernels;
  program_kernels_ = kernels.size();
  may_fault_ = std::ranges::any_of(kernels, &BoundOp::can_fault);
}

void RankQueue::launch(size_t kernel, const void* const* operands, void* const* results, void* workspace) {
  FaultSink sink = context_.fault_sink(static_cast<uint32_t>(kernel + 1));
  sink.stops = kernels_[kernel].stops;
  kernels_[kernel].kernel->enqueue({operands, results, workspace, stream(), sink, context_});
}

void RankQueue::launch(BoundOp bound, const void* const* operands, void* const* results, void* workspace) {
  may_fault_ |= bound.can_fault();
  kernels_.push_back(std::move(bound));
  launch(kernels_.size() - 1, operands, results, workspace);
}

std::span<std::byte> RankQueue::stage(int64_t bytes) {
  if (staged_ == capacity_) finish();
  const int64_t size = std::min({bytes, kPartBytes, capacity_ - staged_});
  std::byte* start = pinned_.get() + kAlignment + std::exchange(staged_, staged_ + padded(size));
  return {start, static_cast<size_t>(size)};
}

void RankQueue::copy_on_host(void* to, const void* from, int64_t bytes) {
  constexpr int64_t kBytesForAThread = 256 << 10;
  communicator_.pool().run_ranges(bytes, kBytesForAThread, [&](int64_t begin, int64_t end) {
    std::memcpy(static_cast<std::byte*>(to) + begin, static_cast<const std::byte*>(from) + begin,
                end - begin);
  });
}

void RankQueue::upload(void* to, const void* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const std::span<std::byte> part = stage(bytes - done);
    copy_on_host(part.data(), static_cast<const std::byte*>(from) + done, std::ssize(part));
    check(cudaMemcpyAsync(static_cast<std::byte*>(to) + done, part.data(), part.size(),
                          cudaMemcpyHostToDevice, stream()),
          "cudaMemcpyAsync to the GPU");
    done += std::ssize(part);
  }
}

void RankQueue::download(void* to, const void* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const std::span<std::byte> part = stage(bytes - done);
    check(cudaMemcpyAsync(part.data(), static_cast<const std::byte*>(from) + done, part.size(),
                          cudaMemcpyDeviceToHost, stream()),
          "cudaMemcpyAsync from the GPU");
    downloads_.push_back({static_cast<std::byte*>(to) + done, part.data(), std::ssize(part)});
    done += std::ssize(part);
  }
}

void RankQueue::wait() {
  if (may_fault_) {
    check(cudaMemcpyAsync(pinned_.get(), fault_on_gpu(), sizeof(Fault), cudaMemcpyDeviceToHost, stream()),
          "cudaMemcpyAsync from the GPU");
  }
  wait_with_fault_in(pinned_.get());
}

void RankQueue::wait_with_fault_in(const std::byte* pinned) {
  communicator_.wait(stream());
  if (may_fault_) std::memcpy(&fault_, pinned, sizeof(Fault));
  for (const Download& download : downloads_) copy_on_host(download.to, download.staged, download.bytes);
  downloads_.clear();
  staged_ = 0;
}

void RankQueue::check_fault() {
  if (fault_.site != 0) {
    const BoundOp& bound = kernels_[fault_.site - 1];
    fail_at(bound.op->location, "{}: {}", bound.op->name, bound.kernel->describe(fault_));
  }
  kernels_.resize(program_kernels_);
}

void RankQueue::finish() {
  wait();
  check_fault();
}

// Errors are dropped: the run has one already, and if the GPU is lost the next run says so.
void RankQueue::drain() {
  cudaMemsetAsync(context_.fault_sink(1).fault, 0, sizeof(Fault), stream());
  cudaStreamSynchronize(stream());
  static_cast<void>(cudaGetLastError());
  fault_ = {};
  downloads_.clear();
  staged_ = 0;
  kernels_.resize(program_kernels_);
}

}  // namespace pirogue::cuda
