// gpu-bench: times one section, and prints a line for each measure: its name, microseconds and bytes.

#include <iostream>

#include "bench/gpu/measures.h"

int main(int argc, char** argv) {
  using namespace pirogue::bench;
  const std::map<std::string, void (*)(const Bench&)> sections = {
      {"kernels", measure_kernels}, {"reshards", measure_reshards}, {"gpt2", measure_gpt2},
      {"llama", measure_llama},     {"training", measure_training}, {"images", measure_images}};
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool small = arguments.size() == 3 && arguments[2] == "--small";
  if ((arguments.size() != 2 && !small) || !sections.contains(arguments[0])) {
    std::cerr
        << "Usage: gpu-bench kernels|reshards|gpt2|llama|training|images FOLDER_FOR_RESULTS [--small]\n";
    return 2;
  }
  const auto print = [](const Measure& one) {
    std::cout << one.name << '\t' << one.microseconds << '\t' << one.bytes << std::endl;
  };
  try {
    sections.at(arguments[0])({small, arguments[1], print});
  } catch (const std::exception& error) {
    std::cerr << "gpu-bench: error: " << error.what() << "\n";
    return 1;
  }
}
