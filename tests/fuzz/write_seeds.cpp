// fuzz-seeds FOLDER: writes a folder of seeds for each fuzz target, and the file `dictionary`.

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "tests/fuzz/seeds.h"
#include "tests/fuzz/targets.h"

int main(int argc, char** argv) {
  using namespace pirogue::fuzz;
  if (argc != 2) {
    fmt::print(stderr, "Usage: fuzz-seeds FOLDER\n");
    return 2;
  }
  const std::filesystem::path root = argv[1];
  for (const FuzzTarget& target : fuzz_targets()) {
    std::filesystem::create_directories(root / target.name);
    int number = 0;
    for (const std::string& seed : seeds_of(target.name))
      std::ofstream(root / target.name / std::to_string(number++), std::ios::binary) << seed;
  }
  std::ofstream dictionary(root / "dictionary");
  for (const std::string& word : dictionary_words()) {
    dictionary << '"';
    for (const char c : word) dictionary << fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    dictionary << "\"\n";
  }
}
