// Puts a ProgramDesc into SSA form. Each op becomes `legacy.<type>`, with the attributes that the file gives
// it and two more, `input_slots` and `output_slots`, which name the slot of each operand and result. If
// the file says that Paddle 1 or 3 wrote it, `paddle_release` is a third.
//
// A sub-block becomes a region, and the outer variables that it assigns become the op's results:
//   legacy.while(condition, initial...)              takes the variables; yields the condition and them
//   legacy.conditional_block(condition, earlier...)  yields the variables
// A variable that has no value before the op is `none` among the operands.

#include <algorithm>
#include <set>
#include <utility>

#include "frontend/paddle/program_desc.h"
#include "frontend/paddle/readers.h"
#include "ir/paddle_releases.h"

namespace pirogue {
namespace {

// Each variable's latest value.
class Bindings {
 public:
  // kNoValue if it has none.
  ValueId find(const std::string& name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? kNoValue : found->second;
  }
  bool contains(const std::string& name) const { return find(name) != kNoValue; }
  void set(const std::string& name, ValueId value) {
    ValueId& place = values_.try_emplace(name, kNoValue).first->second;
    changes_.emplace_back(&place, std::exchange(place, value));
  }

  // A sub-block's assignments end with it: `undo_to` takes back those since a `mark`.
  size_t mark() const { return changes_.size(); }
  void undo_to(size_t mark) {
    for (; changes_.size() > mark; changes_.pop_back()) *changes_.back().first = changes_.back().second;
  }

