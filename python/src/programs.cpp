#include "python/src/binding.h"

namespace pirogue::python {
namespace {

void bind_schedule(nb::module_& module) {
  nb::enum_<Schedule::Order>(module, "Order")
      .value("1f1b", Schedule::Order::OneForwardOneBackward)
      .value("gpipe", Schedule::Order::GPipe);
  nb::class_<Schedule>(module, "Schedule")
      .def_rw("micro_batches", &Schedule::micro_batches)
      .def_rw("order", &Schedule::order)
      .def_rw("zero", &Schedule::zero)
      .def_rw("recompute", &Schedule::recompute);
}

void bind_transformations(nb::module_& module) {
  nb::enum_<WeightFormat>(module, "WeightFormat")
      .value("bf16", WeightFormat::BF16)
      .value("f16", WeightFormat::F16)
      .value("int8", WeightFormat::Int8)
      .value("int4", WeightFormat::Int4);
  module.def(
      "narrow_weights",
      [](const Program& program, WeightFormat format, bool now) {
        return narrow_weights(program, format, now ? Narrowing::Now : Narrowing::AtLoad);
      },
      WithoutGil());
  module.def("with_random_weights", with_random_weights, WithoutGil());
  module.def(
      "minimize",
      [](const Program& program, const std::string& loss, const std::string& optimizer,
         const std::vector<std::string>& parameters, double clip_norm,
         const std::string& learning_rate_input) {
        return minimize(program, loss,
                        {Optimizer::parse(optimizer), parameters, clip_norm, learning_rate_input});
      },
      WithoutGil());
  nb::class_<AutoPlan>(module, "AutoPlan")
      .def_ro("program", &AutoPlan::program, nb::rv_policy::copy)
      .def_ro("text", &AutoPlan::text)
      .def_ro("seconds", &AutoPlan::seconds)
      .def_ro("memory", &AutoPlan::memory);
  module.def(
      "auto_plan",
      [](const Program& program, const std::variant<int, Mesh>& mesh,
         const std::map<std::string, Shape>& shapes, int64_t memory_limit, const std::string& cluster,
         int stages) {
        return auto_plan(program, {mesh, shapes, memory_limit, cluster, stages});
      },
      WithoutGil());
}

// The package's Program never changes one of these that another thread may be reading: it edits a copy.
template <class... Arguments>
auto on_a_copy(void (Program::*edit)(Arguments...)) {
  return [edit](Program program, Arguments... arguments) {
    (program.*edit)(std::move(arguments)...);
    return program;
  };
}

}  // namespace

void bind_programs(nb::module_& module) {
  bind_schedule(module);
  nb::class_<Program>(module, "Program")
      .def_static(
          "load", [](const Path& path) { return Program::load(path); }, WithoutGil())
      .def_static("parse", &Program::parse, WithoutGil())
      .def(
          "save", [](const Program& program, const Path& path) { program.save(path); }, WithoutGil())
      .def("text", &Program::text, WithoutGil())
      .def("schedule", &Program::schedule)
      .def(
          "with_weights",
          [](Program program, const Path& path) {
            program.load_weights(path);
            return program;
          },
          WithoutGil())
      .def("with_weight_values",
           [](Program program, const std::map<std::string, Tensor>& values) {
             for (const auto& [name, value] : values) program.set_weight(name, value);
             return program;
           })
      .def("with_sharding", on_a_copy(&Program::shard))
      .def("with_plan", on_a_copy(&Program::apply_plan))
      .def("with_schedule", on_a_copy(&Program::set_schedule));
  bind_transformations(module);
}

}  // namespace pirogue::python
