#pragma once

// What stands between a user's program and the library's work.

#include <cfenv>
#include <exception>

#include "pirogue/error.h"

namespace pirogue {

// Any exception as an Error.
Error as_error(const std::exception& exception);

// While it lives, this thread and those that it starts round to nearest, keep subnormals and do not trap.
class DefaultFloatMode {
 public:
  DefaultFloatMode();
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode();

 private:
  femode_t callers_{};
};

// Runs the body of a public function: in the default floating-point mode, and with every failure an Error.
template <class Body>
decltype(auto) api_call(const Body& body) {
  const DefaultFloatMode mode;
  try {
    return body();
  } catch (const std::exception& exception) {
    throw as_error(exception);
  }
}

}  // namespace pirogue
