#include <atomic>
#include <cstring>

#include "interpreter/checkpoint.h"
#include "interpreter/compile/model_impl.h"
#include "interpreter/device_runs.h"
#include "interpreter/fingerprint.h"
#include "interpreter/output_gather.h"
#include "interpreter/thread_ranks.h"
#include "ir/host_tensor.h"
#include "ir/support/api_call.h"
#include "ir/support/suggest.h"

namespace pirogue {
namespace {

// Whether `executable` is the one for these inputs, as far as that can be seen without allocating.
bool is_for(const Executable& executable, const Inputs& inputs) {
  if (inputs.size() != executable.inputs.size()) return false;
  for (size_t i = 0; i < executable.inputs.size(); ++i) {
    const auto given = inputs.find(executable.inputs[i].name);
    if (given == inputs.end()) return false;
    const auto* whole = std::get_if<Tensor>(&given->second);
    const bool fits = whole != nullptr
                          ? is_dense_of(executable.given_types[i], *whole)
                          : std::get<ShardedTensor>(given->second).pieces().type == executable.given_types[i];
    if (!fits) return false;
  }
  return true;
}

std::vector<Claim> claims_about(const Executable& executable, uint64_t seed) {
  std::string inputs;
  for (size_t i = 0; i < executable.inputs.size(); ++i) {
    inputs += fmt::format("{}{} : {}", i == 0 ? "" : ", ", executable.inputs[i].name,
                          to_string(executable.given_types[i]));
    for (const Ints& level : executable.given_types[i].lod) inputs += " offsets " + list_string(level);
  }
  return {{"input shapes", inputs, inputs},
          {"sharded program", executable.fingerprint, "the fingerprint " + executable.fingerprint},
          {"seed", std::to_string(seed), std::to_string(seed)}};
}

}  // namespace

class Session::Impl {
 public:
  explicit Impl(std::shared_ptr<Model::Impl> model)
      : job_(model->machine().job.get()), work_(std::make_shared<Work>(std::move(model))) {}

  ThreadRanks& ranks() const { return work_->ranks; }
  const std::shared_ptr<Model::Impl>& model() const { return work_->model; }

  void prepare(const Inputs& inputs) {
    if (job_ != nullptr && job_->has_failed()) throw job_->abandon({Error::Kind::RunFailed, {}});
    if (ranks().executable() != nullptr && is_for(*ranks().executable(), inputs)) return;
    if (job_ != nullptr) return prepare_on_job(inputs);
    const std::vector<Type> types = work_->model->types_of(inputs);
    if (!has_executable_for(types))
      watching_files(inputs, [&] { ranks().use(work_->model->executable_for(types)); });
  }

  void run_into(const Inputs& inputs, std::vector<Tensor>& outputs) {
    prepare(inputs);
    if (job_ == nullptr) return watching_files(inputs, [&] { ranks().run_into(inputs, outputs); });
    std::vector<Tensor> gathered = on_job(inputs, [&] { return work_->gather->run(run_own_ranks(inputs)); });
    // By way of a copy, since MPI might go on writing to the caller's memory after a failure.
    outputs.resize(gathered.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (gathered[i].size() > 0 && is_dense_of(type_of(gathered[i]), outputs[i]) &&
          is_free_to_write(outputs[i], inputs, std::span(outputs).first(i))) {
        std::memcpy(outputs[i].data(), gathered[i].data(), gathered[i].byte_size());
      } else {
        outputs[i] = std::move(gathered[i]);
      }
    }
  }

  std::vector<ShardedTensor> run_sharded(const Inputs& inputs) {
    prepare(inputs);
    if (job_ == nullptr) return run_own_ranks(inputs);
    return on_job(inputs, [&] { return run_own_ranks(inputs); });
  }

