#include "interpreter/compile/loader.h"

#include "interpreter/pieces.h"
#include "ir/host_tensor.h"
#include "ir/support/alignment.h"
#include "ir/support/file_pages.h"
#include "kernels/cpu/assembly.h"
#include "passes/load_time.h"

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

// Writes out how a value is computed, in bytes that no other computation gives, and hashes them.
class RecipeWriter {
 public:
  RecipeWriter() { bytes_.reserve(256); }

  template <class... Items>
  void add(const Items&... items) {
    (write(items), ...);
  }

  Recipe finish() {
    const std::hash<std::string> hash;
    const uint64_t first = hash(bytes_);
    bytes_.insert(0, "recipe ");
    return {first, hash(bytes_)};
  }

 private:
  template <class Number>
  void write(const Number& number) {
    static_assert(std::is_scalar_v<Number>);
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }
  template <class Item>
  void write(const std::vector<Item>& items) {
    write(items.size());
    for (const Item& item : items) write(item);
  }
  void write(const std::string& text) {
    write(text.size());
    bytes_ += text;
  }
  void write(const Tensor& tensor) {
    add(tensor.dtype(), tensor.shape(), tensor.lod());
    if (tensor.size() > 0) bytes_.append(static_cast<const char*>(tensor.data()), tensor.byte_size());
  }
  void write(const Sharding& sharding) { write(to_string(sharding)); }
  void write(const Attribute& attribute) {
    write(attribute.variant().index());
    std::visit([this](const auto& value) { write(value); }, attribute.variant());
  }

  std::string bytes_;
};

}  // namespace

Loader::Loader(const Module& module, const KernelLibrary& kernels, cpu::ThreadPool& pool, LoadCache& cache)
    : module_(module), kernels_(kernels), pool_(pool), cache_(cache), sources_(module.values.size()) {
  const std::vector<bool> at_load = find_load_time_values(module);
  size_t position = 0;
  walk(module.body, [&](const Op& op) {
    for (size_t i = 0; i < op.results.size(); ++i) {
      if (at_load[op.results[i]]) sources_[op.results[i]] = {&op, i, position++, recipe_of(op, i)};
    }
  });
}

Recipe Loader::recipe_of(const Op& op, size_t index) const {
  const Value& result = module_.value(op.results[index]);
  RecipeWriter writer;
  writer.add(op.name, index, result.type.dtype, result.type.kind, result.type.shape, op.operands.size());
  for (const ValueId operand : op.operands) {
    const Recipe recipe = operand == kNoValue ? Recipe{} : sources_[operand].recipe;
    writer.add(recipe.first, recipe.second);
  }
  writer.add(op.attrs.end() - op.attrs.begin());
  for (const auto& [name, value] : op.attrs) writer.add(name, value);
  if (op.is(OpKind::Parameter) && result.sharding && result.type.is_static()) {
    const Sharding& sharding = *result.sharding;
    const Box box = *box_of(result.global_shape, sharding, *module_.rank);
    for (const Range& range : box) writer.add(range.begin);
    if (!sharding.partial.empty()) writer.add(sharding, *module_.rank);
  }
  return writer.finish();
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
  release_file_pages(weight);
  return local;
}

// A run that streams through many weights of under a huge page each would spend a tenth of its time on the
// page table. So once a model has proved large, those share slabs.
Tensor Loader::room_for(const Type& type) {
  constexpr int64_t kLargeModel = 4 << 20, kLargestShared = 4 << 20, kSlab = 32 << 20;
  const int64_t bytes = whole_cache_lines(type.byte_size());
  if ((kept_bytes_ += bytes) < kLargeModel || bytes == 0 || bytes > kLargestShared || !type.lod.empty())
    return {};
  if (slab_used_ == 0 || slab_used_ + bytes > kSlab)
    std::tie(slab_, slab_used_) = std::pair(uninitialized_tensor(DType::U8, {kSlab}), 0);
  return Tensor::wrap(type.dtype, type.shape,
                      slab_.values<uint8_t>().data() + std::exchange(slab_used_, slab_used_ + bytes),
                      std::make_shared<Tensor>(slab_));
}

Tensor Loader::compute(const Op& op, size_t result, std::vector<Tensor> operands, bool is_kept) {
  if (op.is(OpKind::Parameter)) return parameter(op);
  if (!reads_bytes_only(op)) std::transform(operands.begin(), operands.end(), operands.begin(), aligned);
  const Signature signature = signature_of(module_, op);
  if (op.def->view_offset != nullptr) {
    if (const auto offset = op.def->view_offset(signature))
      return view_of(operands[0], *offset, signature.result().shape);
  }
  Tensor room =
      is_kept && op.def->has(kInternal) && op.results.size() == 1 ? room_for(signature.result()) : Tensor();
  const Tensor made = evaluate(kernels_, signature, operands, pool_, room.data())[result];
  return made.data() == room.data() ? room : made;
}

// The values on the way to `value` that the cache lacks, in program order. Those that it has go to `known`.
Values Loader::missing_for(ValueId value, std::unordered_map<ValueId, LoadedTensor>& known) {
  Values missing;
  for (Values pending = {value}; !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (!known.try_emplace(id, cache_[sources_[id].recipe].lock()).second || known[id]) continue;
    missing.push_back(id);
    for (const ValueId operand : sources_[id].op->inputs()) pending.push_back(operand);
  }
  std::sort(missing.begin(), missing.end(),
            [&](ValueId a, ValueId b) { return sources_[a].position < sources_[b].position; });
  return missing;
}

LoadedTensor Loader::load(ValueId value) {
  if (LoadedTensor cached = cache_[sources_[value].recipe].lock()) return cached;
  std::unordered_map<ValueId, LoadedTensor> known;
  const Values missing = missing_for(value, known);
  std::unordered_map<ValueId, int> reads_left;
  for (const ValueId id : missing) {
    for (const ValueId operand : sources_[id].op->inputs()) ++reads_left[operand];
  }
  for (const ValueId id : missing) {
    const Op& op = *sources_[id].op;
    std::vector<Tensor> operands;
    for (const ValueId operand : op.operands) {
      operands.push_back(operand == kNoValue ? Tensor() : *known[operand]);
      if (operand != kNoValue && --reads_left[operand] == 0) known[operand].reset();
    }
    const Tensor result = located(op.location, op.name,
                                  [&] { return compute(op, sources_[id].result, operands, id == value); });
    known[id] = std::make_shared<const Tensor>(id == value ? aligned(result) : result);
    // A split by columns reads every page of a weight, and a packed weight needs none again.
    for (const Tensor& operand : operands) release_file_pages(operand);
    if (known[id]->data() != result.data()) release_file_pages(result);
  }
  cache_[sources_[value].recipe] = known[value];
  return known[value];
}

std::vector<Tensor> load_values(const Module& module, const Values& values, const KernelLibrary& kernels,
                                int threads) {
  cpu::ThreadPool pool(threads);
  LoadCache cache;
  Loader loader(module, kernels, pool, cache);
  std::vector<LoadedTensor> held;  // so that equal ones are found in the cache
  std::vector<Tensor> tensors;
  for (const ValueId value : values) tensors.push_back(*held.emplace_back(loader.load(value)));
  return tensors;
}

}  // namespace pirogue
