// Builds a module from a PIR file: resolves vectors of tensors, in-place ops, control flow and annotations.
// What concerns single operators is in pir_ops.cpp.

#include <algorithm>
#include <set>
#include <unordered_map>

#include "frontend/paddle/pir_ops.h"
#include "frontend/paddle/pir_training.h"
#include "frontend/paddle/readers.h"
#include "ir/importing.h"
#include "ir/states.h"

namespace pirogue {
namespace {

void walk(const PirBlock& block, const std::function<void(const PirOp&)>& visit) {
  for (const PirOp& op : block.ops) {
    visit(op);
    for (const PirBlock& region : op.regions) walk(region, visit);
  }
}

// The operand that an in-place op overwrites with its first result.
std::optional<int64_t> overwritten_by(const PirOp& op) {
  const size_t index = op.name == "assign_out_" ? 1 : 0;
  // These write only what training needs.
  const bool keeps_input = op.name.ends_with("batch_norm_") || op.name == "rnn_" || op.name == "share_data_";
  if (!op.name.ends_with('_') || keeps_input || op.operands.size() <= index || op.results.empty())
    return std::nullopt;
  return op.operands[index];
}

class PirReader {
 public:
  PirReader(Module& module, const PirFile& file)
      : module_(module), program_(file.program), release_(file.release) {}

  void read() {
    survey();
    backward_ = find_backward(program_);
    if (backward_.gradients.empty()) stopped_ = find_stopped_values(program_);
    Emitter emitter(module_, module_.body);
    if (!read_ops(program_, emitter).empty()) fail("the program itself cannot yield");
    if (fetches_.empty() && !loss_) fetches_ = std::move(shadow_outputs_);
    if (loss_ && std::ranges::count(fetches_, loss_->name, &Fetch::name) == 0) fetches_.push_back(*loss_);
    emit_fetches(emitter, std::move(fetches_));
    std::map<ValueId, ValueId> last_values;
    for (const auto& [value, cell] : parameter_cells_) last_values[value] = contents_of({cell})[0];
    keep_between_runs(module_, std::move(last_values));
    if (!backward_.gradients.empty()) track_running_statistics(module_);
  }

 private:
  using Handler = void (PirReader::*)(const PirOp&, Emitter&);

  // The ops that are not simply operators.
  static Handler handler_of(std::string_view name) {
    constexpr std::pair<std::string_view, Handler> kHandlers[] = {
        {"builtin.parameter", &PirReader::read_source},
        {"data", &PirReader::read_source},
        {"feed", &PirReader::read_source},
        {"fetch", &PirReader::read_fetch},
        {"builtin.shadow_output", &PirReader::read_fetch},
        {"builtin.combine", &PirReader::read_combine},
        {"builtin.split", &PirReader::read_split},
        {"builtin.slice", &PirReader::read_split},
        {"if", &PirReader::read_if},
        {"while", &PirReader::read_while}};
    for (const auto& [known, handler] : kHandlers) {
      if (known == name) return handler;
    }
    return is_pir_gradient(name)    ? &PirReader::read_gradient
           : is_pir_optimizer(name) ? &PirReader::read_optimizer
                                    : nullptr;
  }

  void survey() {
    std::map<std::string, int> missing;
    walk(program_, [&](const PirOp& op) {
      used_.insert(op.operands.begin(), op.operands.end());
      if (op.name != "cf.yield" && handler_of(op.name) == nullptr && !has_pir_operator(op.name))
        ++missing[op.name];
    });
    refuse_missing_ops(module_.source, missing);
  }

  // A cell is one of Paddle's variables. An in-place op's result shares the cell of the operand that it
  // overwrites, so that a later read of either sees the change.
  size_t cell_of(int64_t id) const {
    const auto found = cell_by_id_.find(id);
    if (found == cell_by_id_.end()) fail("it reads the value {}, which nothing before it defines", id);
    return found->second;
  }

  void bind(int64_t id, size_t cell) {
    if (id != kAbsentPirValue && !cell_by_id_.emplace(id, cell).second)
      fail("the value {} is defined twice", id);
  }

  void define(int64_t id, PirOperand content) {
    cells_.push_back(std::move(content));
    bind(id, cells_.size() - 1);
  }

  // Valid until the next value is defined.
  const PirOperand& operand(int64_t id) const {
    static const PirOperand absent;
    if (id == kAbsentPirValue) return absent;
    const PirOperand& content = cells_[cell_of(id)];
    if (content.values.empty() && !content.is_vector)
      fail("it reads the value {}, which only training computes", id);
    return content;
  }