  std::vector<DeviceTensor> run_on_device(const DeviceInputs& inputs, const Inputs& addressed, void* stream) {
    if (!device_runs_) {
      if (!ranks().executors()[0]->gpu())
        fail("run_on_device needs a model on Device::Cuda, and this one is on the CPU");
      device_runs_.emplace(ranks(), job_ != nullptr);
    }
    prepare(addressed);
    const auto run = [&] {
      return device_runs_->run(
          *ranks().executable(), inputs, stream,
          [&](const Inputs& fed, std::vector<Tensor>& outputs) { run_into(fed, outputs); });
    };
    return job_ == nullptr ? run() : on_job(addressed, run);
  }

  // From those of this process's ranks.
  std::vector<int64_t> of_all_ranks(std::vector<int64_t> bytes, std::string_view purpose) const {
    if (job_ == nullptr) return bytes;
    const Strings all = job_->share(std::to_string(bytes[0]), purpose);
    bytes.clear();
    for (const std::string& count : all) bytes.push_back(std::stoll(count));
    return bytes;
  }

  Job::Impl* job() const { return job_; }
  std::vector<Port> all_states() const { return ranks().states().with_extras(model()->states()); }

  Port state_called(const std::string& name) const {
    Strings names;
    for (const Port& port : all_states()) {
      if (names.emplace_back(port.name) == name) return port;
    }
    fail_at(model()->module().source, "there is no state '{}'{}", name, suggest(name, names));
  }

  std::atomic<bool> is_busy{false};

 private:
  // All that a run touches.
  struct Work {
    explicit Work(std::shared_ptr<Model::Impl> of)
        : model(std::move(of)), ranks(model->machine(), model->module().rank_count()) {}

    std::shared_ptr<Model::Impl> model;  // first, so that its back end outlives the ranks
    ThreadRanks ranks;
    std::optional<OutputGather> gather;  // in a job
  };

  template <class Body>
  void watching_files(const Inputs& inputs, const Body& body) const {
    read_then_check(body, [&] { work_->model->require_files_unchanged(inputs); });
  }

  std::vector<ShardedTensor> run_own_ranks(const Inputs& inputs) {
    std::vector<ShardedTensor> outputs;
    watching_files(inputs, [&] { outputs = ranks().run_sharded(inputs); });
    return outputs;
  }

  bool has_executable_for(const std::vector<Type>& types) const {
    return ranks().executable() != nullptr && ranks().executable()->given_types == types;
  }

  // The processes meet only when the executable changes, or when the inputs are at fault.
  void prepare_on_job(const Inputs& inputs) {
    try {
      if (has_executable_for(work_->model->types_of(inputs))) return;
    } catch (const Error&) {
      // It is thrown again below, where the others hear of it.
    }
    std::shared_ptr<const Executable> executable;
    agree(*job_, "comparing sharded programs", [&] {
      watching_files(inputs,
                     [&] { executable = work_->model->executable_for(work_->model->types_of(inputs)); });
      return claims_about(*executable, ranks().states().seed());
    });
    on_job(inputs, [&] {
      ranks().use(executable);
      work_->gather.emplace(*executable, work_->model->machine());
    });
  }

  // The other processes are told of a failure, since they would wait for this one.
  template <class Body>
  auto on_job(const Inputs& inputs, const Body& body) -> decltype(body()) {
    try {
      return body();
    } catch (const std::exception& error) {
      job_->keep_for_ever(work_);
      job_->keep_for_ever(std::make_shared<Inputs>(inputs));
      throw job_->abandon(as_error(error));
    }
  }

