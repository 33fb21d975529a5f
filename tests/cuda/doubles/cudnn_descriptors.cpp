#include "tests/cuda/doubles/cudnn_descriptors.h"

#include <algorithm>

using namespace pirogue::simulated;

namespace {

Descriptor& descriptor_at(cudnnBackendDescriptor_t pointer) { return *static_cast<Descriptor*>(pointer); }

size_t bytes_of(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
      return 1;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
      return 8;
    default:
      return 4;
  }
}

// The caller has made the descriptors that are filled in.
int64_t give_engines(const Descriptor& graph, Engine first, int64_t count, void* parts) {
  for (int64_t i = 0; i < count; ++i) {
    Descriptor& part = descriptor_at(static_cast<cudnnBackendDescriptor_t*>(parts)[i]);
    part.is_final = true;
    part.graph = &graph;
    part.engine = static_cast<Engine>(static_cast<int>(first) + i);
  }
  return count;
}

int64_t give_attribute(const Descriptor& own, cudnnBackendAttributeName_t name, int64_t most, void* values) {
  const auto give = [&](auto value) {
    std::memcpy(values, &value, sizeof(value));
    return 1;
  };
  switch (name) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS: {
      const Descriptor& graph = own.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
      const int64_t engines = is_supported(graph) ? static_cast<int>(Engine::Plain) + 1 : 0;
      return give_engines(graph, Engine{}, std::min(most, engines), values);
    }
    case CUDNN_ATTR_ENGINECFG_ENGINE:
      return give_engines(*own.graph, own.engine, 1, values);
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
      if (own.engine == Engine::Nondeterministic) return give(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
      if (own.engine == Engine::Winograd) return give(CUDNN_NUMERICAL_NOTE_WINOGRAD);
      return own.engine == Engine::TensorCores ? give(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) : 0;
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
      return give(own.engine == Engine::CompiledAtRunTime
                      ? CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION
                      : CUDNN_BEHAVIOR_NOTE_SUPPORTS_CUDA_GRAPH_NATIVE_API);
    default:
      require(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, "the double lacks this attribute");
      const Descriptor& config = own.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
      return give(workspace_bytes_of(*config.graph, config.engine));
  }
}

}  // namespace

cudnnStatus_t cudnnCreate(cudnnHandle_t* made) {
  *made = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t made) {
  cudaDeviceSynchronize();
  delete made;
  return CUDNN_STATUS_SUCCESS;
}

const char* cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_BAD_PARAM ? "CUDNN_STATUS_BAD_PARAM" : "CUDNN_STATUS_EXECUTION_FAILED";
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* made) {
  *made = new Descriptor{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t made) {
  delete &descriptor_at(made);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  return cudnn_call(__func__, [&] {
    require(!descriptor_at(descriptor).is_final, "the descriptor is finalized already");
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; ++i) {
      require(descriptor_at(static_cast<const cudnnBackendDescriptor_t*>(values)[i]).is_final,
              "a descriptor that is named is not finalized");
    }
    const auto* bytes = static_cast<const std::byte*>(values);
    descriptor_at(descriptor).attributes[name].assign(bytes, bytes + count * bytes_of(type));
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  return cudnn_call(__func__, [&] {
    Descriptor& own = descriptor_at(descriptor);
    if (own.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) is_supported(own);
    own.is_final = true;
    return CUDNN_STATUS_SUCCESS;
  });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t most, int64_t* count,
                                       void* values) {
  return cudnn_call(__func__, [&] {
    require(descriptor_at(descriptor).is_final, "the descriptor is not finalized");
    *count = give_attribute(descriptor_at(descriptor), name, most, values);
    return CUDNN_STATUS_SUCCESS;
  });
}
