// Times a program on one thread with the tuned kernels and no fusion, in turns with the peers (turns.h).

#include "bench/turns.h"
#include "interpreter/compile/model_impl.h"
#include "interpreter/thread_ranks.h"

namespace pirogue::bench {
namespace {

void serve(const std::string& folder, const Program& program) {
  KernelLibrary kernels = tuned_cpu_kernels();
  kernels.target = {};
  Inputs inputs;
  for (const std::string& name : program.input_names())
    inputs.emplace(name, read_input(folder, inputs.size()));
  Model::Impl model(program.module(), cpu_machine(kernels, 1));
  ThreadRanks ranks(model.machine(), 1);
  ranks.use(model.executable_for(model.types_of(inputs)));
  write_outputs(folder, ranks.run(inputs));
  take_turns([&] { ranks.run(inputs); });
}

}  // namespace
}  // namespace pirogue::bench

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: timed-unfused FOLDER PROGRAM\n";
    return 2;
  }
  try {
    pirogue::bench::serve(argv[1], pirogue::Program::load(argv[2]));
  } catch (const std::exception& error) {
    std::cerr << "timed-unfused: error: " << error.what() << "\n";
    return 1;
  }
}
