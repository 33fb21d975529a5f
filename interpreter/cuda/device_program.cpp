#include "interpreter/cuda/device_program.h"

#include <algorithm>
#include <numeric>

#include "ir/support/bytes_text.h"
#include "kernels/cuda/runtime/status.h"
#include "kernels/cuda/training/assertion.h"

namespace pirogue::cuda {

class DeviceProgram::Binder {
 public:
  Binder(DeviceProgram& program, const Placement& placement, Gpu& gpu, cpu::ThreadPool& load_pool)
      : program_(program),
        module_(program.module),
        placement_(placement),
        gpu_(gpu),
        loader_(module_, tuned_cpu_kernels(), load_pool, host_cache_) {}

  void run() {
    // All of them, whatever becomes of their regions, since every rank must count the same ones.
    walk(module_.body, [&](const Op& op) {
      if (op.def->has(kCommunication)) located(op.location, op.name, [&] { add_exchange(op); });
    });
    std::vector<int32_t> numbers(program_.exchanges.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    program_.exchange_numbers = gpu_.context.upload(numbers);
    program_.loaded.resize(module_.values.size());
    program_.steps = bind_block(module_.body);
    defer_assertions(program_.steps);
    program_.is_static = std::ranges::none_of(program_.steps, [](const DeviceStep& step) {
      return step.kind == DeviceStep::Kind::Dynamic || step.kind == DeviceStep::Kind::Rows ||
             !step.regions.empty();
    });
    program_.steps.insert(program_.steps.begin(), {.kind = DeviceStep::Kind::Feed});
    program_.steps.push_back({.kind = DeviceStep::Kind::Collect});
  }

 private:
  void add_exchange(const Op& op) {
    const int rank = *module_.rank;
    DeviceExchange exchange{static_cast<int>(program_.exchanges.size()), Exchange(op, rank)};
    for (const Exchange::Round& round : exchange.on_host.rounds)
      exchange.bytes_received += round.bytes_received;
    if (placement_.seat_of(rank) == 0) {
      exchange.on_site = site_exchange_of(exchange.on_host, placement_, placement_.site_of(rank));
    } else {
      exchange.on_site.rounds.resize(exchange.on_host.rounds.size());
    }
    program_.scratch_bytes = std::max(program_.scratch_bytes, exchange.on_site.scratch_bytes);
    exchange_numbers_[&op] = program_.exchanges.size();
    program_.exchanges.push_back(std::move(exchange));
  }

  bool does_nothing(const Op& op) const {
    return !op.results.empty() && program_.memory.is_free[op.results[0]];
  }

  // Of all that a run reads, for the message when they do not fit.
  int64_t weight_bytes() const {
    std::map<Recipe, int64_t> sizes;
    walk(module_.body, [&](const Op& op) {
      for (const ValueId id : does_nothing(op) ? Values{} : op.inputs()) {
        if (program_.memory.is_loaded(id) && module_.type(id).is_static())
          sizes[loader_.recipe(id)] = module_.type(id).byte_size();
      }
    });
    int64_t bytes = 0;
    for (const auto& [recipe, size] : sizes) bytes += size;
    return bytes;
  }

  // The host's copy of a static weight goes as soon as it is uploaded.
  void load(ValueId id) {
    if (!module_.type(id).is_static()) {
      if (!program_.loaded_on_host.contains(id)) program_.loaded_on_host[id] = *loader_.load(id);
      return;
    }
    std::weak_ptr<std::byte>& cached = gpu_.weights[loader_.recipe(id)];
    if ((program_.loaded[id] = cached.lock())) return;
    const LoadedTensor tensor = loader_.load(id);
    if (all_weights_.empty()) all_weights_ = bytes_text(weight_bytes());
    const auto bytes = static_cast<int64_t>(tensor->byte_size());
    const std::shared_ptr<std::byte> memory =
        allocate_on_device(bytes, fmt::format("%{}, one of rank {}'s {} of weights", module_.value(id).name,
                                              *module_.rank, all_weights_));
    if (bytes > 0) {
      check(cudaMemcpyAsync(memory.get(), tensor->data(), bytes, cudaMemcpyHostToDevice, gpu_.stream.get()),
            "cudaMemcpyAsync of a weight");
      check(cudaStreamSynchronize(gpu_.stream.get()), "cudaStreamSynchronize");
    }
    cached = program_.loaded[id] = memory;
  }

  std::vector<DeviceStep> bind_block(const Block& block) {
    std::vector<DeviceStep> steps;
    std::vector<size_t> exchanges;
    for (const Op& op : block.ops) {
      if (does_nothing(op)) continue;
      DeviceStep step{.op = &op};
      try {
        for (const ValueId input : op.inputs()) {
          if (program_.memory.is_loaded(input)) load(input);
        }
      } catch (const Error& error) {
        // A region may never run, so its bad input waits until it does.
        if (&block == &module_.body || error.kind() != Error::Kind::BadInput) throw;
        steps.push_back({.kind = DeviceStep::Kind::Fail, .op = &op, .failure = std::current_exception()});
        break;
      }
      for (const Block& region : op.regions) step.regions.push_back(bind_block(region));
      if (!located(op.location, op.name, [&] { return bind_op(op, step); })) continue;
      if (op.def->has(kCommunication)) exchanges.push_back(step.index);
      if (op.is(OpKind::Await)) step.index = exchanges.at(exchanges.size() - 1 - op.attrs.integer("later"));
      steps.push_back(std::move(step));
    }
    return steps;
  }

  // The host need not wait for an `assert`, such as that of a training step's loss, if its failure can keep
  // all that follows from changing a state. That takes ranks that all make it, so one mesh.
  void defer_assertions(std::vector<DeviceStep>& steps) {
    using Kind = DeviceStep::Kind;
    if (module_.meshes.size() > 1) return;
    // Bad data, such as a label, may be one rank's alone. It would then skip an update that its replicas
    // make.
    if (!program_.exchanges.empty() && std::ranges::any_of(program_.kernels, &BoundOp::can_fault)) return;
    const auto is_state = [&](ValueId id) { return program_.memory.values[id].kind == Storage::Kind::State; };
    std::vector<size_t> writers;  // the later kernels that write to a state
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      const Op& op = *step->op;
      const bool writes_state = std::ranges::any_of(op.results, is_state);
      if (op.name == "assert" && module_.type(op.operands[0]).is_static() &&
          module_.type(op.operands[0]).size() == 1) {
        bind_assertion(op, *step);
        for (const size_t writer : writers) program_.kernels[writer].stops = true;
        program_.defers_assertions = true;
      } else if (writes_state && step->kind == Kind::Kernel &&
                 program_.kernels[step->index].kernel->can_stop) {
        writers.push_back(step->index);
      } else if (writes_state ||
                 (step->kind != Kind::Kernel && step->kind != Kind::Exchange && step->kind != Kind::Await)) {
        return;
      }
    }
  }

