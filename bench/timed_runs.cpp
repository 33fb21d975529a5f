// Runs a program once for each line on standard input and prints the milliseconds that it took, so that a
// script can take turns between Pirogue and a peer. The first run is not timed, and its first output is
// saved.
//
// Usage: timed-runs PROGRAM THREADS INPUT.npy OUTPUT.npy

#include <chrono>
#include <iostream>
#include <string>

#include "pirogue/files.h"
#include "pirogue/model.h"

namespace {

void serve(const std::string& path, int threads, const std::string& input, const std::string& output) {
  const pirogue::Program program = pirogue::Program::load(path);
  const pirogue::Inputs inputs = {{program.input_names().at(0), pirogue::read_npy(input)}};
  pirogue::Session session(pirogue::Model(program, {.threads = threads}));
  pirogue::write_npy(session.run(inputs).at(0), output);
  std::cout << "ready" << std::endl;
  for (std::string line; std::getline(std::cin, line);) {
    const auto start = std::chrono::steady_clock::now();
    session.run(inputs);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    std::cout << time.count() << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "Usage: timed-runs PROGRAM THREADS INPUT.npy OUTPUT.npy\n";
    return 2;
  }
  try {
    serve(argv[1], std::stoi(argv[2]), argv[3], argv[4]);
  } catch (const std::exception& error) {
    std::cerr << "timed-runs: error: " << error.what() << "\n";
    return 1;
  }
}
