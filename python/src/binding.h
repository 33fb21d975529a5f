#pragma once

// pirogue._core: the public C++ API as it is. The package beside it gives it the form that Python expects.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <optional>

#include "pirogue/pirogue.h"

namespace pirogue::python {

namespace nb = nanobind;
// Unlike a string, it takes a name that is not UTF-8.
using Path = std::filesystem::path;

// Lets other Python threads run while it lives.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Python is ending, and unwinds its daemon threads. Out of a destructor, that would abort the process.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_;
};
using WithoutGil = nb::call_guard<ReleasedGil>;

// The elements of a contiguous array on the host, where they are. Nothing if `array` is no such thing.
std::optional<Tensor> view_of(nb::handle array);
// A NumPy array that shares the elements. Those of bf16 are given as their bits.
nb::object numpy_array(const Tensor& tensor);

void bind_tensors(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_builder(nb::module_& module);
void bind_sessions(nb::module_& module);
void bind_inspection(nb::module_& module);

}  // namespace pirogue::python
