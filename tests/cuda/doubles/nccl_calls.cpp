// NCCL's double: collectives, messages and groups.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "kernels/cpu/box_reduce.h"
#include "tests/cuda/doubles/nccl_state.h"

namespace pirogue::simulated {
namespace {

DType dtype_of(ncclDataType_t type) {
  static const std::map<ncclDataType_t, DType> kTypes = {
      {ncclInt8, DType::I8},     {ncclUint8, DType::U8},    {ncclInt32, DType::I32},
      {ncclInt64, DType::I64},   {ncclFloat16, DType::F16}, {ncclBfloat16, DType::BF16},
      {ncclFloat32, DType::F32}, {ncclFloat64, DType::F64}};
  return kTypes.at(type);
}

size_t bytes_of(const NcclCall& call) { return call.count * byte_size(dtype_of(call.type)); }

void check_buffers(const NcclCall& call) {
  const size_t ranks = call.member->clique->devices.size();
  const bool reads =
      call.function != "ncclRecv" && (call.function != "ncclBroadcast" || call.member->rank == call.peer);
  if (reads)
    require_device(call.from, bytes_of(call) * (call.function == "ncclReduceScatter" ? ranks : 1),
                   "its source");
  if (call.function != "ncclSend")
    require_device(call.to, bytes_of(call) * (call.function == "ncclAllGather" ? ranks : 1),
                   "its destination");
}

// Ends the calls even if they disagree, so that the misuse is reported and not waited for.
void require_agreement(const std::vector<CallRef>& calls, bool are_collectives) {
  const NcclCall& first = *calls[0];
  for (const CallRef& call : calls) call->done = true;
  ++runtime().steps;
  for (const CallRef& call : calls) {
    if (are_collectives && call->function != first.function)
      throw Misuse("the ranks differ in their order of calls");
    if (call->count != first.count || call->type != first.type)
      throw Misuse("the ranks differ in count or type");
    if (call->captured != first.captured) throw Misuse("only some ranks replay it from a graph");
    if (are_collectives && (call->reduction != first.reduction || call->peer != first.peer))
      throw Misuse("the ranks differ in reduction or root");
  }
}

// From the last rank to the first: NCCL promises no order.
std::vector<std::byte> reduced(const std::vector<CallRef>& calls, size_t count) {
  const std::map<ncclRedOp_t, Reduction> reductions = {{ncclSum, Reduction::Sum},
                                                       {ncclProd, Reduction::Prod},
                                                       {ncclMax, Reduction::Max},
                                                       {ncclMin, Reduction::Min}};
  const DType dtype = dtype_of(calls[0]->type);
  std::vector<std::byte> result(count * byte_size(dtype));
  std::vector<const void*> buffers;
  for (const CallRef& call : calls) buffers.push_back(call->from);
  std::vector<int> order(calls.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (calls.size() == 1) {
    std::memcpy(result.data(), buffers[0], result.size());
    return result;
  }
  cpu::ThreadPool pool(1);
  cpu::BoxReduce({static_cast<int64_t>(count)}, {0, {1}}, {0, {1}}, dtype, reductions.at(calls[0]->reduction))
      .run(buffers.data(), order, result.data(), pool);
  return result;
}

void run_collective(const std::vector<CallRef>& calls) {
  require_agreement(calls, true);
  const NcclCall& first = *calls[0];
  const size_t bytes = bytes_of(first);
  const bool scatters = first.function == "ncclReduceScatter";
  std::vector<std::byte> all;
  if (scatters || first.function == "ncclAllReduce") {
    all = reduced(calls, first.count * (scatters ? calls.size() : 1));
  } else {
    for (const CallRef& call : calls) {
      const auto* from = static_cast<const std::byte*>(call->from);
      if (first.function == "ncclAllGather" || call->member->rank == first.peer)
        all.insert(all.end(), from, from + bytes);
    }
  }
  for (const CallRef& call : calls)
    std::memcpy(call->to, all.data() + (scatters ? call->member->rank * bytes : 0),
                scatters ? bytes : all.size());
}

CallRef take_first(std::deque<CallRef>& calls) {
  CallRef first = std::move(calls.front());
  calls.pop_front();
  return first;
}

// The GPU has reached the call. The last of its ranks to do so carries it out.
void arrive(const CallRef& call) {
  Clique& clique = *call->member->clique;
  const int rank = call->member->rank;
  check_buffers(*call);
  if (const bool sends = call->function == "ncclSend"; sends || call->function == "ncclRecv") {
    const std::pair ends = sends ? std::pair(rank, call->peer) : std::pair(call->peer, rank);
    (sends ? clique.sends : clique.receives)[ends].push_back(call);
    if (clique.sends[ends].empty() || clique.receives[ends].empty()) return;
    const std::vector<CallRef> pair = {take_first(clique.sends[ends]), take_first(clique.receives[ends])};
    require_agreement(pair, false);
    std::memcpy(pair[1]->to, pair[0]->from, bytes_of(*call));
    return;
  }
  clique.collectives[rank].push_back(call);
  const auto is_absent = [](const std::deque<CallRef>& calls) { return calls.empty(); };
  if (std::any_of(clique.collectives.begin(), clique.collectives.end(), is_absent)) return;
  std::vector<CallRef> calls;
  for (std::deque<CallRef>& waiting : clique.collectives) calls.push_back(take_first(waiting));
  run_collective(calls);
}

Attempt start(const std::vector<NcclCall>& group) {
  const std::shared_ptr<Member> member = group[0].member;
  member->is_stuck |= nccl_state().network != Network::Working && member->healthy_calls-- <= 0;
  std::vector<CallRef> calls;
  for (const NcclCall& call : group) {
    calls.push_back(std::make_shared<NcclCall>(call));
    if (!member->is_stuck && !member->aborted) arrive(calls.back());
  }
  return [member, calls] {
    return member->aborted ||
           std::all_of(calls.begin(), calls.end(), [](const CallRef& call) { return call->done; });
  };
}

ncclResult_t launch(std::vector<NcclCall> group) {
  const NcclCall first = group[0];
  if (first.captured) ++nccl_state().calls["captured"];
  if (first.captured) first.stream->position.capture->graph.keepsakes.push_back(first.member->in_graphs);
  const int previous = switch_device(first.member->device);
  const cudaError_t status =
      enqueue_waiting(first.stream, first.function, [group = std::move(group)] { return start(group); });
  switch_device(previous);
  return status == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

// The ranks that a group's calls need a connection with.
std::set<int> peers_of(const std::vector<NcclCall>& group) {
  std::set<int> peers;
  for (const NcclCall& call : group) {
    const bool is_message = call.function == "ncclSend" || call.function == "ncclRecv";
    for (int rank = 0; rank < std::ssize(call.member->clique->devices); ++rank) {
      if (!is_message || rank == call.peer) peers.insert(rank);
    }
  }
  return peers;
}

// Leaves the launch to the communicator's job, which first waits for the peers that are new to it.
ncclResult_t begin_launch(const std::vector<NcclCall>& group) {
  Member* member = group[0].member.get();
  cudaStream_t stream = group[0].stream;
  for (const NcclCall& call : group) {
    if (call.member.get() != member || call.stream != stream)
      return nccl_rejected("the double takes one communicator and one stream in a group");
  }
  const std::set<int> peers = peers_of(group);
  for (const int peer : peers) member->clique->connections.emplace(member->rank, peer);
  const auto connect_and_launch = [=, uses = stream->uses] {
    for (const int peer : peers) {
      if (!member->clique->connections.contains({peer, member->rank})) return ncclInProgress;
    }
    if (stream->uses != uses || is_capturing(stream) != group[0].captured)
      return nccl_rejected("a stream was used while a call on it was in progress");
    return launch(group);
  };
  member->job = {group[0].captured ? Hang::CapturedLaunch : Hang::Launch, connect_and_launch};
  return ncclInProgress;
}

ncclResult_t add(ncclComm_t comm, NcclCall call) {
  Lock lock = lock_runtime();
  call.member = ready_member_for(call.function.c_str(), comm);
  if (!call.member) return ncclInvalidArgument;
  if (call.peer < 0 || call.peer >= std::ssize(call.member->clique->devices))
    return nccl_rejected(call.function + " names a rank that does not exist");
  call.captured = is_capturing(call.stream);
  lock.unlock();
  ncclGroupStart();
  open_group().calls.push_back(std::move(call));
  return ncclGroupEnd();
}

}  // namespace

OpenGroup& open_group() {
  thread_local OpenGroup group;
  return group;
}

}  // namespace pirogue::simulated

using namespace pirogue::simulated;

ncclResult_t ncclGroupStart() {
  ++open_group().depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (open_group().depth == 0) return nccl_rejected("ncclGroupEnd with no group");
  if (--open_group().depth > 0) return ncclSuccess;
  Lock lock = lock_runtime();
  OpenGroup group = std::exchange(open_group(), {});
  for (const int device : group.devices_to_finish) {
    if (finish_device(lock, device) != cudaSuccess) return ncclUnhandledCudaError;
  }
  return group.calls.empty() ? ncclSuccess : begin_launch(group.calls);
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
  return add(comm, {"ncclAllReduce", {}, from, to, count, type, reduction, 0, stream});
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream) {
  return add(comm, {"ncclReduceScatter", {}, from, to, count, type, reduction, 0, stream});
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return add(comm, {"ncclAllGather", {}, from, to, count, type, ncclSum, 0, stream});
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return add(comm, {"ncclBroadcast", {}, from, to, count, type, ncclSum, root, stream});
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add(comm, {"ncclSend", {}, from, nullptr, count, type, ncclSum, peer, stream});
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add(comm, {"ncclRecv", {}, nullptr, to, count, type, ncclSum, peer, stream});
}
