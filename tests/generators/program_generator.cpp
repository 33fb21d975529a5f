#include "tests/generators/program_generator.h"

#include <cmath>

#include "interpreter/inspect/compare.h"
#include "ir/host_tensor.h"
#include "ir/ops/sliding.h"
#include "ir/text.h"
#include "kernels/kernel.h"

namespace pirogue::testing {

struct ProgramGenerator::Operand {
  std::string dtype;  // empty for `none`
  Strings dims;
  Strings range;  // empty, or its two ends
};

namespace {

constexpr double kLargestValue = 1e3;
constexpr int64_t kMostElements = 20000;

Strings split(std::string_view text, std::string_view separator) {
  Strings parts;
  int depth = 0;
  size_t start = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    depth += (text[at] == '[' ? 1 : 0) - (text[at] == ']' ? 1 : 0);
    if (depth != 0 || !text.substr(at).starts_with(separator)) continue;
    parts.emplace_back(text.substr(start, at - start));
    start = at + separator.size();
  }
  if (start < text.size()) parts.emplace_back(text.substr(start));
  return parts;
}

// Replaces each $name by its size, drawing those that have none yet.
std::string with_sizes(const std::string& text, std::map<std::string, int64_t>& sizes, Random& random) {
  std::string result;
  for (size_t at = 0; at < text.size();) {
    if (text[at] != '$') {
      result += text[at++];
      continue;
    }
    const size_t end =
        std::min(text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789", at + 1), text.size());
    result +=
        std::to_string(sizes.try_emplace(text.substr(at, end - at), random.between(1, 9)).first->second);
    at = end;
  }
  return result;
}

bool fits(const Strings& dims, const Shape& shape, std::map<std::string, int64_t>& sizes) {
  if (dims.size() != shape.size()) return false;
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t wanted =
        dims[i][0] == '$' ? sizes.try_emplace(dims[i], shape[i]).first->second : std::stoll(dims[i]);
    if (wanted != shape[i]) return false;
  }
  return true;
}

Attrs parse_attrs(const std::string& text) {
  return parse_module("program { legacy.any() " + text + " }", "example").body.ops.at(0).attrs;
}

double largest_of(const Tensor& tensor) {
  double largest = 0;
  for (const double number : to_doubles(tensor))
    largest = std::isnan(number) ? INFINITY : std::max(largest, std::fabs(number));
  return largest;
}

bool is_stable(const std::array<Tensor, 3>& versions) {
  const double largest = largest_of(versions[0]);
  // A tenth of what the comparison will allow.
  const double allowed =
      allowed_error(scalar_of(std::max(largest, 1.0), versions[0].dtype()), std::nullopt) / 10;
  return largest <= kLargestValue && compare(versions[1], versions[0]).max_abs_error <= allowed &&
         compare(versions[2], versions[0]).max_abs_error <= allowed;
}

}  // namespace

ProgramGenerator::ProgramGenerator(uint64_t seed, bool in_f64)
    : random_(seed), seed_(seed), in_f64_(in_f64), emitter_(module_, module_.body) {}

ValueId ProgramGenerator::operand_value(const Operand& operand, std::map<std::string, int64_t>& sizes) {
  if (operand.dtype.empty()) return kNoValue;
  Type type{in_f64_ && operand.dtype == "f32" ? DType::F64 : find_dtype(operand.dtype).value()};
  if (operand.range.empty() && !random_.one_in(8)) {
    // Recent values first, so that chains grow long.
    for (auto known = values_.rbegin(); known != values_.rend(); ++known) {
      const Type& candidate = module_.type(known->first);
      std::map<std::string, int64_t> bound = sizes;
      if (candidate.dtype != type.dtype || !candidate.is_static() ||
          !fits(operand.dims, candidate.shape, bound) || random_.one_in(3))
        continue;
      sizes = std::move(bound);
      return known->first;
    }
  }
  for (const std::string& dim : operand.dims)
    type.shape.push_back(std::stoll(with_sizes(dim, sizes, random_)));
  double low = type.dtype == DType::Bool || type.dtype == DType::U8 ? 0 : is_integer(type.dtype) ? -9 : -2;
  double high = is_integer(type.dtype) ? 10 : 2;
  if (!operand.range.empty()) {
    low = std::stod(with_sizes(operand.range[0], sizes, random_));
    high = std::stod(with_sizes(operand.range[1], sizes, random_));
  }
  const Tensor value = random_tensor(random_, type, low, high);
  const std::string name = fmt::format("in{}", module_.values.size());
  Op op;
  op.name = random_.one_in(4) ? "parameter" : "data";
  op.attrs = {{"name", name}};
  if (op.name == "parameter") module_.weights[name] = value;
  const ValueId id = emitter_.add(std::move(op), {type})[0];
  values_[id] = {value, value, value};
  return id;
}

