#include "tools/written_tensor.h"

#include <nlohmann/json.hpp>

#include "frontend/data/convert.h"
#include "ir/attribute.h"
#include "ir/support/error.h"
#include "ir/type.h"

namespace pirogue::tools {
namespace {

void collect_numbers(const nlohmann::json& item, std::span<const int64_t> shape,
                     std::vector<const nlohmann::json*>& numbers) {
  if (shape.empty() ? item.is_array() : !item.is_array() || std::ssize(item) != shape[0])
    fail("its rows differ in length or depth");
  if (shape.empty() && !item.is_number() && !item.is_boolean())
    fail("it may hold only numbers, true and false");
  if (shape.empty()) return numbers.push_back(&item);
  for (const nlohmann::json& inner : item) collect_numbers(inner, shape.subspan(1), numbers);
}

}  // namespace

bool looks_written_out(const std::string& text) {
  return text.starts_with('[') || nlohmann::json::accept(text);
}

Tensor written_tensor(const std::string& text, DType dtype) {
  const nlohmann::json parsed = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (parsed.is_discarded())
    fail("there is no such file, and it is no list of numbers such as [[1, 2.5], [3, 4]]");
  Shape shape;
  for (const nlohmann::json* item = &parsed; item != nullptr && item->is_array();
       item = item->empty() ? nullptr : &item->front()) {
    if (std::ssize(shape) == kMaxRank) fail("it has more than {} dims", kMaxRank);
    shape.push_back(std::ssize(*item));
  }
  std::vector<const nlohmann::json*> numbers;
  collect_numbers(parsed, shape, numbers);
  // A double does not hold every integer.
  Ints integers;
  Floats floats;
  for (const nlohmann::json* number : numbers) {
    floats.push_back(number->is_boolean() ? static_cast<double>(number->get<bool>()) : number->get<double>());
    if (number->is_number_integer() && (number->get<int64_t>() < 0) == (floats.back() < 0))
      integers.push_back(number->get<int64_t>());
  }
  return converted_faithfully(
      integers.size() == floats.size() ? Tensor::of(shape, integers) : Tensor::of(shape, floats), dtype);
}

}  // namespace pirogue::tools
