#include "interpreter/inspect/compare.h"

#include <algorithm>
#include <cmath>

#include "ir/host_tensor.h"
#include "ir/support/error.h"

namespace pirogue {
namespace {

bool same_structure(const Tensor& a, const Tensor& b) {
  return type_of(a) == type_of(b) && a.shape() == b.shape() && a.items().size() == b.items().size() &&
         std::equal(a.rows().begin(), a.rows().end(), b.rows().begin(), b.rows().end());
}

Difference structural_difference(const Tensor& actual, const Tensor& expected) {
  const std::string mine = to_string(type_of(actual));
  const std::string theirs = to_string(type_of(expected));
  return {INFINITY, 0, -1,
          mine == theirs ? "its rows, items or offsets differ"
                         : fmt::format("it is {} and should be {}", mine, theirs)};
}

// Below this a type has few digits, and kernels may flush to zero.
double least_size(DType dtype) {
  if (dtype == DType::F16) return 0x1p-14;
  return dtype == DType::F64 || dtype == DType::C128 ? 0x1p-990 : 0x1p-104;
}

template <class T, class Allowed>
void compare_numbers(const std::vector<T>& actual, const std::vector<T>& expected, const Tensor& like,
                     const Allowed& allowed_at, Difference& difference) {
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    double error = std::fabs(static_cast<double>(actual[i]) - static_cast<double>(expected[i]));
    if (std::isnan(error)) error = INFINITY;
    if (std::is_integral_v<T>) error = std::max(error, 1.0);
    difference.max_abs_error = std::max(difference.max_abs_error, error);
    if (difference.first || error <= allowed_at(i)) continue;
    difference.allowed = allowed_at(i);
    difference.first = static_cast<int64_t>(is_complex(like.dtype()) ? i / 2 : i);
    difference.description = fmt::format("at index {} it is {} and should be {} (allowed error {:.3g})",
                                         list_string(unravel(*difference.first, like.shape())), actual[i],
                                         expected[i], difference.allowed);
  }
}

}  // namespace

std::vector<double> numbers_of(const Tensor& tensor) {
  if (!is_complex(tensor.dtype())) return to_doubles(tensor);
  return to_doubles(Tensor::wrap(tensor.dtype() == DType::C64 ? DType::F32 : DType::F64, {tensor.size(), 2},
                                 tensor.data()));
}

double size_quantile(std::span<const double> numbers, double share) {
  std::vector<double> sizes;
  for (const double number : numbers) {
    if (number != 0 && std::isfinite(number)) sizes.push_back(std::fabs(number));
  }
  if (sizes.empty()) return 0;
  const auto wanted = sizes.begin() + static_cast<int64_t>(share * static_cast<double>(sizes.size() - 1));
  std::nth_element(sizes.begin(), wanted, sizes.end());
  return *wanted;
}

double default_tolerance(DType dtype) {
  if (!is_float(dtype) && !is_complex(dtype)) return 0;
  if (dtype == DType::F64 || dtype == DType::C128) return 1e-10;
  if (dtype == DType::F16) return 1e-2;
  return dtype == DType::BF16 ? 5e-2 : 1e-4;
}

double allowed_error(const Tensor& expected, std::optional<double> tolerance) {
  if (!is_float(expected.dtype()) && !is_complex(expected.dtype())) return 0;
  double largest = 0;
  for (const double number : numbers_of(expected)) {
    if (std::isfinite(number)) largest = std::max(largest, std::fabs(number));
  }
  return largest * tolerance.value_or(default_tolerance(expected.dtype()));
}

Difference compare(const Tensor& actual, const Tensor& expected, std::optional<double> tolerance) {
  if (!same_structure(actual, expected)) return structural_difference(actual, expected);
  Difference difference{.allowed = allowed_error(expected, tolerance)};
  for (size_t i = 0; i < expected.items().size() && !difference.first; ++i) {
    const double so_far = difference.max_abs_error;
    difference = compare(actual.items()[i], expected.items()[i], tolerance);
    difference.max_abs_error = std::max(difference.max_abs_error, so_far);
  }
  const auto allowed_at = [allowed = difference.allowed](size_t) { return allowed; };
  if (is_float(expected.dtype()) || is_complex(expected.dtype())) {
    compare_numbers(numbers_of(actual), numbers_of(expected), expected, allowed_at, difference);
  } else {
    compare_numbers(to_ints(actual), to_ints(expected), expected, allowed_at, difference);
  }
  return difference;
}

Difference compare_each(const Tensor& actual, const Tensor& expected, double tolerance,
                        std::span<const double> slack) {
  if (!same_structure(actual, expected)) return structural_difference(actual, expected);
  Difference difference;
  for (size_t i = 0; i < expected.items().size() && !difference.first; ++i) {
    const double so_far = difference.max_abs_error;
    difference = compare_each(actual.items()[i], expected.items()[i], tolerance);
    difference.max_abs_error = std::max(difference.max_abs_error, so_far);
  }
  const auto slack_at = [&](size_t i) { return slack.empty() ? 0 : slack[i]; };
  if (!is_float(expected.dtype()) && !is_complex(expected.dtype())) {
    compare_numbers(to_ints(actual), to_ints(expected), expected, slack_at, difference);
    return difference;
  }
  // An element that is near zero by chance is as uncertain as its neighbours. For normal values this is a
  // quarter of their deviation, and it stays small while one element in a hundred does.
  const std::vector<double> numbers = numbers_of(expected);
  const double floor = std::max(least_size(expected.dtype()),
                                std::min(size_quantile(numbers, 0.5), 20 * size_quantile(numbers, 0.01)));
  const auto allowed_at = [&](size_t i) {
    if (!std::isfinite(numbers[i])) return slack_at(i);
    // Zeros have no say in the floor, so all the others may be huge, as in a mask.
    return slack_at(i) +
           tolerance * (numbers[i] == 0 ? std::min(floor, 1.0) : std::max(floor, std::fabs(numbers[i])));
  };
  compare_numbers(numbers_of(actual), numbers, expected, allowed_at, difference);
  return difference;
}

Shape unravel(int64_t flat, const Shape& shape) {
  Shape index(shape.size());
  for (size_t dim = shape.size(); dim-- > 0;) {
    index[dim] = flat % shape[dim];
    flat /= shape[dim];
  }
  return index;
}

}  // namespace pirogue
