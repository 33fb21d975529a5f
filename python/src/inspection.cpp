#include "python/src/sessions.h"

namespace pirogue::python {
namespace {

void bind_profile(nb::module_& module) {
  nb::class_<Profile::Rank>(module, "RankTimes")
      .def_ro("compute_ms", &Profile::Rank::compute_ms)
      .def_ro("communication_ms", &Profile::Rank::communication_ms)
      .def_ro("waiting_ms", &Profile::Rank::waiting_ms)
      .def_ro("other_ms", &Profile::Rank::other_ms);
  nb::class_<Profile::Cost>(module, "Cost")
      .def_ro("calls", &Profile::Cost::calls)
      .def_ro("ms", &Profile::Cost::ms)
      .def_ro("waiting_ms", &Profile::Cost::waiting_ms)
      .def_ro("flops", &Profile::Cost::flops)
      .def_ro("bytes", &Profile::Cost::bytes)
      .def_prop_ro("share_of_limit", &Profile::Cost::share_of_limit);
  nb::class_<Profile::Kind>(module, "KindCost")
      .def_ro("name", &Profile::Kind::name)
      .def_ro("cost", &Profile::Kind::cost);
  nb::class_<Profile::Op>(module, "OpCost")
      .def_ro("rank", &Profile::Op::rank)
      .def_ro("kind", &Profile::Op::kind)
      .def_ro("value", &Profile::Op::value)
      .def_ro("location", &Profile::Op::location)
      .def_ro("cost", &Profile::Op::cost);
  nb::class_<Profile>(module, "Profile")
      .def_ro("run_ms", &Profile::run_ms)
      .def_ro("ranks", &Profile::ranks)
      .def_ro("kinds", &Profile::kinds)
      .def_ro("ops", &Profile::ops)
      .def("text", [](const Profile& profile) { return to_string(profile); });
  nb::class_<Recording>(module, "Recording")
      .def("profile", &Recording::profile, WithoutGil())
      .def(
          "trace",
          [](const Recording& recording) {
            std::string text;
            recording.write_trace([&](std::string_view piece) { text += piece; });
            return text;
          },
          WithoutGil());
  module.def("record", [](PythonSession& self, const Inputs& inputs, int runs) {
    return self.call([&](Session& session) { return Recording(session, inputs, runs); });
  });
}

// `fresh` is a session of `model` that has not run.
CheckResult check(const Model& model, PythonSession& fresh, const Inputs& inputs, CheckOptions options) {
  return fresh.call([&](Session& session) {
    session.set_seed(options.seed);
    std::vector<Tensor> outputs;
    for (int step = 0; step < options.steps; ++step) outputs = session.run(inputs);
    for (const std::string& name : session.state_names()) options.last_states[name] = session.state(name);
    return check_against_one_device(model, inputs, outputs, options);
  });
}

void bind_check(nb::module_& module) {
  nb::class_<CheckResult>(module, "CheckResult")
      .def_ro("passed", &CheckResult::passed)
      .def_ro("max_abs_error", &CheckResult::max_abs_error)
      .def_ro("message", &CheckResult::message)
      .def_ro("notes", &CheckResult::notes);
  module.def(
      "check",
      [](const Model& model, PythonSession& fresh, const Inputs& inputs, std::optional<double> tolerance,
         uint64_t seed, int steps) {
        return check(model, fresh, inputs, {.tolerance = tolerance, .seed = seed, .steps = steps});
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
}

void bind_description(nb::module_& module) {
  nb::class_<TensorType>(module, "TensorType")
      .def(nb::init<DType, Shape, Lod>())
      .def_ro("dtype", &TensorType::dtype)
      .def_ro("shape", &TensorType::shape);
  nb::class_<ProgramInfo>(module, "ProgramInfo")
      .def_ro("inputs", &ProgramInfo::inputs)
      .def_ro("outputs", &ProgramInfo::outputs)
      .def_ro("parameters", &ProgramInfo::parameters)
      .def_ro("parameter_bytes", &ProgramInfo::parameter_bytes)
      .def_ro("op_counts", &ProgramInfo::op_counts)
      .def_ro("meshes", &ProgramInfo::meshes)
      .def_ro("ranks", &ProgramInfo::ranks)
      .def("text", [](const ProgramInfo& info) { return to_string(info); });
  module.def("describe", describe);
  nb::class_<ShardedProgram>(module, "ShardedProgram")
      .def(nb::init<const Program&, const InputTypes&, const CompileOptions&>(), WithoutGil())
      .def("bytes_received", &ShardedProgram::bytes_received, WithoutGil())
      .def("report_text", &ShardedProgram::report_text, WithoutGil())
      .def("report_json", &ShardedProgram::report_json, WithoutGil())
      .def("report_html", &ShardedProgram::report_html, WithoutGil())
      .def("explanation", &ShardedProgram::explanation, WithoutGil())
      .def("rank_program", &ShardedProgram::rank_program, WithoutGil());
}

}  // namespace

void bind_inspection(nb::module_& module) {
  bind_description(module);
  bind_check(module);
  bind_profile(module);
}

}  // namespace pirogue::python
