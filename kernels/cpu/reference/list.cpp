#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

using Tensors = std::vector<Tensor>;

int64_t length_of(const Tensor& list) { return static_cast<int64_t>(list.items().size()); }

int64_t place_in(const Tensor& list, const Tensor& index, int64_t end) {
  const int64_t place = to_ints(index)[0];
  if (place < 0 || place >= end) fail("a list of {} items has no place {}", length_of(list), place);
  return place;
}

Tensors create_array(const Signature& op, const Tensors& /*operands*/) {
  return {Tensor::list(op.result().dtype, {})};
}

Tensors array_write(const Signature& op, const Tensors& operands) {
  const Tensor& list = operands[0];
  const int64_t place = place_in(list, operands[2], length_of(list) + 1);
  // The operand's memory may be an arena's, which the next step of a loop overwrites.
  Tensor item = clone(operands[1]);
  if (place == length_of(list)) return {list.appended(std::move(item))};
  Tensors items(list.items().begin(), list.items().end());
  items[place] = std::move(item);
  return {Tensor::list(op.result().dtype, std::move(items))};
}

Tensors array_read(const Signature& /*op*/, const Tensors& operands) {
  return {operands[0].items()[place_in(operands[0], operands[1], length_of(operands[0]))]};
}

Tensors array_length(const Signature& /*op*/, const Tensors& operands) {
  return {Tensor::of<int64_t>({1}, {length_of(operands[0])})};
}

Tensors array_to_tensor(const Signature& op, const Tensors& operands) {
  const std::span<const Tensor> items = operands[0].items();
  if (items.empty()) fail("the list is empty");
  const int64_t axis = op.attrs.integer("axis");
  const Tensor joined = evaluate(op.attrs.flag("use_stack") ? "stack" : "concat",
                                 {items.begin(), items.end()}, {{"axis", axis}})[0];
  std::vector<int32_t> sizes;
  for (const Tensor& item : items) sizes.push_back(static_cast<int32_t>(AxisView(item.shape(), axis).length));
  return {joined, Tensor::of({length_of(operands[0])}, sizes)};
}

}  // namespace

void add_list_kernels(KernelLibrary& library) {
  library.add_host("create_array", create_array);
  library.add_host("array_write", array_write);
  library.add_host("array_read", array_read);
  library.add_host("array_length", array_length);
  library.add_host("array_to_tensor", array_to_tensor);
}

}  // namespace pirogue::cpu
