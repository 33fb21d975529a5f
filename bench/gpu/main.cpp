// gpu-bench: times one section, and prints a line for each measure: its name, microseconds and bytes.

#include <iostream>

#include "bench/gpu/measures.h"

int main(int argc, char** argv) {
  using namespace pirogue::bench;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool small = arguments.size() == 3 && arguments[2] == "--small";
  const std::string section = arguments.size() == 2 || small ? arguments[0] : "";
  if (section != "kernels" && section != "gpt2" && section != "reshards") {
    std::cerr << "Usage: gpu-bench kernels|gpt2|reshards FOLDER_FOR_LOGITS [--small]\n";
    return 2;
  }
  try {
    const Measures measures = section == "kernels" ? measure_kernels(small)
                              : section == "gpt2"  ? measure_gpt2(small, arguments[1])
                                                   : measure_reshards(small);
    for (const Measure& one : measures)
      std::cout << one.name << '\t' << one.microseconds << '\t' << one.bytes << '\n';
  } catch (const std::exception& error) {
    std::cerr << "gpu-bench: error: " << error.what() << "\n";
    return 1;
  }
}
