#include "passes/narrow_weights.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/ops/narrow.h"
#include "ir/ops/subscripts.h"
#include "ir/ops/support.h"
#include "passes/load_time.h"
#include "passes/weight_view.h"

namespace pirogue {
namespace {

// A smaller weight would save nothing to speak of, and a shorter depth is mostly padding.
constexpr int64_t kLeastNarrowed = 512;
constexpr int64_t kLeastBlockedDepth = 16;

// A parameter as a matrix.
struct Reading {
  Shape shape;
  int depth_axis = 0;
  bool is_table = false;
  bool is_multiplied = false;
  bool makes_values = false;  // those of attention
  size_t order = 0;           // in the program
  NarrowFormat format = NarrowFormat::Blocks8;

  int64_t depth() const { return shape[depth_axis]; }
  int64_t columns() const { return shape[1 - depth_axis]; }
  int64_t bytes_as(NarrowFormat blocks) const {
    return NarrowLayout{blocks, columns(), depth()}.type().byte_size();
  }
};

// The matrix that a parameter of `size` elements is, if `view` takes some of its rows and columns.
std::optional<Reading> reading_of(const WeightView& view, const std::vector<int>& summed, int64_t size) {
  const StridedRuns depth = view.joined(summed);
  Ints column_strides;
  for (int dim = 0; dim < std::ssize(view.dims); ++dim) {
    if (std::ranges::count(summed, dim) > 0) continue;
    for (const StridedRun& run : view.dims[dim]) column_strides.push_back(run.stride);
  }
  if (depth.size() != 1 || column_strides.empty()) return std::nullopt;
  const int depth_axis = depth[0].stride == 1 ? 1 : 0;
  const int64_t row = depth_axis == 1 ? std::ranges::min(column_strides) : depth[0].stride;
  if (size % row != 0 || (depth_axis == 0 && std::ranges::max(column_strides) > row)) return std::nullopt;
  return Reading{{size / row, row}, depth_axis};
}

// With slices in place of `split` and its like, since a view can follow those.
Module with_weights_sliced(Module module) {
  rewrite_ops(module, [&](Op& op, Emitter& emitter) -> std::optional<Values> {
    if (op.operands.size() != 1 || op.results.size() < 2 || op.def->expand == nullptr ||
        !op.attr_operands.empty() || !module.type(op.operands[0]).is_static())
      return std::nullopt;
    const Values parts = op.def->expand(emitter, signature_of(module, op), op.operands);
    return parts.empty() ? std::nullopt : std::optional(parts);
  });
  return module;
}

class ReadingFinder {
 public:
  explicit ReadingFinder(const Module& module) : module_(module) {
    const std::vector<bool> at_load = find_load_time_values(module);
    walk(module.body, [&](const Op& op) {
      if (op.results.empty()) return;
      if (at_load[op.results[0]]) return views_.add(module, op);
      follow_products(op);
      if (op.name == "embedding") add(op.operands[1], {1}, true);
      if (op.name == "addmm") add(op.operands[2], {0}, false);
      if (op.def->fuses_as == FusesAs::MatrixProduct && op.operands.size() == 2) add_product(op);
    });
  }

  std::map<std::string, Reading> readings;  // by the parameter's name

 private:
  void follow_products(const Op& op) {
    const auto made_by = [&](size_t operand) {
      const auto found = operand < op.operands.size() ? made_by_.find(op.operands[operand]) : made_by_.end();
      return found != made_by_.end() ? found->second : nullptr;
    };
    if (op.def->has(kReadsCache) && made_by(2) != nullptr) made_by(2)->makes_values = true;
    Reading* passed_on = made_by(op.def->has(kUpdatesFirstOperand) ? 1 : 0);
    if (passed_on != nullptr &&
        (op.def->has(kRearranges) || op.def->has(kUpdatesFirstOperand) || op.def->fuses_as == FusesAs::Sum))
      made_by_[op.results[0]] = passed_on;
  }

