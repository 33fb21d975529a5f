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

  // For a session with states, which a run that stops midway would leave half updated. A second Ctrl-C stops
  // it all the same.
  void finish_interrupted_runs() { finishes_runs_ = true; }

  // Calls `body` with the session.
  template <class Body>
  auto call(const Body& body) {
    using Result = decltype(body(*session_));
    if constexpr (std::is_void_v<Result>) {
      work([&] { body(*session_); });
    } else {
      std::optional<Result> result;
      const auto keep_result = [&] { result.emplace(body(*session_)); };
      work(std::cref(keep_result));  // by reference, it takes no allocation
      return std::move(*result);
    }
  }

 private:
  void work(const std::function<void()>& body);
  bool has_caught_signal();
  Inputs inputs_of(const nb::dict& given) const;

  std::map<std::string, DType> input_dtypes_;
  unsigned long main_thread_;
  nb::object ndarray_class_;
  nb::module_ values_module_;
  pid_t process_ = getpid();
  bool finishes_runs_ = false;
  bool is_working_ = false;
  std::exception_ptr signal_error_;  // what a signal's handler raised during this call
  std::unique_ptr<Session> session_;
};

}  // namespace pirogue::python
