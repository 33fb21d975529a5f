#include "ir/ops/numbers.h"

#include <cmath>

#include "ir/host_tensor.h"

namespace pirogue {
namespace {

bool fits_integer_type(int64_t number, DType dtype) {
  if (dtype == DType::U8) return number >= 0 && number <= std::numeric_limits<uint8_t>::max();
  const int64_t largest = std::numeric_limits<int64_t>::max() >> (64 - 8 * byte_size(dtype));
  return number >= -largest - 1 && number <= largest;
}

bool fits_integer_type(double number, DType dtype) {
  return number >= -0x1p63 && number < 0x1p63 && fits_integer_type(static_cast<int64_t>(number), dtype);
}

template <class Number>
void require_each_to_fit(const Attribute& numbers, DType dtype) {
  const auto check = [&](Number number) {
    if (!fits_integer_type(number, dtype)) fail("{} is out of range for {}", number, to_string(dtype));
  };
  if (const auto* one = numbers.get_if<Number>()) check(*one);
  if (const auto* list = numbers.get_if<std::vector<Number>>())
    std::for_each(list->begin(), list->end(), check);
}

}  // namespace

void require_fit(const Attribute& numbers, DType dtype) {
  if (!is_integer(dtype)) return;
  require_each_to_fit<int64_t>(numbers, dtype);
  require_each_to_fit<double>(numbers, dtype);
}

void require_fit(const Signature& op, std::string_view name, DType dtype) {
  if (!op.is_runtime(name)) require_fit(op.attrs.at(name), dtype);
}

void require_filled(const Attribute& numbers, const Shape& shape, DType dtype) {
  const auto* ints = numbers.get_if<Ints>();
  const int64_t count = ints != nullptr ? std::ssize(*ints) : std::ssize(*numbers.get_if<Floats>());
  const bool negative = std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; });
  if (negative || element_count(shape) != count)
    fail("{} values do not fill the shape {}", count, list_string(shape));
  require_fit(numbers, dtype);
}

Tensor listed_tensor(const Attribute& numbers, const Shape& shape, DType dtype) {
  require_filled(numbers, shape, dtype);  // first, since `shape` may be vast
  const auto* ints = numbers.get_if<Ints>();
  return converted(ints != nullptr ? Tensor::of(shape, *ints) : Tensor::of(shape, *numbers.get_if<Floats>()),
                   dtype);
}

}  // namespace pirogue