 private:
  std::map<std::string, ValueId> values_;
  std::vector<std::pair<ValueId*, ValueId>> changes_;  // the place, and what it held
};

bool is_identifier(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto fits = [&](char c) {
    return is_digit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  return !name.empty() && !is_digit(name[0]) && std::all_of(name.begin(), name.end(), fits);
}

// Notes that Paddle's own tools leave on any op. Names that are not identifiers are such notes too.
bool is_bookkeeping(std::string_view attr) {
  constexpr std::string_view kNames[] = {"op_callstack",  "op_device",      "op_namescope",     "op_role",
                                         "op_role_var",   "use_cudnn",      "mkldnn_data_type", "use_mkldnn",
                                         "use_quantizer", "with_quant_attr"};
  return !is_identifier(attr) || std::find(std::begin(kNames), std::end(kNames), attr) != std::end(kNames);
}

const Strings& variables_in(const std::vector<SlotDesc>& slots, std::string_view name) {
  static const Strings none;
  const auto found =
      std::find_if(slots.begin(), slots.end(), [&](const SlotDesc& s) { return s.name == name; });
  return found == slots.end() ? none : found->variables;
}

const std::string& only_variable(const std::vector<SlotDesc>& slots, std::string_view name) {
  const Strings& variables = variables_in(slots, name);
  if (variables.size() != 1) fail("its slot {} must hold one variable, not {}", name, variables.size());
  return variables[0];
}

int64_t column_of(const OpDesc& op) { return op.attrs.has("col") ? op.attrs.integer("col") : 0; }

class LegacyReader {
 public:
  LegacyReader(ProgramDesc program, const std::string& source)
      : program_(std::move(program)), entered_(program_.blocks.size()) {
    module_.source = source;
  }

  Module read() && {
    Emitter emitter(module_, module_.body, module_.source);
    enter(0);
    read_inputs(emitter);
    read_parameters(emitter);
    read_ops(emitter);
    emit_fetches(emitter, std::move(fetches_));
    std::map<ValueId, ValueId> last_values;
    for (const Op* parameter : ops_of(module_, OpKind::Parameter))
      last_values[parameter->results[0]] = bindings_.find(parameter->attrs.string("name"));
    keep_between_runs(module_, std::move(last_values));
    return std::move(module_);
  }

 private:
  void enter(int64_t block) {
    if (block < 0 || block >= static_cast<int64_t>(program_.blocks.size())) {
      fail("it names block {}, but the file has {}; it may be cut short", block, program_.blocks.size());
    }
    if (entered_[block]) fail("block {} belongs to another op already", block);
    if (open_blocks_.size() > kMaxPaddleNesting) fail("blocks may nest {} deep at most", kMaxPaddleNesting);
    entered_[block] = true;
    open_blocks_.push_back(block);
  }

  Location location_of(size_t index) const {
    const int64_t block = open_blocks_.back();
    const std::string& type = program_.blocks[block].ops[index].type;
    return fmt::format("{}: {}op {} ({})", module_.source, block == 0 ? "" : fmt::format("block {}, ", block),
                       index, is_identifier(type) ? type : to_string(Attribute(type)));
  }

  const VarDesc* find_variable(std::string_view name) const {
    for (auto block = open_blocks_.rbegin(); block != open_blocks_.rend(); ++block) {
      const auto& variables = program_.blocks[*block].variables;
      if (const auto found = variables.find(name); found != variables.end()) return &found->second;
    }
    return nullptr;
  }

  bool holds_data(std::string_view name) const {
    const VarDesc* variable = find_variable(name);
    return variable == nullptr || variable->type;
  }

  // Exporters prune the declarations of outputs that nothing reads, so there may be none.
  Type declared_type(std::string_view name) const {
    const VarDesc* variable = find_variable(name);
    return variable != nullptr && variable->type ? *variable->type : Type{};
  }

  // Emits a `data` or a `parameter`.
  void declare(Emitter& emitter, std::string_view kind, const std::string& name, const VarDesc& variable,
               Attrs attrs) {
    if (variable.unknown_dtype) {
      fail_at(emitter.location(), "'{}' has the element type {}, which Pirogue lacks", name,
              *variable.unknown_dtype);
    }
    Op op;
    op.name = kind;
    op.attrs = std::move(attrs);
    op.attrs.set("name", name);
    const ValueId value = emitter.add(std::move(op), {*variable.type})[0];
    module_.rename(value, name);
    bindings_.set(name, value);
  }

  void read_inputs(Emitter& emitter) {
    const std::vector<OpDesc>& ops = program_.blocks[0].ops;
    std::multimap<int64_t, size_t> feeds;
    for (size_t i = 0; i < ops.size(); ++i) {
      if (ops[i].type == "feed") located(location_of(i), "", [&] { feeds.emplace(column_of(ops[i]), i); });
    }
    for (const auto& feed : feeds) {
      emitter.set_location(location_of(feed.second));
      located(emitter.location(), "", [&] {
        const std::string& name = only_variable(ops[feed.second].outputs, "Out");
        const VarDesc* variable = find_variable(name);
        if (variable == nullptr || !variable->type) fail("the input '{}' is not declared as a tensor", name);
        if (bindings_.contains(name)) return;
        declare(emitter, "data", name, *variable, {{"flexible", true}, {"lod_level", variable->lod_level}});
      });
    }
  }

  // Those that no op reads are kept too: a combined weight file holds them.
  void read_parameters(Emitter& emitter) {
    for (const BlockDesc& block : program_.blocks) {
      for (const auto& [name, variable] : block.variables) {
        if (!variable.persistable || !variable.type || bindings_.contains(name)) continue;
        emitter.set_location(fmt::format("{}: variable {}", module_.source, name));
        declare(emitter, "parameter", name, variable, {});
      }
    }
  }

  void read_ops(Emitter& emitter) {
    const BlockDesc& block = program_.blocks[open_blocks_.back()];
    create_arrays(block, emitter);
    for (size_t i = 0; i < block.ops.size(); ++i) {
      emitter.set_location(location_of(i));
      located(location_of(i), "", [&] { read_op(block.ops[i], emitter); });
    }
  }

  // A tensor array needs no op to make it: it starts empty each time that its block runs.
  void create_arrays(const BlockDesc& block, Emitter& emitter) {
    for (const auto& [name, variable] : block.variables) {
      if (!variable.type || variable.type->kind != ValueKind::List || bindings_.contains(name)) continue;
      emitter.set_location(fmt::format("{}: variable {}", module_.source, name));
      Op op;
      op.name = "legacy.create_array";
      op.attrs = {{"dtype", variable.type->dtype}, {"item_rank", variable.type->rank()}};
      add(std::move(op), {}, {"Out"}, {name}, emitter);
    }
  }

  void read_op(const OpDesc& desc, Emitter& emitter) {
    if (!is_identifier(desc.type)) fail("this is not the name of an op");
    if (desc.type == "feed" || desc.type == "fetch") {
      if (open_blocks_.size() > 1) fail("it cannot stand in a sub-block");
      if (desc.type == "feed") return;
      const std::string& name = only_variable(desc.inputs, "X");
      return fetches_.push_back({column_of(desc), name, value_of(name), emitter.location()});
    }
    Op op;
    op.name = "legacy." + desc.type;
    for (const auto& [name, value] : desc.attrs) {
      if (!is_bookkeeping(name)) op.attrs.set(name, value);
    }
    const int64_t release = program_.release;
    if (release > 0 && (release < paddle_release(2, 0) || release >= paddle_release(3, 0)))
      op.attrs.set("paddle_release", release);
    if (desc.type == "while" || desc.type == "conditional_block" || desc.type == "conditional_block_infer") {
      read_control_flow(desc, std::move(op), emitter);
    } else {
      read_plain_op(desc, std::move(op), emitter);
    }
  }

  ValueId value_of(const std::string& name) const {
    const ValueId value = bindings_.find(name);
    if (value == kNoValue)
      fail("it reads '{}', which is no input or parameter, and which no op has written", name);
    return value;
  }

  void read_plain_op(const OpDesc& desc, Op op, Emitter& emitter) {
    Strings input_slots, output_slots, outputs;
    for (const SlotDesc& slot : desc.inputs) {
      for (const std::string& name : slot.variables) {
        // An op of another kind with a sub-block is refused later, by name; it may list its block's
        // variables.
        if (!holds_data(name) || (!desc.sub_blocks.empty() && !bindings_.contains(name))) continue;
        op.operands.push_back(value_of(name));
        input_slots.push_back(slot.name);
      }
    }
    for (const SlotDesc& slot : desc.outputs) {
      for (const std::string& name : slot.variables) {
        if (!holds_data(name)) continue;
        outputs.push_back(name);
        output_slots.push_back(slot.name);
      }
    }
    if (desc.type == "write_to_array") {  // it changes the array that it names as its output
      op.operands.push_back(value_of(only_variable(desc.outputs, "Out")));
      input_slots.emplace_back("Array");
    }
    add(std::move(op), std::move(input_slots), std::move(output_slots), outputs, emitter);
  }

  // The variables from outside that the sub-block of `op` assigns. A nested op lists those of its own block.
  Strings assigned_by(const OpDesc& op) const {
    const BlockDesc& block = program_.blocks[op.sub_blocks[0]];
    const Strings& outputs = variables_in(op.outputs, "Out");
    const std::set<std::string> listed(outputs.begin(), outputs.end());
    std::set<std::string> assigned;
    for (const OpDesc& inner : block.ops) {
      for (const SlotDesc& slot : inner.outputs) {
        for (const std::string& name : slot.variables) {
          const bool is_outer =
              (bindings_.contains(name) && !block.variables.contains(name)) || listed.contains(name);
          if (is_outer && holds_data(name)) assigned.insert(name);
        }
      }
    }
    return {assigned.begin(), assigned.end()};
  }

  void read_control_flow(const OpDesc& desc, Op op, Emitter& emitter) {
    const bool is_loop = desc.type == "while";
    const std::string condition_slot = is_loop ? "Condition" : "Cond";
    const std::string& condition = only_variable(desc.inputs, condition_slot);
    op.operands = {value_of(condition)};
    if (desc.sub_blocks.size() != 1) fail("it needs one sub-block, not {}", desc.sub_blocks.size());
    enter(desc.sub_blocks[0]);
    const Strings assigned = assigned_by(desc);
    Block& region = op.regions.emplace_back();
    const size_t outside = bindings_.mark();
    for (const std::string& name : assigned) {
      const ValueId before = bindings_.find(name);
      op.operands.push_back(before);
      if (!is_loop) continue;
      region.arguments.push_back(
          module_.add_value(before == kNoValue ? declared_type(name) : module_.type(before), name));
      bindings_.set(name, region.arguments.back());
    }
    Emitter inside(emitter, region);
    read_ops(inside);
    Values yields;
    if (is_loop) yields.push_back(value_of(condition));
    for (const std::string& name : assigned) yields.push_back(value_of(name));
    inside.set_location(emitter.location());
    inside.emit("yield", std::move(yields));
    open_blocks_.pop_back();
    bindings_.undo_to(outside);

    Strings input_slots(assigned.size() + 1, "Out");
    input_slots[0] = condition_slot;
    add(std::move(op), std::move(input_slots), Strings(assigned.size(), "Out"), assigned, emitter);
  }

  void add(Op op, Strings input_slots, Strings output_slots, const Strings& outputs, Emitter& emitter) {
    op.attrs.set("input_slots", std::move(input_slots));
    op.attrs.set("output_slots", std::move(output_slots));
    std::vector<Type> types;
    for (const std::string& name : outputs) types.push_back(declared_type(name));
    const Strings slots = op.attrs.strings("output_slots");
    const bool is_batch_norm = op.name.ends_with("batch_norm");
    const Values results = emitter.add(std::move(op), types);
    for (size_t i = 0; i < outputs.size(); ++i) {
      module_.rename(results[i], outputs[i]);
      // batch_norm names its statistics as outputs, but leaves them as they are at inference.
      if (is_batch_norm && (slots[i] == "MeanOut" || slots[i] == "VarianceOut")) continue;
      bindings_.set(outputs[i], results[i]);
    }
  }

  const ProgramDesc program_;
  Module module_;
  Bindings bindings_;
  std::vector<bool> entered_;         // by block
  std::vector<int64_t> open_blocks_;  // the outermost first
  std::vector<Fetch> fetches_;
};

}  // namespace

Module read_legacy_program(std::string_view bytes, const std::string& source) {
  return LegacyReader(decode_program_desc(bytes, source), source).read();
}

}  // namespace pirogue
