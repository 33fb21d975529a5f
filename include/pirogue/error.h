#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace pirogue {

// Every failure of the library. `what()` reads "location: cause".
class Error : public std::runtime_error {
 public:
  enum class Kind {
    BadInput,   // a file, program, annotation or tensor is at fault
    RunFailed,  // the input is sound, but the work could not be done
  };

  Error(Kind kind, const std::string& cause, std::string location = {})
      : std::runtime_error(location.empty() ? cause : location + ": " + cause),
        kind_(kind),
        location_(std::move(location)) {}

  Kind kind() const { return kind_; }
  // A file and line, an op of an imported model, or the C++ caller. Empty if there is no such place.
  const std::string& location() const { return location_; }

 private:
  Kind kind_;
  std::string location_;
};

}  // namespace pirogue
