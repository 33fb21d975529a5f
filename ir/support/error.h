#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "pirogue/error.h"

namespace pirogue {

// Where an op came from: "mlp.pir:9", "inference.pdmodel: op 12 (conv2d)" or "main.cpp:31".
using Location = std::string;

[[noreturn]] void throw_error(Error::Kind kind, const Location& location, fmt::string_view format,
                              fmt::format_args args);

// Refuses bad input. Code that knows no location leaves it to an enclosing `located`.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Error::Kind::BadInput, {}, format, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void fail_at(const Location& location, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Error::Kind::BadInput, location, format, fmt::make_format_args(args...));
}

// Reports a failure that is not the input's fault.
template <class... Args>
[[noreturn]] void fail_run(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Error::Kind::RunFailed, {}, format, fmt::make_format_args(args...));
}

// What it says after its location.
std::string cause_of(const Error& error);

// Throws `error` again, as "location: subject: cause" if it had no location.
[[noreturn]] void rethrow_at(const Error& error, const Location& location, std::string_view subject);

// Runs `body`, and gives a location and a subject, such as an op's name, to an error that has none.
template <class Body>
decltype(auto) located(const Location& location, std::string_view subject, Body&& body) {
  try {
    return body();
  } catch (const Error& error) {
    rethrow_at(error, location, subject);
  }
}

}  // namespace pirogue
