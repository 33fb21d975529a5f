#include "frontend/data/convert.h"

#include <cmath>

#include "ir/error.h"
#include "ir/host_tensor.h"

namespace pirogue {
namespace {

template <class Number, class Same>
void require_each(const std::vector<Number>& before, const std::vector<Number>& after, DType dtype,
                  Same same) {
  const auto lost = std::mismatch(before.begin(), before.end(), after.begin(), same).first;
  if (lost != before.end()) {
    fail("its element {} is {}, which {} cannot hold", lost - before.begin(), *lost, to_string(dtype));
  }
}

}  // namespace

Tensor converted_faithfully(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  if (is_complex(tensor.dtype()) && !is_complex(dtype))
    fail("{} cannot hold complex numbers", to_string(dtype));
  Tensor result = converted(tensor, dtype);
  if (is_float(dtype) || is_complex(dtype)) {
    if (byte_size(dtype) > byte_size(tensor.dtype()) && is_float(dtype)) return result;
    require_each(to_doubles(tensor), to_doubles(result), dtype,
                 [](double before, double after) { return std::isfinite(before) == std::isfinite(after); });
  } else if (is_float(tensor.dtype()) || is_complex(tensor.dtype())) {
    require_each(to_doubles(tensor), to_doubles(result), dtype, std::equal_to());
  } else {
    require_each(to_ints(tensor), to_ints(result), dtype, std::equal_to());
  }
  return result;
}

}  // namespace pirogue
