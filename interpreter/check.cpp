#include "interpreter/check.h"

#include <cmath>
#include <unordered_set>

#include "interpreter/compare.h"
#include "interpreter/model_impl.h"
#include "interpreter/thread_ranks.h"
#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "passes/expansion.h"
#include "passes/precision.h"

namespace pirogue {
namespace {

Module on_one_device(Module module) {
  module.meshes.clear();
  for (Value& value : module.values) value.sharding.reset();
  return module;
}

// Runs a global program, and returns its outputs and after them the values `watched`.
std::vector<Tensor> run(Module module, const Values& watched, const Machine& machine, const Inputs& inputs) {
  Emitter emitter(module, module.body);
  for (const ValueId id : watched) emitter.emit("fetch", {id}, {{"name", fmt::format("\x01{}", id)}});
  ThreadRanks ranks(machine, module.rank_count());
  ranks.use(std::make_shared<Plan>(make_plan(module, machine)));
  return ranks.run(inputs);
}

// The CPU is the reference for every device, and it shares no loaded weight with the program under test.
std::vector<Tensor> run_reference(Module module, const Values& watched, const Machine& machine,
                                  const Inputs& inputs) {
  return run(std::move(module), watched, cpu_machine(machine.kernels, machine.threads), inputs);
}

// By value. With no tolerance given, a value is held to the least precise type that it was computed in.
Floats tolerances_of(const Module& module, Precision precision, std::optional<double> given) {
  Floats tolerances(module.values.size(), given.value_or(0));
  if (given) return tolerances;
  Floats passed_on(module.values.size());  // inputs are exact, whatever their type
  for (const Op& op : module.body.ops) {
    double inherited = 0;
    const auto note_rounding = [&](const Op& part) {
      if (!is_product(part) || part.results.empty()) return;
      const DType dtype = module.type(part.results[0]).dtype;
      const bool is_tf32 = precision == Precision::TF32 && dtype == DType::F32;  // which has f16's digits
      inherited = std::max(inherited, default_tolerance(is_tf32 ? DType::F16 : dtype));
    };
    note_rounding(op);
    for (const Block& region : op.regions) walk(region, note_rounding);
    for (const ValueId id : values_read_by(op)) inherited = std::max(inherited, passed_on[id]);
    for (const ValueId id : op.results) {
      const double own = default_tolerance(module.type(id).dtype);
      tolerances[id] = own > 0 ? std::max(own, inherited) : 0;
      if (!op.operands.empty()) passed_on[id] = tolerances[id];
    }
  }
  return tolerances;
}

// The dim along which result `index` of `op` holds places in its first operand, if it does.
std::optional<int> ranked_dim(const Op& op, size_t index, int rank) {
  const bool is_arg = op.name == "argmax" || op.name == "argmin";
  if (is_arg ? index != 0 : (op.name != "topk" && op.name != "argsort") || index != 1) return std::nullopt;
  if (!op.attr_operands.empty() || rank == 0) return std::nullopt;
  const int64_t axis = op.attrs.integer("axis");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

// Whether the two choices of indices pick scores that are equal within the tolerance.
bool scores_tie(const Op& op, int dim, const Tensor& scores, const Tensor& actual, const Tensor& expected,
                double tolerance) {
  if (!is_float(scores.dtype()) || actual.size() != expected.size()) return false;
  const bool flat = op.attrs.has("flatten") && op.attrs.flag("flatten");
  const int64_t length = flat ? scores.size() : scores.shape()[dim];
  const int64_t inner = flat ? 1 : strides_of(scores.shape())[dim];
  const int64_t picks = actual.size() / (scores.size() / length);
  const std::vector<double> numbers = to_doubles(scores);
  const double allowed = allowed_error(scores, tolerance);
  const Ints mine = to_ints(actual);
  const Ints theirs = to_ints(expected);
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (mine[i] == theirs[i]) continue;
    if (mine[i] < 0 || mine[i] >= length) return false;
    const double* line = &numbers[i / (picks * inner) * length * inner + i % inner];
    if (!(std::fabs(line[mine[i] * inner] - line[theirs[i] * inner]) <= allowed)) return false;
  }
  return true;
}

// Compares a sharded program with its one-device form value by value.
class Diagnosis {
 public:
  Diagnosis(Module specialized, const Machine& machine, const Inputs& inputs, const Floats& tolerances)
      : single_(on_one_device(specialized)),
        sharded_(std::move(specialized)),
        machine_(machine),
        inputs_(inputs),
        tolerances_(tolerances) {
    shard_module(sharded_);
    std::unordered_set<ValueId> defined;
    for (const Op& op : sharded_.body.ops) defined.insert(op.results.begin(), op.results.end());
    for (const Op& op : single_.body.ops) {
      for (const ValueId id : op.results) {
        if (!defined.contains(id)) continue;
        places_[id] = ops_named(single_, "fetch").size() + watched_.size();
        watched_.push_back(id);
      }
    }
    Machine on_threads = machine_;  // the other processes of a job take no part in the check
    on_threads.job.reset();
    actual_ = run(sharded_, watched_, on_threads, inputs_);
  }