  ValueId tensor(int64_t id) const {
    const PirOperand& content = operand(id);
    if (content.is_vector || content.values.empty()) fail("the value {} is not a single tensor", id);
    return content.values[0];
  }

  ValueId first_operand(const PirOp& op) const {
    if (op.operands.empty()) fail("it has no operand");
    return tensor(op.operands[0]);
  }

  // Returns what the block yields.
  Values read_ops(const PirBlock& block, Emitter& emitter) {
    Values yields;
    for (const PirOp& op : block.ops) {
      emitter.set_location(op.location);
      first_new_ = static_cast<ValueId>(module_.values.size());
      located(op.location, "", [&] {
        if (op.name == "cf.yield") {
          for (const int64_t id : op.operands)
            yields.push_back(id == kAbsentPirValue ? kNoValue : tensor(id));
        } else {
          const Handler handler = handler_of(op.name);
          (this->*(handler != nullptr ? handler : &PirReader::read_operator))(op, emitter);
        }
      });
    }
    return yields;
  }

  // Gives a value its name and annotation.
  ValueId dress(ValueId value, const PirTensor& declared, const std::string& name, Emitter& emitter) {
    const bool annotated = declared.sharding && module_.type(value).kind == ValueKind::Dense &&
                           static_cast<int>(declared.sharding->dims.size()) == module_.type(value).rank();
    if (value < first_new_ && !annotated) return value;
    if (value < first_new_ && !module_.value(value).sharding) {
      module_.value(value).sharding = declared.sharding;  // so `shard_tensor` splits a weight where it lies
      return value;
    }
    if (value < first_new_) value = emitter.emit("assign", {value});
    module_.rename(value, name);
    if (declared.type) adopt_list_length(module_.value(value).type, *declared.type);
    if (annotated) module_.value(value).sharding = declared.sharding;
    return value;
  }

  // Hands `values` out to the op's results. Those that are left without one must not be read.
  void define_results(const PirOp& op, const Values& values, Emitter& emitter) {
    size_t next = 0;
    for (const PirValue& result : op.results) {
      PirOperand content{.is_vector = result.is_vector};
      for (size_t i = 0; i < result.tensors.size() && next < values.size(); ++i, ++next) {
        if (values[next] == kNoValue) continue;
        std::string name = fmt::format("{}_{}", plain_name(op.name), result.id);
        if (result.is_vector) name += fmt::format(".{}", i);
        const Type& type = module_.type(values[next]);
        const bool stops =
            stopped_.contains(result.id) && is_float(type.dtype) && type.kind == ValueKind::Dense;
        content.values.push_back(dress(stops ? emitter.emit("stop_gradient", {values[next]}) : values[next],
                                       result.tensors[i], name, emitter));
      }
      const std::optional<int64_t> target = &result == &op.results[0] ? overwritten_by(op) : std::nullopt;
      if (target) {
        cells_[cell_of(*target)] = std::move(content);
        bind(result.id, cell_of(*target));
      } else {
        define(result.id, std::move(content));
      }
    }
  }

  PirCall call_of(const PirOp& op) {
    if (!op.regions.empty()) fail("it takes no regions");
    PirCall call{op, release_};
    for (const int64_t id : op.operands) {
      operand_count_ += call.operands.emplace_back(operand(id)).values.size();
      if (operand_count_ > kMaxPaddleOperands)
        fail("a program's ops may have {} operands in all", kMaxPaddleOperands);
    }
    return call;
  }

  void read_operator(const PirOp& op, Emitter& emitter) {
    PirCall call = call_of(op);
    if (&op == backward_.seed) {
      loss_ = {std::numeric_limits<int64_t>::max(), "loss", first_operand(op), op.location};
      emit_finite_check(emitter, loss_->value, "the loss");
    }
    const auto varied = backward_.varied.find(&op);
    if (varied != backward_.varied.end()) {
      // Its gradient op passes through this op alone, so the operands get names that nothing else reads.
      for (const size_t place : varied->second) {
        for (ValueId& value : call.operands[place].values) value = emitter.emit("assign", {value});
      }
    }
    const Values results = emit_pir_operator(call, emitter);
    if (varied != backward_.varied.end()) forward_calls_[&op] = {call.operands, results};
    define_results(op, results, emitter);
    require_value_count(module_.values.size());
  }