  void add_product(const Op& op) {
    const Subscripts subscripts = subscripts_of(signature_of(module_, op));
    for (const int side : {0, 1}) {
      std::vector<int> summed;
      bool is_batch = false;
      for (int dim = 0; dim < std::ssize(subscripts.operands[side]); ++dim) {
        const char letter = subscripts.operands[side][dim];
        const bool is_kept = subscripts.result.find(letter) != std::string::npos;
        if (!is_kept) summed.push_back(dim);
        is_batch |= is_kept && subscripts.operands[1 - side].find(letter) != std::string::npos &&
                    module_.type(op.operands[side]).shape[dim] != 1;
      }
      if (Reading* reading = is_batch ? nullptr : add(op.operands[side], summed, false))
        made_by_[op.results[0]] = reading;
    }
  }

  Reading* add(ValueId weight, const std::vector<int>& summed, bool is_table) {
    ValueId first = weight;
    while (views_.step_back(first) != kNoValue) first = views_.step_back(first);
    const Op* parameter = views_.maker(first);
    const Type& type = module_.type(first);
    if (parameter == nullptr || !parameter->is(OpKind::Parameter) || !is_float(type.dtype) ||
        type.size() < kLeastNarrowed)
      return nullptr;
    const std::optional<WeightView> view =
        views_.follow(module_, WeightView(first, type.shape), first, weight);
    std::optional<Reading> found = view ? reading_of(*view, summed, type.size()) : std::nullopt;
    if (!found) return nullptr;
    found->order = readings.size();
    // A weight that is read both ways has its blocks along the first.
    Reading& reading = readings.try_emplace(parameter->attrs.string("name"), *found).first->second;
    (is_table ? reading.is_table : reading.is_multiplied) = true;
    return &reading;
  }

  const Module& module_;
  WeightViews views_;
  std::unordered_map<ValueId, Reading*> made_by_;  // the weight of the last product that a value comes from
};

// Four bits, but six where an error costs the most. docs/weights.md has the order, and the budget.
void choose_bits(std::map<std::string, Reading>& readings) {
  int64_t all = 0, values = 0, spare_bytes = 0;
  std::vector<Reading*> narrowing;
  for (auto& [name, reading] : readings) {
    all += element_count(reading.shape);
    values += reading.makes_values ? element_count(reading.shape) : 0;
  }
  for (auto& [name, reading] : readings) {
    const bool is_tied = reading.is_table && reading.is_multiplied;
    reading.format = is_tied || (reading.makes_values && 20 * values < all) ? NarrowFormat::Blocks6
                                                                            : NarrowFormat::Blocks4;
    spare_bytes +=
        element_count(reading.shape) * (is_tied ? 33 : 18) / kBlockDepth - reading.bytes_as(reading.format);
    if (reading.format == NarrowFormat::Blocks4 && reading.depth() > reading.columns())
      narrowing.push_back(&reading);
  }
  std::ranges::sort(narrowing, {}, [&](const Reading* reading) {
    return std::min(2 * reading->order + 1, 2 * (readings.size() - reading->order));
  });
  for (Reading* reading : narrowing) {
    spare_bytes -= reading->bytes_as(NarrowFormat::Blocks6) - reading->bytes_as(NarrowFormat::Blocks4);
    if (spare_bytes >= 0) reading->format = NarrowFormat::Blocks6;
  }
}

// The values from a weight up to the casts that are all that reads it, if that is so. They need not have its
// type.
class CastFinder {
 public:
  explicit CastFinder(const Module& module) {
    walk(module.body, [&](const Op& op) {
      const bool only_moves = op.def->has(kView) || op.name == "transpose";
      for (const ValueId id : op.inputs()) {
        if (only_moves) moved_.emplace(id, op.results[0]);
        if (!only_moves && op.name != "cast") read_as_they_are_.insert(id);
      }
    });
  }

  Values before_casts(ValueId weight) const {
    Values values = {weight};
    for (size_t i = 0; i < values.size(); ++i) {
      if (read_as_they_are_.contains(values[i])) return {};
      for (auto [entry, end] = moved_.equal_range(values[i]); entry != end; ++entry)
        values.push_back(entry->second);
    }
    return values;
  }

