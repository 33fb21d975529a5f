#pragma once

#include <optional>
#include <span>
#include <string>

#include "ir/type.h"

namespace pirogue {

// How one tensor differs from the one expected.
struct Difference {
  double max_abs_error = 0;
  double allowed = 0;
  // Where it is first beyond what is allowed, as a flat index; -1 if the types differ.
  std::optional<int64_t> first;
  std::string description;
};

// `tolerance` is relative to the largest finite expected value, and with none follows the element type.
// Integers must be equal, and so must infinities; NaN equals NaN.
Difference compare(const Tensor& actual, const Tensor& expected,
                   std::optional<double> tolerance = std::nullopt);

// As `compare`, but no large element excuses another: each may be off by `tolerance` times its own size, or
// that of the tensor's smaller elements, and by its `slack`. That has an entry for each of `numbers_of`, or
// none.
Difference compare_each(const Tensor& actual, const Tensor& expected, double tolerance,
                        std::span<const double> slack = {});

// A complex element is two numbers.
std::vector<double> numbers_of(const Tensor& tensor);
// The size that `share` of the numbers stay below, of those that are finite and not zero; 0 if none is.
double size_quantile(std::span<const double> numbers, double share);

double default_tolerance(DType dtype);
// The largest error that `compare` allows.
double allowed_error(const Tensor& expected, std::optional<double> tolerance);
// The index along each dim of the element at `flat`.
Shape unravel(int64_t flat, const Shape& shape);

}  // namespace pirogue
