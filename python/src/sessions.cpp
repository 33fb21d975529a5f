#include "python/src/sessions.h"

namespace pirogue::python {

PythonSession::PythonSession(const Model& model, std::map<std::string, DType> input_dtypes)
    : input_dtypes_(std::move(input_dtypes)),
      main_thread_(
          nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"))),
      ndarray_class_(nb::module_::import_("numpy").attr("ndarray")),
      values_module_(nb::module_::import_("pirogue._values")) {
  const ReleasedGil released;
  session_ = std::make_unique<Session>(model);
  session_->stop_when([this] { return has_caught_signal(); });
}

PythonSession::~PythonSession() {
  // A child of fork has none of the threads that the session would wait for.
  if (getpid() != process_) std::ignore = session_.release();
}

// Python runs its signal handlers on the main thread alone. One that raises stops the run.
bool PythonSession::has_caught_signal() {
  if (PyThread_get_thread_ident() != main_thread_) return false;
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() == 0) return false;
  const bool is_first = std::exchange(signal_error_, std::make_exception_ptr(nb::python_error())) == nullptr;
  return !is_first || !finishes_runs_;
}

void PythonSession::work(const std::function<void()>& body) {
  // The package's lock keeps other threads out.
  if (std::exchange(is_working_, true))
    throw Error(Error::Kind::BadInput,
                "a signal's handler cannot use the session in whose run it is called; set a flag, and act on "
                "it after the run");
  std::exception_ptr failure;
  try {
    const ReleasedGil released;
    body();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  is_working_ = false;
  if (signal_error_) failure = std::exchange(signal_error_, nullptr);
  if (failure) std::rethrow_exception(failure);
}

Inputs PythonSession::inputs_of(const nb::dict& given) const {
  Inputs inputs;
  for (const auto& [key, value] : given) {
    auto name = nb::cast<std::string>(nb::str(key));
    const auto declared = input_dtypes_.find(name);
    const std::optional<DType> dtype =
        declared != input_dtypes_.end() ? std::optional(declared->second) : std::nullopt;
    // The usual case does without a call of Python.
    std::optional<Tensor> view = value.type().is(ndarray_class_) ? view_of(value) : std::nullopt;
    if (view && view->dtype() == dtype) {
      inputs.emplace(std::move(name), std::move(*view));
    } else {
      inputs.emplace(name,
                     nb::cast<Inputs::mapped_type>(values_module_.attr("core_input")(name, value, dtype)));
    }
  }
  return inputs;
}

nb::list PythonSession::run(const nb::dict& given) {
  const Inputs inputs = inputs_of(given);
  nb::list arrays;
  for (const Tensor& output : call([&](Session& session) { return session.run(inputs); })) {
    const bool is_plain = !output.is_list() && !output.is_selected_rows() && output.lod().empty() &&
                          output.dtype() != DType::BF16;
    arrays.append(is_plain ? numpy_array(output) : values_module_.attr("from_core")(output));
  }
  return arrays;
}

namespace {

// A method of Session, as one of PythonSession.
template <class Result, class... Arguments>
auto forwarded(Result (Session::*method)(Arguments...)) {
  return [method](PythonSession& self, Arguments... arguments) {
    return self.call([&](Session& session) { return (session.*method)(arguments...); });
  };
}
template <class Result, class... Arguments>
auto forwarded(Result (Session::*method)(Arguments...) const) {
  return [method](PythonSession& self, Arguments... arguments) {
    return self.call([&](Session& session) { return (session.*method)(arguments...); });
  };
}

void bind_options(nb::module_& module) {
  nb::enum_<Device>(module, "Device").value("cpu", Device::Cpu).value("cuda", Device::Cuda);
  nb::enum_<Precision>(module, "Precision")
      .value("f32", Precision::F32)
      .value("tf32", Precision::TF32)
      .value("f16", Precision::F16)
      .value("bf16", Precision::BF16);
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::init<>())
      .def_rw("threads", &CompileOptions::threads)
      .def_rw("reference_kernels", &CompileOptions::reference_kernels)
      .def_rw("device", &CompileOptions::device)
      .def_rw("precision", &CompileOptions::precision)
      .def_rw("timeout", &CompileOptions::timeout_seconds)
      .def_rw("cache_bytes", &CompileOptions::cache_bytes);
}

void bind_job(nb::module_& module) {
  nb::class_<Job>(module, "Job")
      .def_static("launched", &Job::launched, WithoutGil())
      .def("compile", &Job::compile, WithoutGil())
      .def("sharded", &Job::sharded, WithoutGil())
      .def("abort",
           [](const Job& job, const std::string& cause, bool is_bad_input) {
             job.abort(Error(is_bad_input ? Error::Kind::BadInput : Error::Kind::RunFailed, cause));
           })
      .def_prop_ro("rank", &Job::rank)
      .def_prop_ro("size", &Job::size);
}

}  // namespace

void bind_sessions(nb::module_& module) {
  bind_options(module);
  nb::class_<Model>(module, "Model")
      .def(nb::init<const Program&, CompileOptions>(), WithoutGil())
      .def_prop_ro("plans_compiled", &Model::plans_compiled);
  bind_job(module);
  nb::class_<PythonSession>(module, "Session")
      .def(nb::init<const Model&, std::map<std::string, DType>>())
      .def("run", &PythonSession::run)
      .def("finish_interrupted_runs", &PythonSession::finish_interrupted_runs)
      .def("run_sharded", forwarded(&Session::run_sharded))
      .def("run_on_device",
           [](PythonSession& self, const DeviceInputs& inputs, uintptr_t stream) {
             void* handle = reinterpret_cast<void*>(
                 stream);  // NOLINT(performance-no-int-to-ptr): Python has it as a number
             return self.call([&](Session& session) { return run_on_device(session, inputs, handle); });
           })
      .def("prepare", forwarded(&Session::prepare))
      .def("state_names", forwarded(&Session::state_names))
      .def("state", forwarded(&Session::state))
      .def("set_state", forwarded(&Session::set_state))
      .def("save_state",
           [](PythonSession& self, const Path& path) {
             self.call([&](Session& session) { session.save_state(path); });
           })
      .def("load_state",
           [](PythonSession& self, const Path& path) {
             self.call([&](Session& session) { session.load_state(path); });
           })
      .def("reset_state", forwarded(&Session::reset_state))
      .def("set_seed", forwarded(&Session::set_seed))
      .def("bytes_received", forwarded(&Session::bytes_received))
      .def("memory_bytes", forwarded(&Session::memory_bytes));
}

}  // namespace pirogue::python
