#include "passes/fuse/support.h"

#include <algorithm>

#include "ir/op_def.h"
#include "ir/ops/support.h"

namespace pirogue {
namespace {

template <class Test>
bool all_types(const Module& module, const Op& op, const Test& test) {
  const auto passes = [&](ValueId id) { return id == kNoValue || test(module.type(id)); };
  return std::all_of(op.operands.begin(), op.operands.end(), passes) &&
         std::all_of(op.results.begin(), op.results.end(), passes);
}

bool only_computes(const Op& op) {
  return op.def != nullptr && !op.def->is_structural() && !op.def->has(kCommunication);
}

}  // namespace

bool is_plain(const Module& module, const Op& op, Sizes sizes) {
  const auto is_usable = [&](const Type& type) {
    const bool may_be_open = sizes == Sizes::Open && type.rank() == 4;
    return type.kind == ValueKind::Dense &&
           std::all_of(type.shape.begin(), type.shape.end(),
                       [&](int64_t size) { return size > 0 || (may_be_open && size == kDynamic); });
  };
  return only_computes(op) && op.attr_operands.empty() && !op.results.empty() &&
         all_types(module, op, is_usable);
}

bool is_plain_f32(const Module& module, const Op& op) {
  return is_plain(module, op) &&
         all_types(module, op, [](const Type& type) { return type.dtype == DType::F32; });
}

bool is_fusable(const Module& module, const Op& op, const Target& target, Sizes sizes) {
  return is_plain(module, op, sizes) &&
         all_types(module, op, [&](const Type& type) { return is_fusable(type.dtype, target); });
}

bool is_fusable(DType dtype, const Target& target) {
  return (target.fuses_half ? accumulator_of(dtype) : dtype) == DType::F32;
}

bool holds_halves(const Module& module) {
  return std::ranges::any_of(module.values, [](const Value& value) { return is_half(value.type.dtype); });
}

ValueId permuted(Emitter& emitter, ValueId value, const Ints& order) {
  const Shape& from = emitter.type(value).shape;
  Shape to;
  Ints moved;
  for (const int64_t dim : order) {
    to.push_back(from[dim]);
    if (from[dim] != 1) moved.push_back(dim);
  }
  // To `reshape`, a size of 0 would mean the operand's.
  if (std::is_sorted(moved.begin(), moved.end()) && element_count(to) > 0)
    return reshape_to(emitter, value, to);
  return emitter.emit("transpose", {value}, {{"perm", order}});
}

ValueId emit_like(Emitter& emitter, Op op, Values operands) {
  op.operands = std::move(operands);
  op.results.clear();
  return emitter.add(std::move(op))[0];
}

ValueId as_replacement_of(Emitter& emitter, ValueId value, ValueId old) {
  const Type& wanted = emitter.type(old);
  value = reshape_to(emitter, value, wanted.shape);
  if (emitter.type(value).lod == wanted.lod) return value;
  value = emitter.emit("assign", {value});
  emitter.module().value(value).type.lod = wanted.lod;
  return value;
}

}  // namespace pirogue
