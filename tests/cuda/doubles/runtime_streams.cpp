// The runtime's double: streams, events, capture and graphs.

#include <utility>

#include "tests/cuda/doubles/runtime_state.h"

namespace pirogue::simulated {
namespace {

cudaError_t no_such_stream() { return rejected(cudaErrorInvalidResourceHandle, "the stream does not exist"); }

cudaError_t spoil(Capture& capture, cudaError_t status, const std::string& message) {
  capture.invalidated = true;
  return rejected(status, message);
}

// What new work on `stream` comes after.
std::vector<TaskRef> predecessors(const CUstream_st& stream) {
  std::vector<TaskRef> tasks = {stream.position.task};
  const CUstream_st& default_stream = runtime().default_streams[stream.device];
  if (stream.blocking) tasks.push_back(default_stream.position.task);
  if (&stream != &default_stream) return tasks;
  for (cudaStream_t other : runtime().streams) {
    if (other->blocking && other->device == stream.device) tasks.push_back(other->position.task);
  }
  return tasks;
}

cudaError_t issue(cudaStream_t handle, Work work) {
  const Lock lock = lock_runtime();
  CUstream_st* stream = find_stream(handle);
  if (stream == nullptr) return no_such_stream();
  if (stream->device != current_device())
    return rejected(cudaErrorInvalidResourceHandle, work.what + ": the stream is another device's");
  if (handle == nullptr) {
    if (const cudaError_t status = forbid_in_capture(work.what + " on the default stream")) return status;
  }
  ++stream->uses;
  auto shared = std::make_shared<const Work>(std::move(work));
  Position& position = stream->position;
  if (!position.capture) {
    ++runtime().counts.launches;
    position.task = add_task(stream->device, std::move(shared), predecessors(*stream));
    return cudaSuccess;
  }
  if (position.capture->invalidated) return failed(cudaErrorStreamCaptureInvalidated);
  std::vector<Graph::Node>& nodes = position.capture->graph.nodes;
  nodes.push_back({std::move(shared), position.nodes});
  position.nodes = {nodes.size() - 1};
  return cudaSuccess;
}

cudaError_t wait_for(const Position& position, std::string_view call, bool block) {
  Lock lock = lock_runtime();
  if (position.capture)
    return spoil(*position.capture, cudaErrorStreamCaptureUnsupported, std::string(call) + " in a capture");
  if (const cudaError_t status = forbid_in_capture(call)) return status;
  return finish(lock, position.task, block);
}

cudaError_t wait_for(cudaStream_t handle, std::string_view call, bool block) {
  Lock lock = lock_runtime();
  const CUstream_st* stream = find_stream(handle);
  if (stream == nullptr) return no_such_stream();
  Position position = stream->position;
  if (handle == nullptr) position.task = add_task(stream->device, nullptr, predecessors(*stream));
  lock.unlock();
  return wait_for(position, call, block);
}

bool leads_to(const Graph& graph, std::set<size_t> ends) {
  for (size_t node = graph.nodes.size(); node-- > 0;) {
    if (!ends.contains(node)) return false;
    ends.insert(graph.nodes[node].after.begin(), graph.nodes[node].after.end());
  }
  return true;
}

}  // namespace

CUstream_st* find_stream(cudaStream_t handle) {
  if (handle != nullptr) return runtime().streams.contains(handle) ? handle : nullptr;
  CUstream_st& stream = runtime().default_streams[current_device()];
  stream.device = current_device();
  return &stream;
}

cudaError_t forbid_in_capture(std::string_view call) {
  for (cudaStream_t stream : runtime().streams) {
    Capture* capture = stream->position.capture.get();
    if (capture == nullptr || capture->mode == cudaStreamCaptureModeRelaxed) continue;
    if (capture->mode == cudaStreamCaptureModeGlobal || capture->thread == std::this_thread::get_id())
      return spoil(*capture, cudaErrorStreamCaptureUnsupported, std::string(call) + " during a capture");
  }
  return cudaSuccess;
}

cudaError_t enqueue(cudaStream_t stream, std::string_view what, std::function<void()> work) {
  auto start = [work = std::move(work)] {
    work();
    return Attempt();
  };
  return issue(stream, {std::string(what), std::move(start)});
}

cudaError_t enqueue_waiting(cudaStream_t stream, std::string_view what, std::function<Attempt()> start) {
  return issue(stream, {std::string(what), std::move(start), true});
}

bool is_capturing(cudaStream_t stream) {
  const Lock lock = lock_runtime();
  return runtime().streams.contains(stream) && stream->position.capture;
}

}  // namespace pirogue::simulated

using namespace pirogue::simulated;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const Lock lock = lock_runtime();
  *stream = new CUstream_st{current_device(), (flags & cudaStreamNonBlocking) == 0};
  runtime().streams.insert(*stream);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const Lock lock = lock_runtime();
  if (is_capturing(stream)) return rejected(cudaErrorIllegalState, "a capturing stream is destroyed");
  if (runtime().streams.erase(stream) == 0) return no_such_stream();
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return wait_for(stream, "cudaStreamSynchronize", true);
}
cudaError_t cudaStreamQuery(cudaStream_t stream) { return wait_for(stream, "cudaStreamQuery", false); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{current_device()};
  if ((flags & cudaEventDisableTiming) == 0) (*event)->reached = std::make_shared<CUevent_st::Time>();
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const Lock lock = lock_runtime();
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  const Lock lock = lock_runtime();
  CUstream_st* stream = find_stream(handle);
  if (stream == nullptr) return no_such_stream();
  ++stream->uses;
  if (stream->device != event->device)
    return rejected(cudaErrorInvalidResourceHandle, "an event is recorded on another device's stream");
  event->position = stream->position;
  if (!stream->position.capture)
    event->position.task = add_task(stream->device, nullptr, predecessors(*stream));
  return cudaSuccess;
}

