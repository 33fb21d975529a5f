#include "frontend/data/convert.h"

#include <cmath>

#include "ir/host_tensor.h"
#include "ir/support/error.h"

namespace pirogue {
namespace {

// "4" in a vector, and "[1, 0]" in a matrix.
std::string place_in(const Shape& shape, int64_t offset) {
  if (shape.size() < 2) return std::to_string(offset);
  Shape index(shape.size());
  for (size_t dim = shape.size(); dim-- > 0; offset /= shape[dim]) index[dim] = offset % shape[dim];
  return list_string(index);
}

// An element's numbers, side by side: for a complex type, the real and then the imaginary part.
std::vector<double> parts_of(const Tensor& tensor, bool as_complex) {
  if (!as_complex) return to_doubles(tensor);
  std::vector<double> parts(2 * tensor.size());
  convert_elements(tensor.data(), tensor.dtype(), parts.data(), DType::C128, tensor.size());
  return parts;
}

template <class Number, class Same>
void require_each(const std::vector<Number>& before, const std::vector<Number>& after, const Tensor& result,
                  Same same) {
  const auto lost = std::mismatch(before.begin(), before.end(), after.begin(), same).first;
  if (lost == before.end()) return;
  const int64_t element = (lost - before.begin()) / (is_complex(result.dtype()) ? 2 : 1);
  fail("its element {} {} {}, which {} cannot hold", place_in(result.shape(), element),
       is_complex(result.dtype()) ? "has the part" : "is", *lost, to_string(result.dtype()));
}

}  // namespace

Tensor converted_faithfully(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  if (is_complex(tensor.dtype()) && !is_complex(dtype))
    fail("{} cannot hold complex numbers", to_string(dtype));
  Tensor result = converted(tensor, dtype);
  if (is_float(dtype) || is_complex(dtype)) {
    if (byte_size(dtype) > byte_size(tensor.dtype()) && is_float(dtype)) return result;
    require_each(parts_of(tensor, is_complex(dtype)), parts_of(result, is_complex(dtype)), result,
                 [](double before, double after) { return std::isfinite(before) == std::isfinite(after); });
  } else if (is_float(tensor.dtype())) {
    require_each(to_doubles(tensor), to_doubles(result), result, std::equal_to());
  } else {
    require_each(to_ints(tensor), to_ints(result), result, std::equal_to());
  }
  return result;
}

Tensor from_unsigned(const Tensor& bits, std::optional<DType> wanted) {
  const size_t width = 8 * byte_size(bits.dtype());
  if (width == 16 && wanted == DType::BF16)
    return Tensor::wrap(DType::BF16, bits.shape(), bits.data(), std::make_shared<Tensor>(bits));
  std::vector<int64_t> numbers = to_ints(bits);
  for (int64_t& number : numbers) {
    if (number < 0 && width == 64) fail("the element {} does not fit in i64", static_cast<uint64_t>(number));
    if (number < 0) number += int64_t{1} << width;
  }
  return converted(Tensor::of(bits.shape(), numbers), width == 16 ? DType::I32 : DType::I64);
}

}  // namespace pirogue
