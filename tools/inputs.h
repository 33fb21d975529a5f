#pragma once

#include <map>
#include <optional>
#include <string>

#include "ir/module.h"
#include "pirogue/model.h"
#include "tools/command_line.h"
#include "tools/tool.h"

namespace pirogue::tools {

// An --input value that fits a declared shape, to show in a message: "random:8x3" for [?, 3].
std::string random_source(const Shape& shape);

// The inputs that --input, --lod and --rows describe. Random ones take no memory until `tensors` is called.
class GivenInputs {
 public:
  // `module` must outlive it.
  GivenInputs(const ProgramOptions& options, const Module& module, Notes& notes);

  std::map<std::string, Type> types() const;
  // Fails if the program has an input that is not given.
  Inputs tensors() const;

 private:
  struct Given {
    const Op* data = nullptr;
    std::string source;            // as the user wrote it
    std::optional<Tensor> loaded;  // none if it is random
    Shape shape;                   // of the elements that are stored
    Lod lod;
    std::optional<Ints> rows;
  };

  // Splits NAME=VALUE, and finds the input.
  std::pair<Given*, std::string> resolve(std::string_view flag, const std::string& text);
  void read_source(Given& given, Notes& notes) const;
  const Type& declared(const Given& given) const { return module_.type(given.data->results[0]); }
  int64_t height(const Given& given) const;
  Tensor with_structure(const Given& given, const Tensor& elements) const;

  const Module& module_;
  std::map<std::string, Given> inputs_;  // one for each `data` op
};

}  // namespace pirogue::tools