  void read_gradient(const PirOp& op, Emitter& emitter) {
    if (depth_ > 0)
      fail(
          "{}: a gradient in a loop or a branch is unsupported; save the forward program, and train it with "
          "--minimize",
          op.name);
    const PirBackward::Gradient& gradient = backward_.gradients.at(&op);
    const auto forward = forward_calls_.find(gradient.forward);
    if (forward == forward_calls_.end() || gradient.result >= forward->second.results.size())
      fail("{}: it is unsupported here", op.name);
    Values operands = {forward->second.results[gradient.result], tensor(gradient.given)};
    std::vector<PirOperand> sources(op.results.size());
    for (size_t i = 0; i < sources.size(); ++i) {
      if (op.results[i].id != kAbsentPirValue) sources[i] = forward->second.operands[gradient.operands[i]];
      operands.insert(operands.end(), sources[i].values.begin(), sources[i].values.end());
    }
    const Values found = emitter.emit_all("pullback", operands);
    auto next = found.begin();
    for (size_t i = 0; i < sources.size(); ++i) {
      for (ValueId& value : sources[i].values)
        module_.rename(value = *next++, fmt::format("{}_{}", op.name, op.results[i].id));
      define(op.results[i].id, std::move(sources[i]));
    }
  }

  // It changes its operands. Its results only name them again, and nothing reads them.
  void read_optimizer(const PirOp& op, Emitter& emitter) {
    if (depth_ > 0) fail("{}: it is unsupported in a loop or a branch", op.name);
    for (const auto& [place, value] : emit_pir_optimizer(call_of(op), emitter))
      cells_[cell_of(op.operands[place])] = {{value}};
  }

  void read_source(const PirOp& op, Emitter& emitter) {
    const std::string& name = op.attrs.string("name");
    if (op.results.size() != 1 || op.results[0].is_vector || !op.results[0].tensors[0].type) {
      fail("'{}' is not a tensor of a type that Pirogue has", name);
    }
    const PirTensor& declared = op.results[0].tensors[0];
    const bool is_weight = op.attrs.has("persistable") && op.attrs.ints("persistable") == Ints{1};
    if (op.name == "builtin.parameter" && !is_weight) {
      // No weight file holds it: it is scratch memory, such as the state of an rnn's dropout.
      return define(op.results[0].id, {{emit_placeholder(emitter, *declared.type)}});
    }
    Op source;
    source.name = is_weight ? "parameter" : "data";
    source.attrs = {{"name", name}};
    if (!is_weight) source.attrs = {{"name", name}, {"flexible", true}, {"lod_level", declared.lod_level}};
    const ValueId value = emitter.add(std::move(source), {*declared.type})[0];
    define(op.results[0].id, {{dress(value, declared, name, emitter)}});
    if (is_weight && depth_ == 0) parameter_cells_[value] = cells_.size() - 1;
  }

  void read_fetch(const PirOp& op, Emitter& /*emitter*/) {
    if (depth_ > 0) fail("it cannot stand inside a region");
    const ValueId value = first_operand(op);
    if (op.name == "fetch") {
      const int64_t column = op.attrs.has("col") ? op.attrs.integer("col") : 0;
      fetches_.push_back({column, op.attrs.string("name"), value, op.location});
    } else {
      shadow_outputs_.push_back({0, op.attrs.string("output_name"), value, op.location});
    }
    for (const PirValue& result : op.results) define(result.id, {{value}});
  }

  void read_combine(const PirOp& op, Emitter& /*emitter*/) {
    if (op.results.size() != 1) fail("it has one result, not {}", op.results.size());
    PirOperand vector{.is_vector = true};
    for (const int64_t id : op.operands) vector.values.push_back(tensor(id));
    define(op.results[0].id, std::move(vector));
  }

  void read_split(const PirOp& op, Emitter& /*emitter*/) {
    if (op.operands.size() != 1) fail("it has one operand, not {}", op.operands.size());
    const int64_t first = op.name == "builtin.slice" ? op.attrs.integer("index") : 0;
    if (first < 0) fail("there is no item {}", first);
    for (size_t i = 0; i < op.results.size(); ++i) {
      const Values& items = operand(op.operands[0]).values;
      const bool computed = first + i < items.size();
      define(op.results[i].id, computed ? PirOperand{{items[first + i]}} : PirOperand{});
    }
  }

  // The cells from outside that the op's regions overwrite. They become further results of the op.
  std::vector<size_t> cells_changed_in(const PirOp& op) const {
    std::set<size_t> changed;
    for (const PirBlock& region : op.regions) {
      walk(region, [&](const PirOp& inner) {
        const std::optional<int64_t> target = overwritten_by(inner);
        if (target && cell_by_id_.contains(*target)) changed.insert(cell_of(*target));
      });
    }
    return {changed.begin(), changed.end()};
  }

