#include "interpreter/compile/executable.h"

#include <utility>

#include "interpreter/comm/job_impl.h"
#include "interpreter/compile/loader.h"
#include "interpreter/cpu/cpu_backend.h"
#include "interpreter/fingerprint.h"
#include "interpreter/pieces.h"
#include "ir/support/alignment.h"
#include "ir/text.h"
#include "kernels/cuda/target.h"
#include "passes/pipeline.h"

namespace pirogue {
namespace {

ValueId port_value(const Op& op) { return op.results.empty() ? op.operands[0] : op.results[0]; }

std::vector<Port> ports_of(const Module& module, OpKind kind) {
  std::vector<Port> ports;
  for (const Op* op : ops_of(module, kind)) {
    const Value& value = module.value(port_value(*op));
    if (kind == OpKind::State && !value.type.is_static()) {
      fail_at(op->location, "a state must have a fixed shape, and {} is not", to_string(value.type));
    }
    ports.push_back({op->attrs.string("name"), value.type,
                     value.sharding.value_or(on_first_rank(value.type.rank())), op->location});
  }
  return ports;
}

std::vector<LocalPort> local_ports(const Executable::Rank& rank, OpKind kind,
                                   const std::vector<Port>& ports) {
  std::map<std::string_view, size_t> indices;
  for (size_t i = 0; i < ports.size(); ++i) indices[ports[i].name] = i;
  std::vector<LocalPort> locals;
  for (const Op* op : ops_of(rank.program->module, kind)) {
    locals.push_back({indices.at(op->attrs.string("name")), port_value(*op)});
  }
  return locals;
}

void stage(Executable::Rank& rank, LocalPort& local) {
  local.spare_offset = rank.spare_bytes;
  rank.spare_bytes += whole_cache_lines(rank.program->module.type(local.value).byte_size());
}

Move from_global(const Port& port) {
  return {port.type.shape, Sharding::replicated(port.sharding.mesh, port.type.rank()), {port.sharding}};
}

std::optional<int64_t> byte_offset(const Port& port, int rank) {
  const std::optional<int64_t> offset = from_global(port).view_offset(rank);
  return offset ? std::optional(*offset * static_cast<int64_t>(byte_size(port.type.dtype))) : std::nullopt;
}

void place_input(const Port& port, int rank_id, Executable::Rank& rank, LocalPort& local) {
  local.global_offset = byte_offset(port, rank_id);
  if (local.global_offset) return;
  local.feed = cpu::Assembly(from_global(port), port.type.dtype, rank_id);
  stage(rank, local);
}

void place_output(const Port& port, int rank_id, Executable::Rank& rank, LocalPort& local) {
  const Sharding& sharding = port.sharding;
  const bool writes =
      sharding.partial.empty() && is_first_replica(sharding, sharding.mesh->position_of(rank_id));
  if (writes) local.global_offset = byte_offset(port, rank_id);
  if (local.global_offset) return;
  stage(rank, local);
  if (!writes) return;
  const Box box = *box_of(port.type.shape, sharding, rank_id);
  BoxSide global{0, strides_of(port.type.shape)};
  for (size_t dim = 0; dim < box.size(); ++dim) global.offset += box[dim].begin * global.strides[dim];
  local.drain =
      cpu::BoxCopy(shape_of(box), {0, strides_of(shape_of(box))}, global, byte_size(port.type.dtype));
}

void place_ports(const Executable& executable, int rank_id, bool writes_global_outputs,
                 Executable::Rank& rank) {
  rank.inputs = local_ports(rank, OpKind::Data, executable.inputs);
  rank.outputs = local_ports(rank, OpKind::Fetch, executable.outputs);
  for (LocalPort& local : rank.inputs) {
    if (executable.inputs[local.port].type.is_static())
      place_input(executable.inputs[local.port], rank_id, rank, local);
  }
  for (LocalPort& local : rank.outputs) {
    if (executable.outputs[local.port].type.is_static() && writes_global_outputs)
      place_output(executable.outputs[local.port], rank_id, rank, local);
  }
}

void check_new_states(const Module& global, const std::vector<Port>& states) {
  for (const Op* op : ops_of(global, OpKind::SetState)) {
    const Type& type = global.type(op->operands[0]);
    for (const Port& state : states) {
      if (state.name != op->attrs.string("name") || (type.is_static() && compatible(type, state.type)))
        continue;
      fail_at(op->location, "the state '{}' is {}, not {}", state.name, to_string(state.type),
              to_string(type));
    }
  }
}

}  // namespace

RankSet Machine::ranks(int count) const { return {count, threads, timeout_seconds, job}; }

Machine cpu_machine(const KernelLibrary& kernels, int threads) {
  return {kernels, make_cpu_backend(kernels), threads};
}

PassContext context_for(const KernelLibrary& kernels, std::map<std::string, Type> inputs) {
  const auto fold = [](const Signature& op, const std::vector<Tensor>& operands) {
    cpu::ThreadPool pool(1);
    return evaluate(reference_kernels(), op, operands, pool);
  };
  const auto load = [&kernels](const Module& module, const Values& values) {
    return load_values(module, values, kernels, 1);
  };
  return {.inputs = std::move(inputs), .evaluate = fold, .target = kernels.target, .load = load};
}

PassContext context_for(const CompileOptions& options, std::map<std::string, Type> inputs) {
  PassContext context =
      context_for(options.reference_kernels ? reference_kernels() : tuned_cpu_kernels(), std::move(inputs));
  if (options.device == Device::Cuda) context.target = kCudaTarget;
  context.precision = options.precision;
  return context;
}

PassContext Machine::context(std::map<std::string, Type> inputs) const {
  PassContext context = context_for(kernels, std::move(inputs));
  context.target = backend->target();
  context.target.prefetches |= job != nullptr;
  context.precision = precision;
  return context;
}

std::vector<Port> state_ports(const Module& global, const std::vector<Module>& saved) {
  std::vector<Port> ports = ports_of(global, OpKind::State);
  std::map<std::string_view, Port*> by_name;
  for (Port& port : ports) (by_name[port.name] = &port)->outer_shape = port.type.shape;
  for (const Module& module : saved.empty() ? std::span(&global, 1) : std::span(saved)) {
    for (const Op* op : ops_of(module, OpKind::State)) {
      Port& port = *by_name.at(op->attrs.string("name"));
      if (!op->attrs.ints("outer_shape").empty()) port.outer_shape = op->attrs.ints("outer_shape");
      if (!takes_weight(*op)) continue;
      const auto weight = module.weights.find(port.name);
      if (weight == module.weights.end())
        fail_at(op->location, "there is no weight for '{}': give a weights file", port.name);
      if (!is_dense_of({weight->second.dtype(), port.outer_shape}, weight->second.with_lod({})))
        fail_at(op->location, "'{}' has the shape {} in the program, but its weight is {}", port.name,
                shape_string(port.outer_shape), to_string(type_of(weight->second)));
      port.first = weight->second;
    }
  }
  return ports;
}

Executable compile(Module global, const Machine& machine, Verify verify, const std::vector<Module>& saved) {
  Executable executable{.inputs = ports_of(global, OpKind::Data),
                        .outputs = ports_of(global, OpKind::Fetch),
                        .states = state_ports(global, saved)};
  check_new_states(global, executable.states);
  if (machine.job) executable.fingerprint = fingerprint(print_module(global));
  PassContext context = machine.context();
  cpu::ThreadPool load_pool(machine.threads);
  const RankSet ranks = machine.ranks(global.rank_count());
  const std::vector<int> own_ranks = ranks.local();
  for (const int rank_id : own_ranks) {
    context.rank = rank_id;
    Module local = !saved.empty()                ? Module(saved[executable.ranks.size()])
                   : rank_id == own_ranks.back() ? std::exchange(global, {})
                                                 : Module(global);
    run_passes(saved.empty() ? Stage::Partition : Stage::Optimize, Stage::Optimize, local, context, verify);
    Executable::Rank rank{machine.backend->bind(std::move(local), ranks, load_pool)};
    place_ports(executable, rank_id, !machine.job, rank);
    executable.ranks.push_back(std::move(rank));
  }
  return executable;
}

}  // namespace pirogue
