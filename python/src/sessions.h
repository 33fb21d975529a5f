#pragma once

#include <exception>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "python/src/binding.h"

namespace pirogue::python {

// A Session that takes and gives arrays, works without the GIL, and stops at Ctrl-C.
class PythonSession {
 public:
  PythonSession(const Model& model, std::map<std::string, DType> input_dtypes);
  PythonSession(const PythonSession&) = delete;
  PythonSession& operator=(const PythonSession&) = delete;
  ~PythonSession();

  nb::list run(const nb::dict& given);

  // Calls `body` with the session.
  template <class Body>
  auto call(const Body& body) -> decltype(body(std::declval<Session&>())) {
    try {
      const ReleasedGil released;
      return body(*session_);
    } catch (const Error&) {
      if (signal_error_) std::rethrow_exception(std::exchange(signal_error_, nullptr));
      throw;
    }
  }

 private:
  bool has_caught_signal();
  Inputs inputs_of(const nb::dict& given) const;

  std::map<std::string, DType> input_dtypes_;
  unsigned long main_thread_;
  nb::object ndarray_class_;
  nb::module_ values_module_;
  pid_t process_ = getpid();
  std::exception_ptr signal_error_;  // what a signal's handler raised during this call
  std::unique_ptr<Session> session_;
};

}  // namespace pirogue::python
