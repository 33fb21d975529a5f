#include "interpreter/cpu/cpu_program.h"

#include <algorithm>

namespace pirogue {

CpuProgram::CpuProgram(Module program, const KernelLibrary& kernels, int threads, cpu::ThreadPool& load_pool,
                       LoadCache& cache)
    : BoundProgram(std::move(program), /*nests=*/true), kernels(kernels), loaded(module.values.size()) {
  Loader loader(module, kernels, load_pool, cache);
  steps = bind_block(module.body, threads, loader);
}

int64_t CpuProgram::host_bytes() const {
  int64_t bytes = memory.arena_bytes + static_cast<int64_t>(workspace_bytes);
  for (const Op* op : ops_of(module, OpKind::State)) bytes += module.type(op->results[0]).byte_size();
  for (const StateUpdate& update : state_updates) bytes += module.type(update.value).byte_size();
  return bytes;
}

int64_t CpuProgram::unshared_bytes() const {
  int64_t bytes = 0;
  for (const LoadedTensor& tensor : loaded)
    bytes += tensor.use_count() == 1 ? static_cast<int64_t>(tensor->byte_size()) : 0;
  return bytes;
}

int64_t CpuProgram::weight_bytes() const {
  std::map<const void*, int64_t> sizes;
  for (const LoadedTensor& tensor : loaded) {
    if (tensor) sizes[tensor->data()] = std::max<int64_t>(sizes[tensor->data()], tensor->byte_size());
  }
  int64_t bytes = 0;
  for (const auto& [data, size] : sizes) bytes += size;
  return bytes;
}

std::vector<Step> CpuProgram::bind_block(const Block& block, int threads, Loader& loader) {
  std::vector<Step> bound;
  std::vector<size_t> exchanges;  // their places in it
  for (const Op& op : block.ops) {
    if (!op.results.empty() && memory.is_free[op.results[0]]) continue;
    Step step{.op = &op};
    try {
      for (const ValueId input : op.inputs()) {
        if (memory.is_loaded(input) && !loaded[input]) loaded[input] = loader.load(input);
      }
    } catch (const Error& error) {
      // A region may never run, so its error waits until it does.
      if (&block == &module.body) throw;
      step.kernel.run = [error](const KernelArgs&) { throw error; };
      bound.push_back(std::move(step));
      break;
    }
    if (op.is(OpKind::Await)) {
      // With nothing between its start and its end, an exchange is one step.
      Step& start = bound[exchanges.at(exchanges.size() - 1 - op.attrs.integer("later"))];
      if (&start == &bound.back()) continue;
      start.kind = Step::Kind::Start;
      bound.push_back({.kind = Step::Kind::Await, .op = &op, .exchange = start.exchange});
      continue;
    }
    if (op.def->has(kCommunication)) exchanges.push_back(bound.size());
    for (const Block& region : op.regions) step.regions.push_back(bind_block(region, threads, loader));
    if (located(op.location, op.name, [&] { return bind_op(op, threads, step); }))
      bound.push_back(std::move(step));
  }
  return bound;
}

// False if there is nothing to do in a run.
bool CpuProgram::bind_op(const Op& op, int threads, Step& step) {
  if (op.def->is_structural()) {
    step.kind = op.is(OpKind::If) ? Step::Kind::If : Step::Kind::While;
    return !op.regions.empty();
  }
  const auto is_static = [&](ValueId id) { return id == kNoValue || module.type(id).is_static(); };
  const auto is_empty = [&](ValueId id) { return module.type(id).size() == 0; };
  if (op.def->has(kCommunication)) {
    step.kind = op.def->has(kRoutesRows) && !op.results.empty() ? Step::Kind::Rows : Step::Kind::Exchange;
    if (step.kind == Step::Kind::Rows) step.rows = std::make_shared<RowMove>(RowMove::from_attrs(op.attrs));
    step.exchange = std::make_shared<Exchange>(op, *module.rank);
  } else if (!op.attr_operands.empty() || !std::all_of(op.operands.begin(), op.operands.end(), is_static) ||
             !std::all_of(op.results.begin(), op.results.end(), is_static)) {
    step.kind = Step::Kind::Dynamic;
    return true;
  } else if (std::all_of(op.results.begin(), op.results.end(), is_empty)) {
    return false;
  } else if (std::optional<Kernel> kernel = kernels.bind(signature_of(module, op), threads)) {
    step.kernel = std::move(*kernel);
    workspace_bytes = std::max(workspace_bytes, step.kernel.workspace_bytes);
  } else {
    step.kind = Step::Kind::Dynamic;  // a host kernel or an expansion may serve
    return true;
  }
  step.operands = add_addresses(op.operands, op.def->operands.size());
  step.results = add_addresses(op.results, 1);
  return true;
}

size_t CpuProgram::add_addresses(Values values, size_t at_least) {
  const size_t first = addressed.size();
  values.resize(std::max(values.size(), at_least), kNoValue);
  addressed.insert(addressed.end(), values.begin(), values.end());
  return first;
}

}  // namespace pirogue
