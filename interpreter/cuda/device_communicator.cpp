#include "interpreter/cuda/device_communicator.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <set>
#include <utility>

#include "interpreter/comm/process_group.h"
#include "interpreter/cuda/backoff.h"
#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {
namespace {

constexpr int32_t kNoExchange = -1;

Move least_of_all(int ranks, int64_t count) {
  const Sharding whole =
      Sharding::replicated(std::make_shared<Mesh>(std::vector<Mesh::Axis>{{"rank", ranks}}), 1);
  return {{count}, {whole.mesh, whole.dims, {0}, Reduction::Min}, {whole}};
}

// Equal for two processes if NCCL would take them to be on one GPU.
std::string gpu_identity(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
  const char* host = std::getenv("NCCL_HOSTID");
  return std::string(properties.uuid.bytes, sizeof properties.uuid.bytes) + (host != nullptr ? host : "");
}

ncclUniqueId new_nccl_id() {
  ncclUniqueId id{};
  nccl_api().check(nccl_api().ncclGetUniqueId(&id), "ncclGetUniqueId");
  return id;
}

}  // namespace

Site::Site(int ranks)
    : seats(ranks), progress(allocate_pinned(ranks * static_cast<int64_t>(sizeof(int32_t)))) {
  for (Event& event : exchanged) event = make_event();
}

DeviceCommunicator::DeviceCommunicator(const RankSet& ranks, const Placement& placement, int rank,
                                       std::shared_ptr<Site> site, std::shared_ptr<ncclUniqueId> nccl_id,
                                       std::unique_ptr<Communicator> host)
    : ranks_(ranks),
      placement_(placement),
      rank_(rank),
      seat_(placement.seat_of(rank)),
      site_(std::move(site)),
      nccl_id_(std::move(nccl_id)),
      host_(std::move(host)),
      pool_(ranks.threads_of(rank)),
      vote_(least_of_all(ranks.count, std::tuple_size_v<Votes>), DType::U8, rank) {}

void DeviceCommunicator::reset() {
  host_->reset();
  name_votes("the start of a run", {});
  if (site_) *progress(seat_) = kNoExchange;
  bytes_received_ = 0;
}

void DeviceCommunicator::name_votes(std::string_view name, const Location& location) {
  vote_.name = name;
  vote_.location = location;
}

DeviceCommunicator::Votes DeviceCommunicator::least(const Votes& mine) {
  my_votes_ = mine;
  host_->run(vote_, my_votes_.data(), all_votes_.data(), pool_);
  return all_votes_;
}

void DeviceCommunicator::meet_threads() {
  if (uses_nccl() && !ranks_.processes) least({});
}

std::unique_lock<std::mutex> DeviceCommunicator::take_turn() const {
  static std::mutex turn;  // as the GPUs are, it is the whole process's
  return uses_nccl() && !ranks_.processes && rank_ == 0 ? std::unique_lock(turn)
                                                        : std::unique_lock<std::mutex>();
}

bool DeviceCommunicator::is_connected() const { return !uses_nccl() || !leads() || site_->nccl; }

ncclUniqueId DeviceCommunicator::id_for_threads() {
  if (rank_ == 0) *nccl_id_ = new_nccl_id();
  least({});
  return *nccl_id_;
}

// A vote comes before each `share`, since only a vote learns that a peer has failed.
std::optional<ncclUniqueId> DeviceCommunicator::id_for_processes() {
  const std::string identity = gpu_identity(placement_.device_of(rank_));
  least({});
  const std::vector<std::string> gpus = ranks_.processes->share(identity, "telling which GPU each rank has");
  if (std::set(gpus.begin(), gpus.end()).size() < gpus.size()) return std::nullopt;
  nccl_api();
  ncclUniqueId id = rank_ == 0 ? new_nccl_id() : ncclUniqueId{};
  least({});
  const std::string first = ranks_.processes->share({id.internal, sizeof id.internal}, "starting NCCL")[0];
  first.copy(id.internal, sizeof id.internal);
  return id;
}