  Job::Impl* job_;  // the model holds it
  std::shared_ptr<Work> work_;
  std::optional<DeviceRuns> device_runs_;
};

namespace {

// Runs one of a session's public functions, while no other thread can.
template <class Body>
auto session_call(Session::Impl* session, const Body& body) {
  if (session == nullptr) fail("this session has been moved from");
  if (session->is_busy.exchange(true, std::memory_order_acquire))
    fail("this session is in use on another thread; give each thread a session of its own");
  struct Release {
    std::atomic<bool>& is_busy;
    ~Release() { is_busy.store(false, std::memory_order_release); }
  } const on_exit{session->is_busy};
  return api_call(body);
}

}  // namespace

Session::Session(const Model& model) {
  if (!model.impl()) fail("this model has been moved from");
  try {
    impl_ = api_call([&] { return std::make_unique<Impl>(model.impl()); });
  } catch (const Error& error) {
    Job::Impl* job = model.impl()->machine().job.get();
    throw job != nullptr ? job->abandon(error) : error;
  }
}

Session::~Session() = default;
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;

void Session::prepare(const Inputs& inputs) {
  session_call(impl_.get(), [&] { impl_->prepare(inputs); });
}

std::vector<Tensor> Session::run(const Inputs& inputs) {
  std::vector<Tensor> outputs;
  run_into(inputs, outputs);
  return outputs;
}

void Session::run_into(const Inputs& inputs, std::vector<Tensor>& outputs) {
  session_call(impl_.get(), [&] { impl_->run_into(inputs, outputs); });
}

std::vector<ShardedTensor> Session::run_sharded(const Inputs& inputs) {
  return session_call(impl_.get(), [&] { return impl_->run_sharded(inputs); });
}

std::vector<std::string> Session::state_names() const {
  return session_call(impl_.get(), [&] {
    Strings names;
    for (const Port& port : impl_->all_states()) names.push_back(port.name);
    return names;
  });
}

Tensor Session::state(const std::string& name) const {
  return session_call(impl_.get(), [&] { return impl_->ranks().states().global(impl_->state_called(name)); });
}

void Session::set_state(const std::string& name, const Tensor& value) {
  session_call(impl_.get(), [&] {
    Type wanted{value.dtype(), value.shape()};
    if (!name.starts_with("extra.") || std::ranges::count(impl_->model()->states(), name, &Port::name) > 0) {
      const Port port = impl_->state_called(name);
      wanted = {port.type.dtype, port.outer_shape};
    }
    if (!is_dense_of(wanted, value))
      fail("the state '{}' is {}, not {}", name, to_string(wanted), to_string(type_of(value)));
    impl_->ranks().edit_states().set(name, clone(value));
  });
}

void Session::save_state(const std::string& path) const {
  session_call(impl_.get(), [&] {
    save_checkpoint(impl_->ranks().states(), impl_->model()->states(), path, impl_->job());
  });
}

void Session::load_state(const std::string& path) {
  session_call(impl_.get(), [&] {
    const std::map<std::string, Tensor> tensors =
        map_checkpoint(impl_->model()->states(), path, impl_->job());
    States& states = impl_->ranks().edit_states();
    states.reset();
    for (const auto& [name, tensor] : tensors)
      states.set(name, is_extra_state(name) ? clone(tensor) : tensor);
  });
}

void Session::reset_state() {
  session_call(impl_.get(), [&] { impl_->ranks().edit_states().reset(); });
}

void Session::set_seed(uint64_t seed) {
  session_call(impl_.get(), [&] { impl_->ranks().edit_states().set_seed(seed); });
}

void Session::stop_when(std::function<bool()> should_stop) {
  session_call(impl_.get(), [&] { impl_->ranks().stop_when(std::move(should_stop)); });
}

std::vector<int64_t> Session::bytes_received() const {
  return session_call(impl_.get(), [&] {
    return impl_->of_all_ranks(impl_->ranks().bytes_received(), "counting the bytes received");
  });
}

std::vector<int64_t> Session::memory_bytes() const {
  return session_call(
      impl_.get(), [&] { return impl_->of_all_ranks(impl_->ranks().memory_bytes(), "counting the memory"); });
}

std::vector<DeviceTensor> run_on_device(Session& session, const DeviceInputs& inputs, void* stream) {
  const Inputs addressed = api_call([&] { return with_device_addresses(inputs); });
  session.prepare(addressed);  // which refuses a session that has been moved from
  return session_call(&session.impl(),
                      [&] { return session.impl().run_on_device(inputs, addressed, stream); });
}

std::vector<Executor*> executors_of(Session& session) { return session.impl().ranks().executors(); }

std::shared_ptr<const Model::Impl> model_of(Session& session) { return session.impl().model(); }

}  // namespace pirogue
