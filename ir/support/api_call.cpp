#include "ir/support/api_call.h"

#include <new>

namespace pirogue {

Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  const bool is_memory = dynamic_cast<const std::bad_alloc*>(&exception) != nullptr ||
                         dynamic_cast<const std::length_error*>(&exception) != nullptr;
  return {Error::Kind::RunFailed, is_memory ? "out of memory" : exception.what()};
}

DefaultFloatMode::DefaultFloatMode() {
  fegetmode(&callers_);
  fesetmode(FE_DFL_MODE);
}

DefaultFloatMode::~DefaultFloatMode() { fesetmode(&callers_); }

}  // namespace pirogue
