#include "tests/fuzz/fixtures.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "frontend/paddle/paddle.h"
#include "ir/text.h"
#include "tests/fuzz/targets.h"
#include "tests/support/bytes.h"

namespace pirogue::fuzz {
namespace {

class ShardFolder {
 public:
  ShardFolder() : folder_(std::filesystem::temp_directory_path() / "pirogue-fuzz-XXXXXX") {
    if (::mkdtemp(folder_.data()) == nullptr) throw Fault("cannot make " + folder_);
    for (const std::string name : {"a", "b"}) {
      const std::string header = "{\"" + name + R"(":{"dtype":"I8","shape":[2],"data_offsets":[0,2]}})";
      std::ofstream(folder_ + "/" + name + ".safetensors", std::ios::binary)
          << safetensors_bytes(header, "12");
    }
  }
  ShardFolder(const ShardFolder&) = delete;
  ShardFolder& operator=(const ShardFolder&) = delete;
  ~ShardFolder() { std::filesystem::remove_all(folder_); }

  const std::string& path() const { return folder_; }

 private:
  std::string folder_;
};

Module exported_parameters() {
  Module module = read_paddle_model(PIROGUE_SOURCE_DIR "/tests/frontend/paddle_programs/while_loop.pir.json");
  std::erase_if(module.body.ops, [](const Op& op) { return op.name != "parameter"; });
  module.weights.clear();
  return module;
}

}  // namespace

const std::vector<Module>& programs_with_weights() {
  static const std::vector<Module> programs = {exported_parameters(), parse_module(R"(program {
    %a = parameter() {name = "a"} : f32[?, ?]
    %b = parameter() {name = "b"} : bool[?]
    %c = parameter() {name = "c"} : i64[]
    %d = parameter() {name = "d"} : selected_rows<f16[?, ?]>
  })",
                                                                                   "open")};
  return programs;
}

const Module& program_for_plans() {
  static const Module program = parse_module(R"(program {
    %x = data() {name = "image"} : f32[?, 2, 7, 4]
    %filter = parameter() {name = "conv.weight"} : f32[3, 2, 3, 3]
    %w = parameter() {name = "fc.weight"} : f32[30, 5]
    %again = data() {name = "again"} : bool[]
    %conv = conv2d(%x, %filter)
    %flat = flatten(%conv) {start_axis = 1, stop_axis = 3}
    %h = matmul(%flat, %w)
    %last = while(%again, %h) do (%carried : f32[?, 5]) {
      %next = add(%carried, %h)
      yield(%again, %next)
    }
    %found = nonzero(%last)
    fetch(%last) {name = "y"}
    fetch(%found) {name = "found"}
  })",
                                             "planned");
  return program;
}

const std::string& folder_of_shards() {
  static const ShardFolder folder;
  return folder.path();
}

MappedFile file_of(std::string_view bytes, std::string path) {
  const auto copy = std::make_shared<std::vector<char>>(bytes.begin(), bytes.end());
  return {std::move(path), {copy->data(), copy->size()}, copy};
}

}  // namespace pirogue::fuzz
