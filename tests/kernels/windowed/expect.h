#pragma once

// Short ways to run one op and to state what it must give.

#include <gtest/gtest.h>

#include <numeric>

#include "ir/host_tensor.h"
#include "ir/support/error.h"
#include "kernels/kernel.h"

namespace pirogue::windowed_test {

using Operands = std::vector<std::optional<Tensor>>;

inline Tensor floats(const Shape& shape, const Floats& values) {
  return converted(Tensor::of(shape, values), DType::F32);
}
inline Tensor list(const Ints& values) { return Tensor::of({static_cast<int64_t>(values.size())}, values); }

// 0, 1, 2 and so on.
inline Tensor counting(const Shape& shape, DType dtype = DType::F32) {
  Floats values(element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  return converted(Tensor::of(shape, values), dtype);
}

inline Tensor run(std::string_view op, Operands operands, const Attrs& attrs = {}) {
  while (!operands.back()) operands.pop_back();
  return evaluate(op, operands, attrs)[0];
}

inline testing::AssertionResult holds(const Tensor& tensor, const Shape& shape, const Floats& values) {
  const Floats actual = to_doubles(tensor);
  const auto near = [](double a, double b) { return std::abs(a - b) <= 1e-5 * std::max(1.0, std::abs(b)); };
  if (tensor.shape() == shape && std::equal(actual.begin(), actual.end(), values.begin(), values.end(), near))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it is " << to_string(Attribute(tensor));
}

inline testing::AssertionResult refuses(std::string_view op, const Operands& operands, const Attrs& attrs,
                                        std::string_view cause) {
  try {
    evaluate(op, operands, attrs);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(cause) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the error is: " << error.what();
  }
  return testing::AssertionFailure() << "it ran";
}

}  // namespace pirogue::windowed_test