 private:
  std::multimap<ValueId, ValueId> moved_;
  std::set<ValueId> read_as_they_are_;
};

// What the program reads in place of `stored`, or kNoValue if that is as narrow already.
ValueId narrowed(Emitter& emitter, ValueId stored, const std::string& name, const Reading& reading,
                 WeightFormat format, NarrowedWeights& summary) {
  const Type type = emitter.type(stored);
  ValueId narrow = kNoValue, wide = kNoValue;
  if (format == WeightFormat::BF16 || format == WeightFormat::F16) {
    const DType half = format == WeightFormat::F16 ? DType::F16 : DType::BF16;
    if (type.dtype == half) return kNoValue;
    wide = narrow = emitter.emit("round_weight", {stored}, {{"dtype", half}, {"name", name}});
  } else {
    const int64_t depth = reading.depth();
    if (reading.bytes_as(reading.format) >= type.byte_size() || depth < kLeastBlockedDepth) return kNoValue;
    const std::string blocks(to_string(reading.format));
    narrow = emitter.emit("quantize_blocks", {reshape_to(emitter, stored, reading.shape)},
                          {{"format", blocks}, {"axis", reading.depth_axis}, {"name", name}});
    wide = emitter.emit("dequantize_blocks", {narrow},
                        {{"format", blocks}, {"axis", reading.depth_axis}, {"depth", depth}});
    summary.kept_wider += reading.format == NarrowFormat::Blocks6 ? 1 : 0;
  }
  ++summary.count;
  summary.bytes_before += type.byte_size();
  summary.bytes_after += emitter.type(narrow).byte_size();
  return reshape_to(emitter, wide, type.shape);
}

}  // namespace

NarrowedWeights add_narrowing(Module& module, WeightFormat format) {
  if (module.rank) fail_at(module.source, "the weights of a rank's own program cannot be narrowed");
  std::map<std::string, Reading> readings = ReadingFinder(with_weights_sliced(module)).readings;
  if (format == WeightFormat::Int4) choose_bits(readings);
  const CastFinder casts(module);
  NarrowedWeights summary;
  const std::function<void(Block&)> rewrite = [&](Block& block) {
    std::vector<Op> ops = std::exchange(block.ops, {});
    Emitter emitter(module, block);
    for (Op& op : ops) {
      for (Block& region : op.regions) rewrite(region);
      const auto reading = op.is(OpKind::Parameter) ? readings.find(op.attrs.string("name")) : readings.end();
      emitter.set_location(op.location);
      emitter.keep(std::move(op));
      if (reading == readings.end()) continue;
      const size_t place = block.ops.size() - 1;
      const ValueId own = block.ops[place].results[0];
      const Type stored = module.type(own);
      ValueId read = narrowed(emitter, own, reading->first, reading->second, format, summary);
      if (read == kNoValue) continue;
      // A weight that the program only widens is not rounded to the file's type again first.
      const Values retyped = casts.before_casts(own);
      if (retyped.empty()) read = cast_to(emitter, read, stored.dtype);
      for (const ValueId id : retyped) module.value(id).type.dtype = module.type(read).dtype;
      module.value(read).type = stored;

      // The readers keep their value, with its name. Blocks need the whole depth, so the annotation stays
      // with them too.
      for (size_t at = place; at < block.ops.size(); ++at) {
        std::ranges::replace(block.ops[at].operands, own, read);
      }
      block.ops[place].results[0] = read;
      block.ops.back().results[0] = own;
    }
  };
  rewrite(module.body);
  return summary;
}

void store_narrowed_weights(Module& module, const LoadValues& load) {
  std::vector<Op*> makers;
  walk(module.body, [&](Op& op) {
    if (!op.def->has(kStandsForWeight) || !op.attrs.has("name") ||
        !module.weights.contains(op.attrs.string("name")))
      return;
    makers.push_back(&op);
  });
  // The narrowing is of the whole weight, however it is annotated.
  Module whole = module;
  for (Value& value : whole.values) value.sharding.reset();
  Values values;
  for (const Op* op : makers) values.push_back(op->results[0]);
  const std::vector<Tensor> tensors = load(whole, values);
  for (size_t i = 0; i < makers.size(); ++i) {
    Op& op = *makers[i];
    module.weights[op.attrs.string("name")] = tensors[i];
    op.def = find_op(op.name = "parameter");
    op.attrs = {{"name", op.attrs.string("name")}};
    op.operands.clear();
  }
  remove_dead_ops(module);
}

}  // namespace pirogue
