#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pirogue/mesh.h"
#include "pirogue/schedule.h"
#include "pirogue/tensor.h"

namespace pirogue {

struct Module;

// A tensor program with its meshes, annotations and weights. Copies are independent, and share weights.
class Program {
 public:
  // Reads a .pir, .pirb or Paddle model (a file, folder or path prefix) and the weights beside it.
  static Program load(const std::string& path);
  // Reads the text form. `source` names it in errors.
  static Program parse(std::string_view text, const std::string& source = "<text>");

  // Writes the form that the extension names: .pir, or .pirb with the weights.
  void save(const std::string& path) const;
  std::string text() const;

  // Takes the parameters' values from a .safetensors file, an index of several, a .npz, a .pdparams, a
  // .pdiparams, or a folder with Paddle's file for each. All but a .npz are mapped where they can be.
  void load_weights(const std::string& path);
  void set_weight(const std::string& name, Tensor value);

  // Annotates the inputs, parameters and values whose name matches the glob `pattern`. `dims` is written
  // as in the text form: "[dp, _]", "[(dp, tp), _]", "[_, _] partial(sum: tp)". No match is an error.
  void shard(std::string_view pattern, const Mesh& mesh, std::string_view dims);

  // Adds the meshes and the annotations of a plan, which is what --plan reads and `auto_plan` writes.
  // `source` names it in errors, after which the program is as it was.
  void apply_plan(std::string_view text, const std::string& source = "<plan>");

  // Replaces the one that the program has, which is saved with it. `zero` and `recompute` act once it
  // trains.
  void set_schedule(const Schedule& schedule);
  Schedule schedule() const;

  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;
  DType input_dtype(std::string_view name) const;
  Shape input_shape(std::string_view name) const;  // may hold kDynamic

  // For the library's own use.
  explicit Program(Module module);
  const Module& module() const { return *module_; }

 private:
  // Copies the module first if another Program shares it.
  Module& edit();

  std::shared_ptr<Module> module_;
};

}  // namespace pirogue
