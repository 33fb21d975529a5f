#pragma once

#include <vector>

#include "pirogue/tensor.h"

namespace pirogue {

inline std::vector<float> floats(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

inline Tensor vector_of(const std::vector<float>& values) {
  return Tensor::of({static_cast<int64_t>(values.size())}, values);
}

}  // namespace pirogue
