#pragma once

#include <cstdlib>
#include <string>

namespace pirogue {

// The folder of a published Paddle model, which may be absent.
inline std::string published_model(const std::string& name) {
  const char* folder = std::getenv("PIROGUE_MODELS");
  return std::string(folder != nullptr ? folder : PIROGUE_SOURCE_DIR "/../shared/models") + "/" + name;
}

}  // namespace pirogue