  // Describes the first op that differs; empty if none does. Where indices differ only because their
  // scores tie, the one-device program goes on with the sharded one's.
  std::string first_difference() {
    for (size_t from = 0;;) {
      expected_ = run_reference(single_, watched_, machine_, inputs_);
      const auto [position, index, difference] = scan(from);
      if (!difference.first) return {};
      if (!adopt_tie(position, index)) return describe(single_.body.ops[position], index, difference);
      from = position + 1;
    }
  }

  bool adopted_ties() const { return adopted_ties_; }
  // The one-device program's outputs, followed by other values.
  const std::vector<Tensor>& expected() const { return expected_; }

 private:
  std::tuple<size_t, size_t, Difference> scan(size_t from) const {
    for (size_t position = from; position < single_.body.ops.size(); ++position) {
      const Values& results = single_.body.ops[position].results;
      for (size_t index = 0; index < results.size(); ++index) {
        const auto place = places_.find(results[index]);
        if (place == places_.end()) continue;
        Difference difference =
            compare(actual_[place->second], expected_[place->second], tolerances_[results[index]]);
        if (difference.first) return {position, index, std::move(difference)};
      }
    }
    return {};
  }

  bool adopt_tie(size_t position, size_t index) {
    const Op op = single_.body.ops[position];
    if (op.operands.empty() || !places_.contains(op.operands[0])) return false;
    const Tensor& scores = expected_[places_.at(op.operands[0])];
    const ValueId indices = op.results[index];
    const Tensor& chosen = actual_[places_.at(indices)];
    const std::optional<int> dim = ranked_dim(op, index, static_cast<int>(scores.shape().size()));
    if (!dim ||
        !scores_tie(op, *dim, scores, chosen, expected_[places_.at(indices)], tolerances_[op.operands[0]]))
      return false;

    single_.body.ops[position].results[index] = single_.add_value(single_.type(indices));
    single_.body.ops.insert(single_.body.ops.begin() + static_cast<int64_t>(position) + 1,
                            constant_op(chosen, indices, op.location));
    return adopted_ties_ = true;
  }

  std::string describe(const Op& op, size_t index, const Difference& difference) const {
    const Value& value = sharded_.value(op.results[index]);
    return fmt::format("{}: {}: %{} is the first value that differs from one device, on rank {}: {}",
                       op.location, op.name, value.name, holder_of(value, *difference.first),
                       difference.description);
  }

  static int holder_of(const Value& value, int64_t flat) {
    if (!value.sharding || !value.type.is_static() || flat < 0) return 0;
    const Shape index = unravel(flat, value.type.shape);
    for (const int rank : value.sharding->mesh->ranks()) {
      const Box box = *box_of(value.type.shape, *value.sharding, rank);
      const auto holds = [](const Range& range, int64_t at) { return at >= range.begin && at < range.end; };
      if (std::equal(box.begin(), box.end(), index.begin(), holds)) return rank;
    }
    return 0;
  }

  Module single_;
  Module sharded_;
  const Machine& machine_;
  const Inputs& inputs_;
  const Floats& tolerances_;
  Values watched_;
  std::unordered_map<ValueId, size_t> places_;  // in `actual_` and `expected_`
  std::vector<Tensor> actual_;
  std::vector<Tensor> expected_;
  bool adopted_ties_ = false;
};

CheckResult compare_outputs(const Module& module, const std::vector<Tensor>& actual,
                            const std::vector<Tensor>& expected, const Floats& tolerances) {
  CheckResult result;
  const std::vector<const Op*> fetches = ops_named(module, "fetch");
  for (size_t i = 0; i < fetches.size(); ++i) {
    const Difference difference = compare(actual.at(i), expected[i], tolerances[fetches[i]->operands[0]]);
    result.max_abs_error = std::max(result.max_abs_error, difference.max_abs_error);
    if (!difference.first || !result.passed) continue;
    result.passed = false;
    result.message = fmt::format("{}: the output '{}' differs from one device: {}", fetches[i]->location,
                                 fetches[i]->attrs.string("name"), difference.description);
  }
  return result;
}

}  // namespace

CheckResult check_against_one_device(const Model::Impl& model, const Inputs& inputs,
                                     const std::vector<Tensor>& outputs, std::optional<double> tolerance) {
  const Module specialized = model.specialized(model.types_of(inputs));
  const Floats tolerances = tolerances_of(specialized, model.machine().precision, tolerance);
  CheckResult result =
      compare_outputs(specialized, outputs,
                      run_reference(on_one_device(specialized), {}, model.machine(), inputs), tolerances);
  if (result.passed) return result;

  Diagnosis diagnosis(specialized, model.machine(), inputs, tolerances);
  const std::string first = diagnosis.first_difference();
  if (diagnosis.adopted_ties())
    result = compare_outputs(specialized, outputs, diagnosis.expected(), tolerances);
  if (!result.passed && !first.empty()) result.message = first;
  return result;
}

CheckResult check_against_one_device(const Program& program, const CompileOptions& options,
                                     const Inputs& inputs, const std::vector<Tensor>& outputs,
                                     std::optional<double> tolerance) {
  return check_against_one_device(*Model(program, options).impl(), inputs, outputs, tolerance);
}

}  // namespace pirogue
