// Times GPT-2's decoder, in turns with the peers (turns.h). It reads all of the input's ids but the last,
// and then appends the last one in each run.

#include "bench/turns.h"
#include "examples/gpt2/model_files.h"

namespace pirogue::bench {
namespace {

void serve(const std::string& folder, const std::string& model, const Mesh& mesh, int threads) {
  const Tensor input = read_input(folder, 0);
  const std::span<const int64_t> ids = input.values<int64_t>();
  const gpt2::Ids prompt(ids.begin(), ids.end() - 1), last = {ids.back()};
  const gpt2::Checkpoint checkpoint = gpt2::read_checkpoint(model);
  gpt2::Decoder decoder(checkpoint, mesh, checkpoint.longest_text, {.threads = threads});
  decoder.append(prompt);
  write_outputs(folder, {decoder.append(last)});
  take_turns([&] { decoder.append(last); });
}

}  // namespace
}  // namespace pirogue::bench

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "Usage: timed-decoding FOLDER GPT2_FOLDER MESH THREADS\n";
    return 2;
  }
  try {
    pirogue::bench::serve(argv[1], argv[2], pirogue::Mesh::parse(argv[3]), std::stoi(argv[4]));
  } catch (const std::exception& error) {
    std::cerr << "timed-decoding: error: " << error.what() << "\n";
    return 1;
  }
}
