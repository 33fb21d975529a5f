// The ops on selected rows other than `add_n`.

#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

std::vector<Tensor> list_rows(const Signature& op, const std::vector<Tensor>& operands) {
  const Tensor& values = operands[1];
  const int64_t height = op.attrs.integer("rows"), width = values.shape().back();
  const Ints ids = to_ints(operands[0]);
  Ints rows, places;
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    if (ids[i] < -1 || ids[i] >= height) fail("there is no row {} among {}", ids[i], height);
    if (ids[i] == -1) continue;
    rows.push_back(ids[i]);
    places.push_back(i);
  }
  const Tensor all = Tensor::wrap(values.dtype(), {std::ssize(ids), width}, values.data());
  const Tensor kept = evaluate("gather", {all, Tensor::of({std::ssize(places)}, places)})[0];
  return {Tensor::selected_rows(kept, std::move(rows), height)};
}

std::vector<Tensor> scale_rows(const Signature& op, const std::vector<Tensor>& operands) {
  const Tensor& x = operands[0];
  const Tensor scaled = evaluate("scale", {Tensor::wrap(x.dtype(), x.shape(), x.data())}, op.attrs)[0];
  return {Tensor::selected_rows(scaled, {x.rows().begin(), x.rows().end()}, x.height())};
}

}  // namespace

void add_selected_rows_kernels(KernelLibrary& library) {
  library.add_host("to_selected_rows", list_rows);
  library.add_host("scale", scale_rows);
}

}  // namespace pirogue::cpu
