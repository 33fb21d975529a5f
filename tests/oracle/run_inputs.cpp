// Runs one model on several sets of inputs in one process and one session, which pir-run does not do.
//
// usage: run-inputs MODEL FOLDER...
// Each folder holds NAME.npy for every input, and NAME.lod.npy for one with sequence offsets. It gets
// output0.npy, output1.npy and so on.

#include <fstream>
#include <iostream>

#include "pirogue/error.h"
#include "pirogue/files.h"
#include "pirogue/model.h"

namespace {

pirogue::Tensor read_input(const std::string& prefix) {
  const pirogue::Tensor tensor = pirogue::read_npy(prefix + ".npy");
  if (!std::ifstream(prefix + ".lod.npy")) return tensor;
  const pirogue::Tensor offsets = pirogue::read_npy(prefix + ".lod.npy");
  return tensor.with_lod({{offsets.values<int64_t>().begin(), offsets.values<int64_t>().end()}});
}

void run(const std::string& model, const std::vector<std::string>& folders) {
  const pirogue::Program program = pirogue::Program::load(model);
  pirogue::Session session{pirogue::Model(program)};
  for (const std::string& folder : folders) {
    pirogue::Inputs inputs;
    for (const std::string& name : program.input_names()) inputs[name] = read_input(folder + "/" + name);
    const std::vector<pirogue::Tensor> outputs = session.run(inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      pirogue::write_npy(outputs[i], folder + "/output" + std::to_string(i) + ".npy");
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: run-inputs MODEL FOLDER...\n";
    return 2;
  }
  try {
    run(argv[1], {argv + 2, argv + argc});
    return 0;
  } catch (const pirogue::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