  void bind_assertion(const Op& op, DeviceStep& step) {
    std::string message =
        op.attrs.string("message").empty() ? "the assertion failed" : "the assertion failed: ";
    // It is a format, in which a brace is written twice.
    for (const char letter : op.attrs.string("message"))
      message.append(letter == '{' || letter == '}' ? 2 : 1, letter);
    const auto enqueue = [](const KernelArgs& args) {
      launch_assertion(args.operands[0], args.results[0], args.fault, args.stream);
    };
    step = {.op = &op,
            .index = program_.kernels.size(),
            .operands = add_addresses(op.operands, 1),
            .results = add_addresses(op.results, 1)};
    program_.kernels.push_back(
        {&op, std::make_shared<Kernel>(Kernel{.enqueue = enqueue, .faults = {message}})});
  }

  // False if there is nothing to do in a run.
  bool bind_op(const Op& op, DeviceStep& step) {
    using Kind = DeviceStep::Kind;
    if (op.def->is_structural()) {
      step.kind = op.is(OpKind::Await) ? Kind::Await : op.is(OpKind::If) ? Kind::If : Kind::While;
      return op.is(OpKind::Await) || !op.regions.empty();
    }
    const auto is_static = [&](ValueId id) { return id == kNoValue || module_.type(id).is_static(); };
    const auto is_empty = [&](ValueId id) { return module_.type(id).size() == 0; };
    if (op.def->has(kCommunication)) {
      step.kind = op.def->has(kRoutesRows) ? Kind::Rows : Kind::Exchange;
      step.index = exchange_numbers_.at(&op);
    } else if (!op.attr_operands.empty() || !std::all_of(op.operands.begin(), op.operands.end(), is_static) ||
               !std::all_of(op.results.begin(), op.results.end(), is_static)) {
      step.kind = Kind::Dynamic;
      return true;
    } else if (std::all_of(op.results.begin(), op.results.end(), is_empty)) {
      return false;
    } else if (std::optional<Kernel> kernel =
                   device_kernels().bind(signature_of(module_, op), gpu_.context)) {
      program_.workspace_bytes =
          std::max(program_.workspace_bytes, static_cast<int64_t>(kernel->workspace_bytes));
      step.index = program_.kernels.size();
      program_.kernels.push_back({&op, std::make_shared<Kernel>(std::move(*kernel))});
    } else {
      step.kind = Kind::Dynamic;  // an expansion may serve
      return true;
    }
    step.operands = add_addresses(op.operands, op.def->operands.size());
    step.results = add_addresses(op.results, 1);
    return true;
  }

  size_t add_addresses(Values values, size_t at_least) {
    const size_t first = program_.addressed.size();
    values.resize(std::max(values.size(), at_least), kNoValue);
    program_.addressed.insert(program_.addressed.end(), values.begin(), values.end());
    return first;
  }

  DeviceProgram& program_;
  const Module& module_;
  const Placement& placement_;
  Gpu& gpu_;
  LoadCache host_cache_;
  Loader loader_;
  std::map<const Op*, size_t> exchange_numbers_;
  std::string all_weights_;
};

int64_t DeviceProgram::unshared_bytes() const {
  int64_t bytes = 0;
  for (ValueId id = 0; id < std::ssize(loaded); ++id)
    bytes += loaded[id].use_count() == 1 ? module.type(id).byte_size() : 0;
  return bytes;
}

DeviceProgram::DeviceProgram(Module program, const Placement& placement, Gpu& gpu, cpu::ThreadPool& load_pool)
    : BoundProgram(std::move(program)) {
  Binder(*this, placement, gpu, load_pool).run();
  std::erase_if(gpu.weights, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace pirogue::cuda
