// Feeds one session inputs of changing sizes. Each of FOLDER's input0.npy and so on is run RUNS times, and
// gets a line with the milliseconds of each run, and an output0.npy and so on.

#include <filesystem>

#include "bench/turns.h"
#include "pirogue/model.h"

namespace pirogue::bench {
namespace {

void run_all(const std::string& folder, const Program& program, int threads, int runs) {
  std::vector<Inputs> stream;
  while (std::filesystem::exists(folder + "/input" + std::to_string(stream.size()) + ".npy"))
    stream.push_back({{program.input_names().at(0), read_input(folder, stream.size())}});
  Session session(Model(program, {.threads = threads}));
  std::vector<Tensor> outputs;
  for (const Inputs& inputs : stream) {
    for (int run = 0; run < runs; ++run) {
      const auto start = std::chrono::steady_clock::now();
      const Tensor output = session.run(inputs).at(0);
      const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
      std::cout << time.count() << (run + 1 < runs ? ' ' : '\n');
      if (run == 0) outputs.push_back(output);
    }
  }
  write_outputs(folder, outputs);
}

}  // namespace
}  // namespace pirogue::bench

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "Usage: timed-sizes FOLDER PROGRAM THREADS RUNS\n";
    return 2;
  }
  try {
    pirogue::bench::run_all(argv[1], pirogue::Program::load(argv[2]), std::stoi(argv[3]), std::stoi(argv[4]));
  } catch (const std::exception& error) {
    std::cerr << "timed-sizes: error: " << error.what() << "\n";
    return 1;
  }
}
