#include "interpreter/device_runs.h"

#include <algorithm>
#include <set>

#include "interpreter/gpu_memory.h"

namespace pirogue {
namespace {

// Whether each rank can take its part of the input from the global tensor's address.
bool is_read_in_place(const Executable& executable, size_t port) {
  const auto needs_host = [&](const LocalPort& local) { return local.port == port && !local.global_offset; };
  return executable.inputs[port].type.is_static() &&
         std::none_of(executable.ranks.begin(), executable.ranks.end(), [&](const Executable::Rank& rank) {
           return std::any_of(rank.inputs.begin(), rank.inputs.end(), needs_host);
         });
}

bool is_written_in_place(const Executable& executable, size_t port) {
  const Port& output = executable.outputs[port];
  const auto needs_host = [&](const LocalPort& local) {
    return local.port == port && local.drain.bytes() > 0;
  };
  return output.type.is_static() && output.type.lod.empty() && output.sharding.partial.empty() &&
         std::none_of(executable.ranks.begin(), executable.ranks.end(), [&](const Executable::Rank& rank) {
           return std::any_of(rank.outputs.begin(), rank.outputs.end(), needs_host);
         });
}

// Tells the executors which global tensors are on a GPU, for as long as it lives.
class PlacedPorts {
 public:
  PlacedPorts(const Executable& executable, const std::vector<Executor*>& executors,
              const std::vector<bool>& inputs_on_gpu, const std::vector<bool>& outputs_on_gpu)
      : executors_(executors) {
    using Place = PortPlaces::Place;
    for (size_t rank = 0; rank < executors.size(); ++rank) {
      PortPlaces places;
      for (const LocalPort& local : executable.ranks[rank].inputs)
        places.inputs.push_back(inputs_on_gpu[local.port] ? Place::Gpu : Place::Host);
      // Of the replicas of an output, only the first writes it.
      for (const LocalPort& local : executable.ranks[rank].outputs)
        places.outputs.push_back(!outputs_on_gpu[local.port] ? Place::Host
                                 : local.global_offset       ? Place::Gpu
                                                             : Place::Nowhere);
      executors[rank]->place_ports(places);
    }
  }
  PlacedPorts(const PlacedPorts&) = delete;
  PlacedPorts& operator=(const PlacedPorts&) = delete;
  ~PlacedPorts() {
    for (Executor* executor : executors_) executor->place_ports({});
  }

 private:
  const std::vector<Executor*>& executors_;
};

}  // namespace

Inputs with_device_addresses(const DeviceInputs& inputs) {
  Inputs addressed;
  for (const auto& [name, given] : inputs) {
    const auto* on_gpu = std::get_if<DeviceTensor>(&given);
    addressed.emplace(name, on_gpu != nullptr ? on_gpu->elements() : std::get<Tensor>(given));
  }
  return addressed;
}

// The outputs' GPU counts too, since the caller may still be reading an output that it has let go of.
void DeviceRuns::wait_for_caller(const DeviceInputs& inputs, void* stream) const {
  std::set<int> gpus = {gpu()};
  for (const auto& [name, given] : inputs) {
    const auto* on_gpu = std::get_if<DeviceTensor>(&given);
    if (on_gpu != nullptr && on_gpu->size() > 0) gpus.insert(on_gpu->gpu());
  }
  for (const int one : gpus) gpu_memory().wait(one, stream);
}

Tensor DeviceRuns::take_output(size_t port, const Type& type) {
  return output_memory_[port].take(type, [&](int64_t bytes) { return gpu_memory().allocate(gpu(), bytes); });
}

Tensor DeviceRuns::upload_output(size_t port, const Port& output, const Tensor& tensor) {
  if (tensor.is_list() || tensor.is_selected_rows() || !tensor.lod().empty()) {
    fail_at(output.location,
            "the output '{}' cannot be a device tensor: it is a list, selected rows or sequences",
            output.name);
  }
  Tensor elements = take_output(port, type_of(tensor));
  gpu_memory().copy(gpu(), elements.data(), tensor.data(), static_cast<int64_t>(tensor.byte_size()));
  return elements;
}

std::vector<DeviceTensor> DeviceRuns::run(const Executable& executable, const DeviceInputs& inputs,
                                          void* stream, const Run& run_ranks) {
  wait_for_caller(inputs, stream);
  Inputs fed = with_device_addresses(inputs);
  std::vector<bool> inputs_on_gpu(executable.inputs.size());
  for (size_t port = 0; port < executable.inputs.size(); ++port) {
    const std::string& name = executable.inputs[port].name;
    const auto* given = std::get_if<DeviceTensor>(&inputs.at(name));
    inputs_on_gpu[port] = given != nullptr && is_read_in_place(executable, port);
    if (given != nullptr && !inputs_on_gpu[port]) fed[name] = given->to_host(stream);
  }

  std::vector<Tensor> outputs(executable.outputs.size());
  std::vector<bool> outputs_on_gpu(outputs.size());
  output_memory_.resize(outputs.size());
  for (size_t port = 0; port < outputs.size(); ++port) {
    outputs_on_gpu[port] = !in_job_ && is_written_in_place(executable, port);
    if (outputs_on_gpu[port]) outputs[port] = take_output(port, executable.outputs[port].type);
  }

  const PlacedPorts placed(executable, executors_, inputs_on_gpu, outputs_on_gpu);
  run_ranks(fed, outputs);
  std::vector<DeviceTensor> results;
  for (size_t port = 0; port < outputs.size(); ++port) {
    if (!outputs_on_gpu[port]) outputs[port] = upload_output(port, executable.outputs[port], outputs[port]);
    results.push_back(DeviceTensor::of_elements(std::move(outputs[port]), gpu()));
  }
  return results;
}

}  // namespace pirogue
