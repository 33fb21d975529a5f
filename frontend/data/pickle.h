#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frontend/data/npy.h"

namespace pirogue {

// The NumPy arrays in a pickled dict, which is what Paddle's .pdparams and .pdopt files are. Nothing in it is
// run: whatever is not an array, a number, a string or a container is refused by name.
class PickleFile {
 public:
  explicit PickleFile(const MappedFile& file);

  // Whether a file starts as one does.
  static bool recognises(std::string_view bytes);

  std::vector<std::string> names() const;
  bool has(const std::string& name) const { return arrays_.contains(name); }
  // `wanted` is as from_unsigned takes it.
  Tensor tensor(const std::string& name, std::optional<DType> wanted = {}) const;

 private:
  std::map<std::string, std::pair<MappedFile, NumpyArray>> arrays_;
};

}  // namespace pirogue
