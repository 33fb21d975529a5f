#include "tests/suites/case_runner.h"

#include <cstdlib>

#include "interpreter/compile/model_impl.h"
#include "interpreter/inspect/compare.h"
#include "interpreter/thread_ranks.h"
#include "ir/text.h"
#include "passes/spmd/report.h"
#include "tests/suites/tested_device.h"

namespace pirogue::testing {

Inputs inputs_of(const Case& test_case, Random& random) {
  Inputs inputs;
  for (const Op* op : ops_of(test_case.module, OpKind::Data)) {
    const Value& value = test_case.module.value(op->results[0]);
    const Tensor& global = test_case.values.at(op->results[0]);
    const bool in_pieces = value.sharding && !random.one_in(4);
    if (in_pieces) {
      inputs.emplace(op->attrs.string("name"),
                     ShardedTensor(std::make_shared<Pieces>(random_pieces(random, global, *value.sharding))));
    } else {
      inputs.emplace(op->attrs.string("name"), global);
    }
  }
  return inputs;
}

// Within the usual tolerance of the largest value, or of 1 where the terms of a sum cancel.
std::string fault_in_outputs(const Case& test_case, const std::vector<Tensor>& outputs) {
  const std::vector<const Op*> fetches = ops_of(test_case.module, OpKind::Fetch);
  for (size_t i = 0; i < fetches.size(); ++i) {
    const Tensor& expected = test_case.values.at(fetches[i]->operands[0]);
    const Difference difference = compare(outputs.at(i), expected);
    if (difference.first &&
        difference.max_abs_error > allowed_error(scalar_of(1, expected.dtype()), std::nullopt)) {
      return fetches[i]->attrs.string("name") + ": " + difference.description;
    }
  }
  return {};
}

namespace {

std::string fault_in_bytes(const Module& sharded, const Ints& counted) {
  Ints foretold(counted.size());
  for (const MoveReport& move : report_moves(sharded)) {
    if (move.repeats || move.kind == "exchange_rows") return {};
    for (size_t rank = 0; rank < foretold.size(); ++rank) foretold[rank] += move.bytes_received[rank];
  }
  return foretold == counted
             ? ""
             : "the ranks received " + list_string(counted) + " bytes, not " + list_string(foretold);
}

std::string run_case(const Case& test_case) {
  Random random(test_case.seed);
  const CompileOptions options =
      on_tested_device({.threads = 1, .reference_kernels = random.one_in(2)}, test_case.seed);
  const Model::Impl model(test_case.module, machine_for(options));
  const bool keeps_pieces = random.one_in(4);
  const Inputs inputs = inputs_of(test_case, random);
  const Module sharded = model.sharded(model.types_of(inputs));

  ThreadRanks ranks(model.machine(), sharded.rank_count());
  ranks.use(std::make_shared<Executable>(compile(sharded, model.machine())));
  // A GPU's second run is from graphs.
  if (options.device != Device::Cpu && test_case.seed % 2 == 0) ranks.run(inputs);
  std::vector<Tensor> outputs;
  if (keeps_pieces) {
    for (const ShardedTensor& output : ranks.run_sharded(inputs)) outputs.push_back(output.gather());
  } else {
    outputs = ranks.run(inputs);
  }
  const std::string fault = fault_in_outputs(test_case, outputs);
  return fault.empty() ? fault_in_bytes(sharded, ranks.bytes_received()) : fault;
}

void remove_unused(Module& module) {
  remove_dead_ops(module);
  const std::vector<int> uses = count_uses(module);
  std::erase_if(module.body.ops, [&](const Op& op) { return op.name == "data" && uses[op.results[0]] == 0; });
}

// Op number `index` gone: an output is dropped, and any other op gives way to inputs with its values.
// Its operands are fetched in its place if `fetch_operands`.
Case without_op(Case smaller, size_t index, bool fetch_operands) {
  std::vector<Op>& ops = smaller.module.body.ops;
  const Op op = ops[index];
  ops.erase(ops.begin() + static_cast<int64_t>(index));
  const auto add = [&](const char* name, ValueId id, size_t at) {
    Op port;
    port.name = name;
    port.attrs = {{"name", fmt::format("{}{}_{}", name, id, index)}};
    (port.name == "data" ? port.results : port.operands) = {id};
    Emitter(smaller.module, smaller.module.body)
        .check(port, port.name == "data" ? std::vector{smaller.module.type(id)} : std::vector<Type>{});
    ops.insert(ops.begin() + static_cast<int64_t>(at), std::move(port));
  };
  for (const ValueId result : op.results) add("data", result, index);
  if (fetch_operands && !op.inputs().empty()) add("fetch", op.inputs()[0], ops.size());
  remove_unused(smaller.module);
  return smaller;
}

}  // namespace

// tests/mpi has its own.
[[gnu::weak]] std::string fault_in(const Case& test_case) {
  try {
    return run_case(test_case);
  } catch (const std::exception& error) {
    return error.what();
  }
}

[[gnu::weak]] std::optional<Model> tested_model(const Program& program, uint64_t seed) {
  return Model(program, on_tested_device({.threads = 1, .reference_kernels = seed % 4 == 3}, seed));
}

Case shrink(Case failing, const std::function<bool(const Case&)>& fails) {
  for (bool shrunk = true; shrunk;) {
    shrunk = false;
    for (size_t index = failing.module.body.ops.size(); index-- > 0;) {
      for (const bool fetch_operands : {false, true}) {
        if (index >= failing.module.body.ops.size()) break;
        const Op& op = failing.module.body.ops[index];
        const auto is_static = [&](ValueId id) { return failing.module.type(id).is_static(); };
        if (op.name == "data" || (fetch_operands && op.name == "fetch") ||
            !std::all_of(op.results.begin(), op.results.end(), is_static))
          break;
        Case smaller = without_op(failing, index, fetch_operands);
        if (!fails(smaller)) continue;
        failing = std::move(smaller);
        shrunk = true;
      }
    }
  }
  for (size_t id = 0; id < failing.module.values.size(); ++id) {
    if (!failing.module.values[id].sharding) continue;
    Case plainer = failing;
    plainer.module.values[id].sharding.reset();
    if (fails(plainer)) failing = std::move(plainer);
  }
  return failing;
}

std::string explain_fault(const Case& test_case) {
  if (fault_in(test_case).empty()) return {};
  const Case small = shrink(test_case, [](const Case& smaller) { return !fault_in(smaller).empty(); });
  return fmt::format("seed {}: {}\n{}", test_case.seed, fault_in(small), print_module(small.module));
}

int64_t setting(const char* name, int64_t usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoll(text) : usual;
}

}  // namespace pirogue::testing
