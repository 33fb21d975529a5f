#pragma once

#include <map>
#include <optional>
#include <string>

#include "ir/module.h"
#include "pirogue/model.h"
#include "tools/command_line.h"
#include "tools/tool.h"

namespace pirogue {
class NpzFile;
}

namespace pirogue::tools {

// The inputs that --input, --lod and --rows describe. Each file is read once, so it may be a pipe. Random
// inputs take no memory until `tensors` is called.
class GivenInputs {
 public:
  GivenInputs(const ProgramOptions& options, const Module& module, Notes& notes);

  // Those of one step.
  std::map<std::string, Type> types() const;
  // Fails if the program has an input that is not given. `module` is the same program with its `legacy.*` ops
  // translated: what is drawn at random depends on the ops that read it.
  Inputs tensors(const Module& module) const;

 private:
  struct Given {
    std::string name;
    Type declared;
    Location location;
    std::string source;            // as the user wrote it; empty if it is not given
    std::optional<Tensor> loaded;  // none if it is random
    Shape shape;                   // of the elements that are stored
    Lod lod;
    std::optional<Ints> rows;

    void take(const std::string& from, std::optional<Tensor> elements);
    void complete(const Module& module, Notes& notes);
    int64_t height() const;
    Tensor with_structure(const Tensor& elements) const;
  };

  // An option's [NAME=]VALUE.
  struct Assignment {
    Given* input = nullptr;  // null if no name is written
    std::string value;
  };

  Strings names() const;
  Assignment split(std::string_view flag, const std::string& text);
  // The input that is named, or else the only one.
  Given& target(std::string_view flag, const Assignment& assignment);
  void add_input(const Assignment& assignment, Notes& notes);
  void add_arrays(const NpzFile& arrays, const std::string& path, Notes& notes);

  std::string program_;  // its source, for errors
  int batch_;
  std::map<std::string, Given> inputs_;  // one for each `data` op
  std::string unused_arrays_;            // said when an input is missing
};

}  // namespace pirogue::tools