// Only an external record becomes a node of a graph, and so has a time.
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  const Lock lock = lock_runtime();
  const bool is_external = flags == cudaEventRecordExternal;
  if (is_external && !is_capturing(stream))
    return rejected(cudaErrorIllegalState, "an external record outside a capture");
  if (event->reached) event->reached->reset();
  if (event->reached && is_external == is_capturing(stream)) {
    const auto note_time = [reached = event->reached] { *reached = std::chrono::steady_clock::now(); };
    if (const cudaError_t status = enqueue(stream, "an event", note_time)) return status;
  }
  return is_external ? cudaSuccess : cudaEventRecord(event, stream);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t first, cudaEvent_t second) {
  const Lock lock = lock_runtime();
  if (!first->reached || !second->reached)
    return rejected(cudaErrorInvalidResourceHandle, "an event without timing is timed");
  if (!*first->reached || !*second->reached)
    return rejected(cudaErrorNotReady, "an event is timed before it is reached");
  *milliseconds = std::chrono::duration<float, std::milli>(**second->reached - **first->reached).count();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned /*flags*/) {
  const Lock lock = lock_runtime();
  CUstream_st* stream = find_stream(handle);
  if (stream == nullptr) return no_such_stream();
  Position& position = stream->position;
  const Position& recorded = event->position;
  if (!recorded.capture) {
    if (position.capture && recorded.task)
      return spoil(*position.capture, cudaErrorStreamCaptureIsolation, "a capture waits for work outside it");
    if (recorded.task) position.task = add_task(stream->device, nullptr, {position.task, recorded.task});
    return cudaSuccess;
  }
  if (recorded.capture->ended)
    return rejected(cudaErrorInvalidValue, "a wait for an event of a capture that has ended");
  if (position.capture && position.capture != recorded.capture)
    return spoil(*position.capture, cudaErrorStreamCaptureMerge, "one capture waits for another");
  position.capture = recorded.capture;
  position.nodes.insert(recorded.nodes.begin(), recorded.nodes.end());
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const Lock lock = lock_runtime();
  if (!runtime().streams.contains(stream)) return no_such_stream();
  if (is_capturing(stream)) return rejected(cudaErrorIllegalState, "the stream is capturing already");
  stream->position.capture =
      std::make_shared<Capture>(Capture{{stream->device}, stream, std::this_thread::get_id(), mode});
  ++runtime().counts.captures;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const Lock lock = lock_runtime();
  *graph = nullptr;
  if (!is_capturing(stream)) return rejected(cudaErrorIllegalState, "the stream is not capturing");
  const std::shared_ptr<Capture> capture = stream->position.capture;
  if (capture->origin != stream)
    return rejected(cudaErrorStreamCaptureUnmatched, "a capture ends on a stream that did not begin it");
  if (capture->mode != cudaStreamCaptureModeRelaxed && capture->thread != std::this_thread::get_id())
    return rejected(cudaErrorStreamCaptureWrongThread, "a capture ends on a thread that did not begin it");
  Graph captured = std::exchange(capture->graph, {});
  const bool joined = leads_to(captured, stream->position.nodes);
  capture->ended = true;
  for (cudaStream_t member : runtime().streams) {
    if (member->position.capture == capture) member->position = {member->position.task};
  }
  if (capture->invalidated) return failed(cudaErrorStreamCaptureInvalidated);
  if (!joined) return rejected(cudaErrorStreamCaptureUnjoined, "a capture ends with a stream unjoined");
  *graph = new CUgraph_st{std::move(captured)};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* instance, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  const Lock lock = lock_runtime();
  *instance = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(instance, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t handle) {
  const Lock lock = lock_runtime();
  CUstream_st* stream = find_stream(handle);
  if (stream == nullptr) return no_such_stream();
  if (stream->position.capture)
    return spoil(*stream->position.capture, cudaErrorStreamCaptureUnsupported, "a graph launch in a capture");
  if (stream->device != instance->device || stream->device != current_device())
    return rejected(cudaErrorInvalidValue, "a graph is launched on another device");
  const TaskRef before = add_task(stream->device, nullptr, predecessors(*stream));
  std::vector<TaskRef> tasks;
  for (const Graph::Node& node : instance->nodes) {
    std::vector<TaskRef> after = {before};
    for (const size_t earlier : node.after) after.push_back(tasks[earlier]);
    tasks.push_back(add_task(stream->device, node.work, std::move(after)));
  }
  tasks.push_back(before);
  stream->position.task = add_task(stream->device, nullptr, std::move(tasks));
  ++runtime().counts.graph_launches;
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  const Lock lock = lock_runtime();
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
  const Lock lock = lock_runtime();
  delete instance;
  return cudaSuccess;
}
