#include "python/src/binding.h"

namespace pirogue::python {
namespace {

// A path, or a name in a model, need not be valid UTF-8.
nb::object text_of(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

void raise_as_python(const std::exception_ptr& thrown, void* error_class) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::handle type(static_cast<PyObject*>(error_class));
    const char* kind = error.kind() == Error::Kind::BadInput ? "bad_input" : "run_failed";
    PyErr_SetObject(type.ptr(), type(text_of(error.what()), kind, text_of(error.location())).ptr());
  }
}

}  // namespace
}  // namespace pirogue::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): the macro's own
  using namespace pirogue::python;
  nb::set_leak_warnings(false);  // a daemon thread may hold a session to the end
  nb::object error_class = nb::module_::import_("pirogue._error").attr("Error");
  nb::register_exception_translator(raise_as_python, error_class.release().ptr());
  module.def("version", pirogue::version);
  bind_tensors(module);
  bind_programs(module);
  bind_builder(module);
  bind_sessions(module);
  bind_inspection(module);
}
