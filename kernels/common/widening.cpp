#include "kernels/common/widening.h"

namespace pirogue {
namespace {

DType widen_halves(DType dtype) { return is_half(dtype) ? DType::F32 : dtype; }
DType widen_integers(DType dtype) { return is_integer(dtype) ? DType::I64 : widen_halves(dtype); }
DType widen_numbers(DType dtype) {
  return is_float(dtype) ? DType::F64 : is_complex(dtype) ? DType::C128 : widen_integers(dtype);
}
DType widen_all(DType dtype) { return dtype == DType::Bool ? DType::I64 : widen_numbers(dtype); }

}  // namespace

std::vector<Signature> wider_signatures(const Signature& op) {
  std::vector<Signature> signatures;
  for (const auto widen : {widen_halves, widen_integers, widen_numbers, widen_all}) {
    Signature wide = op;
    for (std::optional<Type>& type : wide.operands) {
      if (type) type->dtype = widen(type->dtype);
    }
    for (Type& type : wide.results) type.dtype = widen(type.dtype);
    const Signature& last = signatures.empty() ? op : signatures.back();
    if (wide.operands != last.operands || wide.results != last.results) signatures.push_back(std::move(wide));
  }
  return signatures;
}

}  // namespace pirogue
