#pragma once

// cuDNN's graph API describes everything as a bag of attributes, which is filled in and then finalized.

#include <cudnn.h>

#include <memory>
#include <vector>

#include "ir/support/error.h"

namespace pirogue::cuda {

inline void check_cudnn(cudnnStatus_t status, const char* call) {
  if (status != CUDNN_STATUS_SUCCESS) fail_run("{} failed: {}", call, cudnnGetErrorString(status));
}

// Copies share the descriptor, which keeps alive those that it names.
class CudnnDescriptor {
 public:
  explicit CudnnDescriptor(cudnnBackendDescriptorType_t type) : held_(std::make_shared<Held>()) {
    check_cudnn(cudnnBackendCreateDescriptor(type, &held_->descriptor), "cudnnBackendCreateDescriptor");
  }

  cudnnBackendDescriptor_t get() const { return held_->descriptor; }

  template <class T>
  CudnnDescriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value) {
    return set(name, type, &value, 1);
  }
  template <class T>
  CudnnDescriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       const std::vector<T>& values) {
    return set(name, type, values.data(), std::ssize(values));
  }
  CudnnDescriptor& link(cudnnBackendAttributeName_t name, const std::vector<CudnnDescriptor>& others) {
    held_->named.insert(held_->named.end(), others.begin(), others.end());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, pointers_of(others));
  }

  // Returns whether the library takes what has been described. It has many statuses for what it does not.
  bool finalize() const { return is_taken_ && cudnnBackendFinalize(get()) == CUDNN_STATUS_SUCCESS; }
  // For a part of something, which is refused in its turn if the part is.
  CudnnDescriptor& finalized() {
    finalize();
    return *this;
  }

  // These two read a finalized one.
  template <class T>
  std::vector<T> values(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                        int64_t most) const {
    std::vector<T> values(most);
    int64_t count = 0;
    check_cudnn(cudnnBackendGetAttribute(get(), name, type, most, &count, values.data()),
                "cudnnBackendGetAttribute");
    values.resize(std::min(count, most));
    return values;
  }
  std::vector<CudnnDescriptor> parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                     int64_t most) const {
    std::vector<CudnnDescriptor> parts;
    while (std::ssize(parts) < most) parts.emplace_back(type).held_->named.push_back(*this);
    std::vector<cudnnBackendDescriptor_t> pointers = pointers_of(parts);
    int64_t count = 0;
    if (cudnnBackendGetAttribute(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &count, pointers.data()) !=
        CUDNN_STATUS_SUCCESS)
      count = 0;
    parts.erase(parts.begin() + std::min(count, most), parts.end());
    return parts;
  }

 private:
  struct Held {
    ~Held() {
      if (descriptor != nullptr) cudnnBackendDestroyDescriptor(descriptor);
    }

    cudnnBackendDescriptor_t descriptor = nullptr;
    std::vector<CudnnDescriptor> named;
  };

  static std::vector<cudnnBackendDescriptor_t> pointers_of(const std::vector<CudnnDescriptor>& all) {
    std::vector<cudnnBackendDescriptor_t> pointers;
    for (const CudnnDescriptor& one : all) pointers.push_back(one.get());
    return pointers;
  }

  CudnnDescriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const void* values,
                       int64_t count) {
    is_taken_ &= cudnnBackendSetAttribute(get(), name, type, count, values) == CUDNN_STATUS_SUCCESS;
    return *this;
  }

  std::shared_ptr<Held> held_;
  bool is_taken_ = true;
};

}  // namespace pirogue::cuda
