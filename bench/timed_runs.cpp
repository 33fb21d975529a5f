// Times `Session::run` on a program, in turns with the peers (turns.h).

#include "bench/turns.h"
#include "pirogue/model.h"

namespace pirogue::bench {
namespace {

void serve(const std::vector<std::string>& arguments) {
  const std::string& folder = arguments[0];
  Program program = Program::load(arguments[1]);
  for (size_t i = 4; i + 1 < arguments.size(); i += 2)
    program.shard(arguments[i], Mesh::parse(arguments[3]), arguments[i + 1]);
  Inputs inputs;
  for (const std::string& name : program.input_names())
    inputs.emplace(name, read_input(folder, inputs.size()));
  Session session(Model(program, {.threads = std::stoi(arguments[2])}));
  write_outputs(folder, session.run(inputs));
  session.run(inputs);
  take_turns([&] { session.run(inputs); });
}

}  // namespace
}  // namespace pirogue::bench

int main(int argc, char** argv) {
  if (argc != 4 && (argc < 7 || argc % 2 == 0)) {
    std::cerr << "Usage: timed-runs FOLDER PROGRAM THREADS [MESH GLOB DIMS [GLOB DIMS]...]\n";
    return 2;
  }
  try {
    pirogue::bench::serve({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "timed-runs: error: " << error.what() << "\n";
    return 1;
  }
}
