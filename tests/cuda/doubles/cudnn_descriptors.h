#pragma once

// What cuDNN's opaque pointers point to in its double, which has the graph API.

#include <cudnn.h>

#include <cstring>
#include <map>
#include <string>

#include "tests/cuda/doubles/math_libraries.h"
#include "tests/cuda/doubles/simulator.h"

struct cudnnContext {
  int device = pirogue::simulated::current_device();
  cudaStream_t stream = nullptr;
};

namespace pirogue::simulated {

// In the order in which the double advises them. To run one of the first three is a misuse.
enum class Engine : uint8_t { Nondeterministic, Winograd, CompiledAtRunTime, TensorCores, Plain };

// It keeps bare pointers to those that it names, so that the sanitizer finds one that is destroyed too soon.
struct Descriptor {
  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  std::map<cudnnBackendAttributeName_t, std::vector<std::byte>> attributes;
  // Of an engine, and of its configuration.
  Engine engine = Engine::Plain;
  const Descriptor* graph = nullptr;

  bool has(cudnnBackendAttributeName_t name) const { return attributes.contains(name); }

  template <class T>
  std::vector<T> all(cudnnBackendAttributeName_t name) const {
    require(has(name), "a required attribute is not set");
    const std::vector<std::byte>& bytes = attributes.at(name);
    std::vector<T> values(bytes.size() / sizeof(T));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }
  template <class T>
  T one(cudnnBackendAttributeName_t name) const {
    return all<T>(name).at(0);
  }
  const Descriptor& part(cudnnBackendAttributeName_t name) const { return *one<const Descriptor*>(name); }
};

// These two check a graph, and throw Misuse.
bool is_supported(const Descriptor& graph);
int64_t workspace_bytes_of(const Descriptor& graph, Engine engine);

// Notes a Misuse that `body` throws, and gives the status for it.
template <class Body>
cudnnStatus_t cudnn_call(const char* call, const Body& body) {
  try {
    return body();
  } catch (const Misuse& misuse) {
    report_misuse(std::string(call) + ": " + misuse.what());
    return CUDNN_STATUS_BAD_PARAM;
  }
}

}  // namespace pirogue::simulated