void ProgramGenerator::nudge(Versions& versions) {
  if (versions[0].dtype() != DType::F32 || !type_of(versions[0]).is_static()) return;
  const auto error = static_cast<float>(3e-7 * std::max(largest_of(versions[0]), 1.0));
  versions[1] = clone(versions[1]);
  versions[2] = clone(versions[2]);
  const std::span<float> up = versions[1].values<float>();
  const std::span<float> down = versions[2].values<float>();
  for (size_t i = 0; i < up.size(); ++i) {
    const float step = error * static_cast<float>(random_.between(4, 8) * (random_.one_in(2) ? 1 : -1)) / 8;
    up[i] += step;
    down[i] -= step;
  }
}

std::optional<std::vector<ProgramGenerator::Versions>> ProgramGenerator::compute(const Op& op) {
  std::vector<Versions> results;
  for (size_t version = 0; version < 3; ++version) {
    std::vector<std::optional<Tensor>> operands;
    for (const ValueId id : op.operands)
      operands.push_back(id == kNoValue ? std::nullopt : std::optional(values_.at(id)[version]));
    const std::vector<Tensor> computed = evaluate(op.name, operands, op.attrs);
    results.resize(computed.size());
    for (size_t i = 0; i < computed.size(); ++i) results[i][version] = computed[i];
  }
  const auto is_computed = [&](ValueId id) {
    return id != kNoValue && values_.at(id)[0].data() != values_.at(id)[1].data();
  };
  const bool may_be_rounded = std::any_of(op.operands.begin(), op.operands.end(), is_computed);
  for (Versions& versions : results) {
    if (versions[0].size() > kMostElements || (may_be_rounded && !is_stable(versions))) return std::nullopt;
    nudge(versions);
  }
  return results;
}

bool ProgramGenerator::add(const OpDef& def, const std::string& example) {
  const size_t brace = std::min(example.find('{'), example.size());
  std::map<std::string, int64_t> sizes;
  Op op;
  op.name = def.name;
  op.def = &def;
  op.location = fmt::format("generated:{}", module_.body.ops.size());
  for (const std::string& text :
       split(example.substr(0, example.find_last_not_of(' ', brace - 1) + 1).substr(0, brace), ", ")) {
    Operand operand;
    if (const size_t open = text.find('['); open != std::string::npos) {
      const size_t close = text.find(']');
      operand = {text.substr(0, open), split(text.substr(open + 1, close - open - 1), ", ")};
      if (const size_t in = text.find(" in "); in != std::string::npos)
        operand.range = split(text.substr(in + 4), "..");
    }
    op.operands.push_back(operand_value(operand, sizes));
  }
  try {
    op.attrs = parse_attrs(with_sizes(example.substr(brace), sizes, random_));
    if (def.has(kNeedsPixels)) require_pixels(signature_of(module_, op));
    std::optional<std::vector<Versions>> results = compute(op);
    refusal_ = "its result is too large or too sensitive to rounding";
    if (!results) return false;
    const Values ids = emitter_.add(std::move(op));
    // A random op gets its stream only now.
    if (module_.body.ops.back().attrs.has("stream")) results = compute(module_.body.ops.back());
    for (size_t i = 0; i < ids.size(); ++i) values_[ids[i]] = results.value()[i];
    return true;
  } catch (const Error& error) {
    refusal_ = error.what();
    return false;
  }
}

bool ProgramGenerator::add_any() {
  // The ops with the most to get wrong come up as often as all the others together.
  const Strings favourites = {"add",    "multiply", "matmul", "reshape",      "flatten",    "transpose",
                              "sum",    "mean",     "max",    "softmax",      "layer_norm", "slice",
                              "concat", "roll",     "scale",  "unsqueeze",    "subtract",   "conv2d",
                              "pad",    "einsum",   "cumsum", "strided_slice"};
  const OpDef* def = random_.one_in(2) ? find_op(random_.pick(favourites)) : &random_.pick(all_ops());
  return def != nullptr && !def->examples.empty() && !def->has(kInternal) &&
         add(*def, random_.pick(def->examples));
}

Case ProgramGenerator::finish(int one_in) {
  Case result{.seed = seed_};
  const std::vector<int> uses = count_uses(module_);
  for (const Mesh& mesh : random_meshes(random_)) module_.add_mesh(mesh);
  for (const auto& [id, versions] : values_) {
    result.values[id] = versions[0];
    Value& value = module_.value(id);
    if (uses[id] == 0 || random_.one_in(6)) emitter_.emit("fetch", {id}, {{"name", "out" + value.name}});
    if (value.type.is_static() && random_.one_in(one_in))
      value.sharding = random_sharding(random_, module_.meshes, value.type, true);
  }
  result.module = module_;
  return result;
}

}  // namespace pirogue::testing
