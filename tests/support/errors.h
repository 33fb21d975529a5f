#pragma once

#include <string>

#include "pirogue/error.h"

namespace pirogue {

// The message of the Error that `body` throws.
template <class Body>
std::string error_from(Body&& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace pirogue
