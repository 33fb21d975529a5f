#include "ir/support/error.h"

namespace pirogue {

void throw_error(Error::Kind kind, const Location& location, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args), location);
}

std::string cause_of(const Error& error) {
  return error.what() + (error.location().empty() ? 0 : error.location().size() + 2);
}

void rethrow_at(const Error& error, const Location& location, std::string_view subject) {
  if (!error.location().empty()) throw error;
  throw Error(error.kind(), subject.empty() ? error.what() : fmt::format("{}: {}", subject, error.what()),
              location);
}

}  // namespace pirogue
