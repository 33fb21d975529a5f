// Times a Llama-style decoder, in turns with the peers (turns.h). It reads the ids of its first input, and
// then in each run those of its second, always at the same place.

#include "bench/turns.h"
#include "examples/llama/model.h"

namespace pirogue::bench {
namespace {

void serve(const std::string& folder, const std::string& model, const std::string& format,
           const std::string& mesh, int threads) {
  const Tensor earlier = read_input(folder, 0), recent = read_input(folder, 1);
  const llama::Config config = llama::read_config(model + "/config.json");
  const llama::Weights weights = llama::read_weights(model);
  const llama::Cache cache{recent.shape()[0], earlier.shape()[1] + recent.shape()[1], DType::F16};
  Program program = llama::build_program(config, &weights, {.cache = cache});
  if (mesh != "tp=1") llama::shard_as_usual(program, config, Mesh::parse(mesh));
  if (format != "bf16")
    program = narrow_weights(program, format == "int8" ? WeightFormat::Int8 : WeightFormat::Int4);
  Session session(Model(program, {.threads = threads}));
  if (earlier.size() > 0) session.run({{"ids", earlier}, {"position", Tensor::of<int64_t>({}, {0})}});
  const Inputs inputs = {{"ids", recent}, {"position", Tensor::of<int64_t>({}, {earlier.shape()[1]})}};
  write_outputs(folder, session.run(inputs));
  take_turns([&] { session.run(inputs); });
}

}  // namespace
}  // namespace pirogue::bench

int main(int argc, char** argv) {
  if (argc != 6) {
    std::cerr << "Usage: timed-generating FOLDER MODEL_FOLDER bf16|int8|int4 MESH THREADS\n";
    return 2;
  }
  try {
    pirogue::bench::serve(argv[1], argv[2], argv[3], argv[4], std::stoi(argv[5]));
  } catch (const std::exception& error) {
    std::cerr << "timed-generating: error: " << error.what() << "\n";
    return 1;
  }
}