  Values contents_of(const std::vector<size_t>& cells) const {
    Values values;
    for (const size_t cell : cells) {
      if (cells_[cell].values.size() != 1) fail("only a single tensor can be changed in place");
      values.push_back(cells_[cell].values[0]);
    }
    return values;
  }

  void read_region(const PirBlock& block, const std::vector<size_t>& changed, OpenRegion& region,
                   Emitter& outer) {
    Emitter inside(outer, region.block);
    ++depth_;
    region.yields = read_ops(block, inside);
    --depth_;
    for (const ValueId value : contents_of(changed)) region.yields.push_back(value);
  }

  std::vector<bool> results_used(const PirOp& op, size_t further) const {
    std::vector<bool> used;
    for (const PirValue& result : op.results) {
      if (result.is_vector) fail("it cannot give a vector of tensors");
      used.push_back(result.id != kAbsentPirValue && used_.contains(result.id));
    }
    used.resize(used.size() + further, true);
    return used;
  }

  void finish_control_flow(const PirOp& op, const Values& results, const std::vector<size_t>& changed,
                           Emitter& emitter) {
    define_results(op, results, emitter);
    for (size_t i = 0; i < changed.size(); ++i) cells_[changed[i]] = {{results[op.results.size() + i]}};
  }

  void read_if(const PirOp& op, Emitter& emitter) {
    if (op.regions.size() != 2) fail("it needs two regions, not {}", op.regions.size());
    const ValueId condition = first_operand(op);
    const std::vector<size_t> changed = cells_changed_in(op);
    const Values before = contents_of(changed);
    OpenRegion branches[2];
    for (int side = 0; side < 2; ++side) {
      for (size_t i = 0; i < changed.size(); ++i) cells_[changed[i]] = {{before[i]}};
      read_region(op.regions[side], changed, branches[side], emitter);
    }
    first_new_ = static_cast<ValueId>(module_.values.size());
    const Values results = emit_if(emitter, condition, std::move(branches[0]), std::move(branches[1]),
                                   results_used(op, changed.size()));
    finish_control_flow(op, results, changed, emitter);
  }

  void read_while(const PirOp& op, Emitter& emitter) {
    if (op.regions.size() != 1) fail("it needs one region, not {}", op.regions.size());
    const ValueId condition = first_operand(op);
    const std::vector<PirValue>& arguments = op.regions[0].arguments;
    if (arguments.size() + 1 != op.operands.size()) {
      fail("it carries {} values, but its body takes {}", op.operands.size() - 1, arguments.size());
    }
    const std::vector<size_t> changed = cells_changed_in(op);
    Values initial;
    OpenRegion body;
    const auto carry = [&](ValueId value, const std::string& name) {
      initial.push_back(value);
      body.block.arguments.push_back(module_.add_value(module_.type(value), name));
      return PirOperand{{body.block.arguments.back()}};
    };
    for (size_t i = 0; i < arguments.size(); ++i) {
      define(arguments[i].id, carry(tensor(op.operands[i + 1]), fmt::format("carried_{}", i)));
    }
    const Values before = contents_of(changed);
    for (size_t i = 0; i < changed.size(); ++i)
      cells_[changed[i]] = carry(before[i], module_.value(before[i]).name);
    read_region(op.regions[0], changed, body, emitter);
    first_new_ = static_cast<ValueId>(module_.values.size());
    const Values results =
        emit_while(emitter, condition, std::move(initial), std::move(body), results_used(op, changed.size()));
    finish_control_flow(op, results, changed, emitter);
  }

  Module& module_;
  const PirBlock& program_;
  const int64_t release_;
  std::set<int64_t> used_;  // the values that some op reads
  std::vector<PirOperand> cells_;
  std::unordered_map<int64_t, size_t> cell_by_id_;
  std::map<ValueId, size_t> parameter_cells_;
  ValueId first_new_ = 0;  // values from here on were made for the op at hand
  int depth_ = 0;
  size_t operand_count_ = 0;
  struct ForwardCall {
    std::vector<PirOperand> operands;
    Values results;
  };
  PirBackward backward_;
  std::set<int64_t> stopped_;
  std::map<const PirOp*, ForwardCall> forward_calls_;
  std::optional<Fetch> loss_;

  std::vector<Fetch> fetches_;
  std::vector<Fetch> shadow_outputs_;  // the outputs of a program with no fetch op
};

}  // namespace

Module read_pir_program(std::string_view text, const std::string& source) {
  Module module;
  module.source = source;
  const PirFile file = decode_pir_file(text, module);
  located(source, "", [&] { PirReader(module, file).read(); });
  return module;
}

}  // namespace pirogue
