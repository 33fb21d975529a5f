#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "interpreter/cuda/device_program.h"
#include "interpreter/cuda/nccl_link.h"

namespace pirogue::cuda {

// What the ranks of one GPU share. The rank in seat 0 issues the exchanges of all, while the others wait.
struct Site {
  struct Seat {
    Event ready = make_event();  // its operand is written, and its result's memory is free
    const void* operand = nullptr;
    void* result = nullptr;
    std::shared_ptr<const Exchange> planned;  // in this run; null if the rank has no part in it
  };

  explicit Site(int ranks);

  Stream stream = make_urgent_stream();
  // By the exchange's number, going round. To wait for a later one in its place does no harm.
  std::array<Event, 32> exchanged;
  Event drained = make_event();  // a little later: the stream is empty
  std::vector<Seat> seats;
  // By seat, in pinned memory: the number of the last exchange to end since the rank last waited.
  std::shared_ptr<std::byte> progress;
  std::optional<NcclLink> nccl;
};

// One rank's end of the link between GPUs. Exchanges run on a stream of their own, beside the rank's. A
// communicator on the host carries the ranks' votes and the news of a failure.
class DeviceCommunicator {
 public:
  // `nccl_id` is shared by the ranks of this process.
  DeviceCommunicator(const RankSet& ranks, const Placement& placement, int rank, std::shared_ptr<Site> site,
                     std::shared_ptr<ncclUniqueId> nccl_id, std::unique_ptr<Communicator> host);

  // Readies it for a run, as Communicator::reset does.
  void reset();
  // Gives each vote's least value over all ranks. None returns before all have come.
  using Votes = std::array<uint8_t, 3>;
  Votes least(const Votes& mine);

  // NCCL's calls from two sessions could reach two GPUs in opposite orders, so such runs take turns.
  std::unique_lock<std::mutex> take_turn() const;
  bool is_connected() const;
  // Every rank calls these together. `connect` starts afresh, and no graph may hold an exchange then.
  void connect();
  void prepare(const DeviceProgram& program);
  // Ends what is stuck. No graph may hold an exchange.
  void disconnect();

  // Processes that share a GPU, which NCCL refuses, exchange through `host()` and not through `start`.
  bool goes_through_host() const { return through_host_; }
  Communicator& host() { return *host_; }
  cpu::ThreadPool& pool() { return pool_; }
  // Whether a graph may hold exchanges, so that they need no host at all.
  bool can_capture() const {
    return placement_.one_rank_a_site() && placement_.may_capture_nccl() && !through_host_;
  }

  // Begins an exchange after what `stream` holds so far. One that is captured is not counted.
  void start(const DeviceExchange& exchange, const void* operand, void* result, std::byte* scratch,
             cudaStream_t stream, bool capturing);
  void count(const DeviceExchange& exchange);
  // Carries out one that the ranks of its mesh have only now planned, in place of that of `op`, and waits for
  // it.
  void run_planned(const DeviceExchange& op, std::shared_ptr<const Exchange> planned, const void* operand,
                   void* result, const std::function<std::byte*(int64_t)>& allocate, cudaStream_t stream);
  // Makes what follows on `stream` come after that exchange; `join` leaves nothing at all on their stream.
  void await(const DeviceExchange& exchange, cudaStream_t stream);
  void join(cudaStream_t stream);
  // Stands on both sides of a launch that holds NCCL calls. CUDA calls that wait for a GPU can hold up other
  // threads, so none may be made while some threads have launched a collective and others have not.
  void meet_threads();

  // Waits for `stream` and the exchanges. Fails if a peer or NCCL has, or at the time-out.
  void wait(cudaStream_t stream);
  // After a failure, once nothing is stuck: waits for the exchanges, whatever their end.
  void drain();

  int64_t bytes_received() const { return bytes_received_; }

 private:
  bool leads() const { return seat_ == 0; }
  bool uses_nccl() const { return placement_.needs_nccl() && !through_host_; }
  cudaEvent_t end_of(const DeviceExchange& exchange) const {
    return site_->exchanged[exchange.number % site_->exchanged.size()].get();
  }
  int32_t* progress(int seat) const { return reinterpret_cast<int32_t*>(site_->progress.get()) + seat; }
  // For the message if a rank does not come.
  void name_votes(std::string_view name, const Location& location);
  ncclUniqueId id_for_threads();
  std::optional<ncclUniqueId> id_for_processes();
  void run_round(const SiteExchange& on_site, const SiteExchange::Round& round, std::byte* scratch,
                 bool capturing);
  void check_time(double seconds_waited) const;
  // Ends a wait for NCCL's thread when a peer has failed, or at the time-out.
  NcclLink::Watch watch(bool capturing = false) const;
  void poll(cudaStream_t stream);

  RankSet ranks_;
  Placement placement_;
  int rank_;
  int seat_;
  std::shared_ptr<Site> site_;
  std::shared_ptr<ncclUniqueId> nccl_id_;
  std::unique_ptr<Communicator> host_;
  cpu::ThreadPool pool_;
  bool through_host_ = false;

  Exchange vote_;
  Votes my_votes_{};  // peers may read these after this rank has failed
  Votes all_votes_{};

  const int32_t* exchange_numbers_ = nullptr;
  std::vector<const DeviceExchange*> begun_;  // since the last wait

  bool joined_ = true;
  int64_t bytes_received_ = 0;
};

}  // namespace pirogue::cuda