void DeviceCommunicator::connect() {
  disconnect();
  const std::optional<ncclUniqueId> id = ranks_.processes ? id_for_processes() : id_for_threads();
  through_host_ = !id;
  if (id && leads()) {
    located({}, "starting NCCL",
            [&] { site_->nccl.emplace(placement_.site_of(rank_)).start(*id, placement_.sites(), watch()); });
  }
  least({});
}

void DeviceCommunicator::prepare(const DeviceProgram& program) {
  exchange_numbers_ = program.exchange_numbers.get();
  if (!uses_nccl() || !leads()) return;
  for (const DeviceExchange& exchange : program.exchanges)
    located(exchange.on_host.location, exchange.on_host.name,
            [&] { site_->nccl->add_groups(exchange.on_site.groups, watch()); });
}

void DeviceCommunicator::disconnect() {
  if (site_ && leads()) site_->nccl.reset();
}

void DeviceCommunicator::count(const DeviceExchange& exchange) {
  bytes_received_ += exchange.bytes_received;
  if (uses_nccl()) begun_.push_back(&exchange);
}

void DeviceCommunicator::start(const DeviceExchange& exchange, const void* operand, void* result,
                               std::byte* scratch, cudaStream_t stream, bool capturing) {
  Site& site = *site_;
  Site::Seat& mine = site.seats[seat_];
  mine.operand = operand;
  mine.result = result;
  check(cudaEventRecord(mine.ready.get(), stream), "cudaEventRecord");
  // The seats must be filled before the leader reads them, and a vote can name the rank that does not come.
  if (!capturing) {
    name_votes(exchange.on_host.name, exchange.on_host.location);
    least({});
  }
  for (size_t seat = 0; leads() && seat < site.seats.size(); ++seat)
    check(cudaStreamWaitEvent(site.stream.get(), site.seats[seat].ready.get(), 0), "cudaStreamWaitEvent");
  for (const SiteExchange::Round& round : exchange.on_site.rounds)
    run_round(exchange.on_site, round, scratch, capturing);
  if (leads()) {
    check(cudaEventRecord(end_of(exchange), site.stream.get()), "cudaEventRecord");
    for (int seat = 0; uses_nccl() && seat < std::ssize(site.seats); ++seat) {
      check(cudaMemcpyAsync(progress(seat), exchange_numbers_ + exchange.number, sizeof(int32_t),
                            cudaMemcpyDeviceToHost, site.stream.get()),
            "cudaMemcpyAsync");
    }
    check(cudaEventRecord(site.drained.get(), site.stream.get()), "cudaEventRecord");
  }
  if (!placement_.one_rank_a_site()) least({});
  joined_ = false;
  if (!capturing) count(exchange);
}

// The ranks that do not lead have empty rounds, and only keep step.
void DeviceCommunicator::run_round(const SiteExchange& on_site, const SiteExchange::Round& round,
                                   std::byte* scratch, bool capturing) {
  cudaStream_t stream = site_->stream.get();
  const auto at = [&](const SiteExchange::Address& address) -> void* {
    using In = SiteExchange::Address::In;
    if (address.buffer == In::Scratch) return scratch + address.offset;
    const Site::Seat& seat = site_->seats[address.seat];
    void* base = address.buffer == In::Result ? seat.result : const_cast<void*>(seat.operand);
    return static_cast<std::byte*>(base) + address.offset;
  };
  const auto copy = [&](const std::vector<SiteExchange::Copy>& copies) {
    std::vector<CopyJob> jobs;
    for (const SiteExchange::Copy& one : copies) jobs.push_back({&one.box, at(one.from), at(one.to)});
    if (!jobs.empty()) enqueue_copies(jobs, stream);
  };
  const auto messages = [&](const std::vector<SiteExchange::Message>& planned) {
    std::vector<NcclLink::Message> placed;
    for (const SiteExchange::Message& one : planned) placed.push_back({at(one.data), one.bytes, one.site});
    return placed;
  };

  for (const SiteExchange::Fill& fill : round.fills)
    fill_elements(at(fill.to), fill.element.data(), fill.element.byte_size(), fill.count, stream);
  copy(round.packs);
  if (!capturing) meet_threads();
  if (round.collective) {
    site_->nccl->enqueue(*round.collective, on_site.groups, at(round.collective->from),
                         at(round.collective->to), stream, watch(capturing));
  } else if (leads() && uses_nccl()) {
    site_->nccl->enqueue(messages(round.sends), messages(round.receives), stream, watch(capturing));
  }
  if (!capturing) meet_threads();
  copy(round.copies);
  for (const SiteExchange::Reduce& reduce : round.reduces) {
    std::vector<const void*> sources;
    for (const SiteExchange::Address& source : reduce.from) sources.push_back(at(source));
    reduce.box.enqueue(sources, at(reduce.to), stream);
  }
}

