#include "frontend/data/random.h"

#include <cmath>
#include <set>
#include <utility>

#include "frontend/weights.h"
#include "ir/host_tensor.h"
#include "ir/op_def.h"
#include "ir/support/host_memory.h"

namespace pirogue {
namespace {

// SplitMix64, seeded by the FNV-1a hash of a name: unlike <random>'s distributions, the same everywhere.
class Generator {
 public:
  explicit Generator(std::string_view name) {
    for (const char c : name) state_ = (state_ ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  }

  // In [0, 1).
  double next() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return static_cast<double>((bits ^ bits >> 31) >> 11) * 0x1p-53;
  }

 private:
  uint64_t state_ = 0xCBF29CE484222325;
};

// From `low` up to, not including, `high`.
struct Interval {
  double low;
  double high;
};

Tensor uniform(std::string_view name, DType dtype, const Shape& shape, Interval interval) {
  Generator generator(name);
  Tensor tensor = uninitialized_tensor(dtype, shape);
  constexpr int64_t kBatch = 4096;
  const DType drawn = is_complex(dtype) ? DType::C128 : DType::F64;
  const bool whole = !is_float(dtype) && !is_complex(dtype);
  std::vector<double> numbers;
  for (int64_t done = 0; done < tensor.size(); done += kBatch) {
    const int64_t count = std::min(kBatch, tensor.size() - done);
    numbers.resize(is_complex(dtype) ? 2 * count : count);
    for (double& number : numbers) {
      number = interval.low + (interval.high - interval.low) * generator.next();
      if (whole) number = std::floor(number);
    }
    convert_elements(numbers.data(), drawn, static_cast<std::byte*>(tensor.data()) + done * byte_size(dtype),
                     dtype, count);
  }
  return tensor;
}

struct Use {
  const Op* op;
  int operand;

  // The operand's declared name.
  std::string_view role() const {
    const Strings& names = op->def->operands;
    const std::string_view name = names[std::min<size_t>(operand, names.size() - 1)];
    return name.substr(0, name.find_first_of("?*"));
  }
};

// Tells what a value is for from the ops that read it.
class Roles {
 public:
  explicit Roles(const Module& module) : module_(module), uses_(module.values.size()) {
    walk(module.body, [&](const Op& op) {
      for (size_t i = 0; op.def != nullptr && i < op.operands.size(); ++i) {
        if (op.operands[i] != kNoValue) uses_[op.operands[i]].push_back({&op, static_cast<int>(i)});
      }
    });
  }

  Interval for_integers(ValueId id) const {
    if (module_.type(id).dtype == DType::Bool) return {0, 2};
    // The type must hold them too.
    double limit = std::ldexp(1.0, 8 * static_cast<int>(byte_size(module_.type(id).dtype)) - 1);
    bool is_index = false;
    for (const Use& use : final_uses(id)) {
      const std::optional<int64_t> bound = index_bound(use);
      if (bound) limit = std::min(limit, static_cast<double>(std::max<int64_t>(*bound, 1)));
      is_index |= bound.has_value();
    }
    return is_index ? Interval{0, limit} : Interval{1, 10};  // never zero, so that they can divide
  }

  Interval for_weight(ValueId id) const {
    const Shape& shape = module_.type(id).shape;
    const std::vector<Use> uses = final_uses(id);
    const auto long_dims = std::count_if(shape.begin(), shape.end(), [](int64_t dim) { return dim > 1; });
    int64_t fan_in = 0;
    for (const Use& use : uses) fan_in = std::max(fan_in, fan_in_at(use));
    if (fan_in == 0 && long_dims <= 1) {
      // A vector of unknown purpose stays positive, in case its root is taken.
      return std::any_of(uses.begin(), uses.end(), is_scale) ? Interval{0.8, 1.2} : Interval{0.01, 0.1};
    }
    if (fan_in == 0) fan_in = *std::max_element(shape.begin(), shape.end());
    const double bound = std::sqrt(3.0 / static_cast<double>(fan_in));  // keeps the variance of a signal
    return {-bound, bound};
  }

 private:
  static bool passes_on(const Use& use) {
    const OpDef& def = *use.op->def;
    return def.has(kRearranges) && (use.operand == 0 || def.operands[0].ends_with('*'));
  }

