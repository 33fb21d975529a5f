#include "interpreter/loader.h"

#include "interpreter/pieces.h"
#include "ir/host_tensor.h"
#include "kernels/cpu/assembly.h"

namespace pirogue {
namespace {

// The part of `whole` that starts `offset` elements in. It shares the elements.
Tensor view_of(const Tensor& whole, int64_t offset, const Shape& shape) {
  const auto* start = static_cast<const std::byte*>(whole.data()) + offset * byte_size(whole.dtype());
  return Tensor::wrap(whole.dtype(), shape, start, std::make_shared<Tensor>(whole));
}

// These only copy bytes, so they can take their part straight from a file, however it is aligned.
bool reads_bytes_only(const Op& op) {
  return op.def->has(kView) || op.name == "local_part" || op.name == "slice";
}

}  // namespace

Loader::Loader(const Module& module, const KernelLibrary& kernels, cpu::ThreadPool& pool, LoadCache& cache)
    : module_(module), kernels_(kernels), pool_(pool), cache_(cache), producers_(module.values.size()) {
  walk(module.body, [&](const Op& op) {
    for (const ValueId result : op.results) producers_[result] = &op;
  });
}

Recipe Loader::recipe_of(ValueId value) {
  if (const auto known = recipes_.find(value); known != recipes_.end()) return known->second;
  const Op& op = *producers_[value];
  const Value& result = module_.value(value);
  const auto index = std::find(op.results.begin(), op.results.end(), value) - op.results.begin();
  std::string text = fmt::format("{} {} {} {}", op.name, to_string(op.attrs), index, to_string(result.type));
  if (op.name == "parameter" && result.sharding && result.type.is_static()) {
    const Sharding& sharding = *result.sharding;
    const Box box = *box_of(result.global_shape, sharding, *module_.rank);
    for (const Range& range : box) text += fmt::format(" {}", range.begin);
    if (!sharding.partial.empty()) text += fmt::format(" {} {}", to_string(sharding), *module_.rank);
  }
  for (const ValueId operand : op.operands) {
    const Recipe recipe = operand == kNoValue ? Recipe{} : recipe_of(operand);
    text += fmt::format(" ({:x} {:x})", recipe.first, recipe.second);
  }
  const std::hash<std::string> hash;
  return recipes_[value] = {hash(text), hash("recipe " + text)};
}

Tensor Loader::parameter(const Op& op) const {
  const std::string& name = op.attrs.string("name");
  const auto found = module_.weights.find(name);
  if (found == module_.weights.end()) fail("there is no weight for '{}': give a weights file", name);
  const Tensor& weight = found->second;
  const Value& value = module_.value(op.results[0]);
  Type declared = value.type;
  if (value.sharding) declared.shape = value.global_shape;
  if (!compatible(declared, type_of(weight))) {
    fail("'{}' is {} in the program, but its weight is {}", name, to_string(declared),
         to_string(type_of(weight)));
  }
  if (!value.sharding || !declared.is_static()) return weight;

  const int rank = *module_.rank;
  const Move move(declared.shape, Sharding::replicated(value.sharding->mesh, declared.rank()),
                  {*value.sharding});
  if (const std::optional<int64_t> offset = move.view_offset(rank))
    return view_of(weight, *offset, value.type.shape);
  Tensor local = uninitialized_tensor(declared.dtype, value.type.shape);
  cpu::Assembly(move, declared.dtype, rank).run_local(weight.data(), local.data(), pool_);
  return local;
}

Tensor Loader::compute(const Op& op, size_t result) {
  if (op.name == "parameter") return parameter(op);
  std::vector<Tensor> operands;
  for (const ValueId id : op.operands) {
    const Tensor operand = id == kNoValue ? Tensor() : *find_or_compute(id);
    operands.push_back(reads_bytes_only(op) ? operand : aligned(operand));
  }
  const Signature signature = signature_of(module_, op);
  if (op.def->view_offset != nullptr) {
    if (const auto offset = op.def->view_offset(signature))
      return view_of(operands[0], *offset, signature.result().shape);
  }
  return evaluate(kernels_, signature, operands, pool_)[result];
}

LoadedTensor Loader::find_or_compute(ValueId value) {
  std::weak_ptr<const Tensor>& entry = cache_[recipe_of(value)];
  if (LoadedTensor known = entry.lock()) return known;
  const Op& op = *producers_[value];
  const size_t index = std::find(op.results.begin(), op.results.end(), value) - op.results.begin();
  const auto tensor =
      std::make_shared<const Tensor>(located(op.location, op.name, [&] { return compute(op, index); }));
  intermediates_.push_back(tensor);
  entry = tensor;
  return tensor;
}

LoadedTensor Loader::load(ValueId value) {
  LoadedTensor tensor = find_or_compute(value);
  if (Tensor usable = aligned(*tensor); usable.data() != tensor->data()) {
    cache_[recipe_of(value)] = tensor = std::make_shared<const Tensor>(std::move(usable));
  }
  intermediates_.clear();
  return tensor;
}

}  // namespace pirogue