void DeviceCommunicator::run_planned(const DeviceExchange& op, std::shared_ptr<const Exchange> planned,
                                     const void* operand, void* result,
                                     const std::function<std::byte*(int64_t)>& allocate,
                                     cudaStream_t stream) {
  DeviceExchange exchange{op.number, op.on_host, planned ? planned->rounds[0].bytes_received : 0};
  exchange.on_site.rounds.resize(1);
  site_->seats[seat_].planned = std::move(planned);
  name_votes(op.on_host.name, op.on_host.location);
  least({});
  // All that have planned it have the same move.
  const auto planner =
      std::ranges::find_if(site_->seats, [&](const Site::Seat& seat) { return leads() && seat.planned; });
  if (planner != site_->seats.end())
    exchange.on_site = site_exchange_of(*planner->planned, placement_, placement_.site_of(rank_));
  start(exchange, operand, result, allocate(exchange.on_site.scratch_bytes), stream, false);
  if (uses_nccl()) begun_.back() = &op;
  wait(stream);
}

void DeviceCommunicator::await(const DeviceExchange& exchange, cudaStream_t stream) {
  check(cudaStreamWaitEvent(stream, end_of(exchange), 0), "cudaStreamWaitEvent");
}

void DeviceCommunicator::join(cudaStream_t stream) {
  if (!std::exchange(joined_, true))
    check(cudaStreamWaitEvent(stream, site_->drained.get(), 0), "cudaStreamWaitEvent");
}

void DeviceCommunicator::wait(cudaStream_t stream) {
  join(stream);
  if (begun_.empty()) return check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  poll(stream);
  begun_.clear();
  *progress(seat_) = kNoExchange;
}

void DeviceCommunicator::check_time(double seconds_waited) const {
  if (ranks_.timeout_seconds > 0 && seconds_waited > ranks_.timeout_seconds) {
    fail_run("rank {} timed out after {} s: another rank, its GPU or the network has stopped", rank_,
             ranks_.timeout_seconds);
  }
}

// A capture must not end while NCCL's thread is adding to it. So there a call is given up only once it has
// taken so long that it must be waiting for a peer.
NcclLink::Watch DeviceCommunicator::watch(bool capturing) const {
  constexpr double kSecondsToLaunch = 2;
  return [this, capturing](double seconds_waited) {
    if (capturing && seconds_waited < kSecondsToLaunch) return;
    host_->check_peers();
    check_time(seconds_waited);
  };
}

// Exchanges end in the order of their numbers, since each turn of a loop ends with a wait.
void DeviceCommunicator::poll(cudaStream_t stream) {
  int32_t ended = kNoExchange;
  for (Backoff backoff;; backoff.pause()) {
    const cudaError_t status = cudaStreamQuery(stream);
    if (status != cudaErrorNotReady) return check(status, "cudaStreamQuery");
    host_->check_peers();
    if (const int32_t now = std::atomic_ref(*progress(seat_)).load(); std::exchange(ended, now) != now)
      backoff = {};
    const auto next = std::find_if(begun_.begin(), begun_.end(),
                                   [&](const DeviceExchange* exchange) { return exchange->number > ended; });
    if (next == begun_.end()) continue;
    located((*next)->on_host.location, (*next)->on_host.name, [&] {
      if (leads()) site_->nccl->check_health();
      check_time(backoff.seconds_waited());
    });
  }
}

void DeviceCommunicator::drain() {
  begun_.clear();
  joined_ = true;
  if (site_ && leads()) cudaStreamSynchronize(site_->stream.get());
}

}  // namespace pirogue::cuda