  // The uses of a value, and of those that only hold its elements in another arrangement.
  std::vector<Use> final_uses(ValueId id) const {
    std::vector<Use> found;
    std::vector<bool> seen(uses_.size());
    for (Values pending = {id}; !pending.empty();) {
      const ValueId next = pending.back();
      pending.pop_back();
      if (seen[next]) continue;
      seen[next] = true;
      for (const Use& use : uses_[next]) {
        if (passes_on(use)) {
          pending.insert(pending.end(), use.op->results.begin(), use.op->results.end());
        } else {
          found.push_back(use);
        }
      }
    }
    return found;
  }

  const Shape& operand_shape(const Op& op, int operand) const {
    return module_.type(op.operands[operand]).shape;
  }

  std::optional<int64_t> index_bound(const Use& use) const {
    const Op& op = *use.op;
    if (op.def->index_limit != nullptr) return op.def->index_limit(signature_of(module_, op), use.operand);
    if (use.role() == "position") return 1;
    if (use.role() != "index" && use.role() != "indices") return std::nullopt;
    const Shape& shape = operand_shape(op, 0);
    if (shape.empty()) return 1;
    const Attribute* axis = op.attrs.find("axis");
    const int64_t* dim = axis != nullptr ? axis->get_if<int64_t>() : nullptr;
    if (dim == nullptr) return *std::min_element(shape.begin(), shape.end());
    return shape[*dim < 0 ? *dim + shape.size() : *dim];
  }

  // How many of the operand's elements each element of the result sums; 0 if the op is not of that kind.
  int64_t fan_in_at(const Use& use) const {
    const Op& op = *use.op;
    const Shape& shape = operand_shape(op, use.operand);
    if (!is_static(shape) || element_count(shape) == 0 || shape.empty()) return 0;
    return op.def->fan_in != nullptr ? op.def->fan_in(signature_of(module_, op), use.operand) : 0;
  }

  static bool is_scale(const Use& use) {
    return use.role() == "scale" || use.role() == "variance" || use.op->def->has(kMultiplies);
  }

  const Module& module_;
  std::vector<std::vector<Use>> uses_;  // by value
};

bool is_inexact(DType dtype) { return is_float(dtype) || is_complex(dtype); }

}  // namespace

void require_room_for(const std::vector<Type>& types, std::string_view purpose) {
  constexpr int64_t kBeyondAnyMemory = int64_t{1} << 62;  // so that the sum cannot overflow
  int64_t bytes = 0;
  for (const Type& type : types) {
    if (type.is_static()) bytes = std::min<int64_t>(bytes + type.byte_size(), kBeyondAnyMemory);
  }
  require_memory(bytes, purpose);
}

void fill_random_weights(Module& module) {
  std::vector<const Op*> missing;
  std::vector<Type> types;
  std::set<std::string> names;
  walk(std::as_const(module.body), [&](const Op& op) {
    if (!takes_weight(op)) return;
    const std::string& name = op.attrs.string("name");
    if (module.weights.contains(name) || !names.insert(name).second) return;
    missing.push_back(&op);
    const Type& type = types.emplace_back(weight_type(module, op));
    if (!type.is_static()) {
      fail_at(op.location, "the parameter '{}' is {}, so it cannot be filled at random", name,
              to_string(type));
    }
  });
  require_room_for(types, "making up the weights");
  const Roles roles(module);
  for (size_t i = 0; i < missing.size(); ++i) {
    const std::string& name = missing[i]->attrs.string("name");
    const ValueId id = missing[i]->results[0];
    const Interval interval = is_inexact(types[i].dtype) ? roles.for_weight(id) : roles.for_integers(id);
    module.weights.insert_or_assign(name, uniform(name, types[i].dtype, types[i].shape, interval));
  }
}

Range random_range(const Module& module, const Op& data) {
  if (data.attrs.has("random_range"))
    return {data.attrs.ints("random_range")[0], data.attrs.ints("random_range")[1]};
  if (is_inexact(module.type(data.results[0]).dtype)) return {-1, 1};
  const Interval interval = Roles(module).for_integers(data.results[0]);
  return {static_cast<int64_t>(interval.low), static_cast<int64_t>(interval.high)};
}

Tensor random_input(const Module& module, const Op& data, const Shape& shape) {
  const Range range = random_range(module, data);
  return uniform("input " + data.attrs.string("name"), module.type(data.results[0]).dtype, shape,
                 {static_cast<double>(range.begin), static_cast<double>(range.end)});
}

}  // namespace pirogue
