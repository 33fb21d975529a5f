#include "tests/fuzz/seeds.h"

#include <cstring>
#include <filesystem>
#include <set>

#include "frontend/files/mapped_file.h"
#include "frontend/paddle/readers.h"
#include "ir/text.h"
#include "passes/expansion.h"
#include "passes/pipeline.h"
#include "tests/fuzz/fixtures.h"
#include "tests/fuzz/paddle_slices.h"
#include "tests/fuzz/program_checks.h"
#include "tests/fuzz/proto_fields.h"
#include "tests/generators/program_generator.h"
#include "tests/support/bytes.h"

namespace pirogue::fuzz {
namespace {

using testing::Case;
using testing::ProgramGenerator;

constexpr std::string_view kExported = "tests/frontend/paddle_programs";
constexpr size_t kLongestDataSeed = 2048;

Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Strings project_files(std::string_view folder, std::string_view extension, size_t longest = SIZE_MAX) {
  std::set<std::filesystem::path> paths;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(std::filesystem::path(PIROGUE_SOURCE_DIR) / folder)) {
    if (entry.path().extension() == extension && entry.file_size() <= longest) paths.insert(entry.path());
  }
  Strings contents;
  for (const std::filesystem::path& path : paths) contents.emplace_back(MappedFile(path).bytes());
  return contents;
}

Strings exported_slices(std::string_view extension, Strings (*slices_of)(std::string_view)) {
  Strings slices;
  for (const std::string& file : project_files(kExported, extension))
    slices = std::move(slices) + slices_of(file);
  return slices;
}

// With constants for inputs, folding runs the op's kernel.
std::optional<Module> on_constants(const Case& example) {
  constexpr int64_t kMostElements = 128;
  Module module = example.module;
  for (Value& value : module.values) value.sharding.reset();
  module.meshes.clear();
  module.weights.clear();
  for (Op& op : module.body.ops) {
    if (op.name != "data" && op.name != "parameter") continue;
    const Tensor& value = example.values.at(op.results[0]);
    if (value.size() > kMostElements) return std::nullopt;
    op = constant_op(value, op.results[0], op.location);
  }
  return module;
}

void add_example(const OpDef& def, const std::string& example, std::vector<Module>& programs) {
  constexpr int kAttempts = 12;
  bool has_sharded = false;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    ProgramGenerator generator(programs.size() * kAttempts + attempt);
    if (!generator.add(def, example)) continue;
    const Case made = generator.finish(2);
    if (!std::exchange(has_sharded, true)) programs.push_back(made.module);
    if (std::optional<Module> folded = on_constants(made)) return programs.push_back(std::move(*folded));
  }
}

std::vector<Module> generated_programs() {
  std::vector<Module> programs;
  for (const OpDef& def : all_ops()) {
    if (def.has(kInternal)) continue;
    for (const std::string& example : def.examples) add_example(def, example, programs);
  }
  for (uint64_t seed = 0; seed < 40; ++seed) {
    ProgramGenerator generator(seed);
    for (int ops = 0; ops < 4;) ops += generator.add_any() ? 1 : 0;
    Module module = generator.finish(2).module;
    programs.push_back(module);
    run_passes(Stage::Specialize, seed % 2 == 0 ? Stage::Shard : Stage::Partition, module, {}, Verify::Never);
    programs.push_back(std::move(module));
  }
  for (Module& program : programs)
    std::erase_if(program.weights, [](const auto& weight) { return weight.second.byte_size() > 256; });
  return programs;
}

// As text or .pirb, these reach the passes with ops that the Paddle readers would never make.
std::vector<Module> imported_programs() {
  std::vector<Module> programs;
  for (const std::string& slice : exported_slices(".pdmodel", slices_of_program_desc))
    programs.push_back(read_legacy_program(slice, "seed"));
  for (const std::string& slice : exported_slices(".json", slices_of_pir_json)) {
    if (slice.find("\"2.yield\"") != std::string::npos) programs.push_back(read_pir_program(slice, "seed"));
  }
  return programs;
}

// A written type would refuse almost every change to the sizes and attributes before it.
std::string without_inferred_types(std::string_view text) {
  std::string result;
  for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    end = text.find('\n', at);
    const std::string_view line = text.substr(at, end - at);
    const bool is_input = line.find("() {name = ") != std::string_view::npos;
    result.append(is_input ? line : line.substr(0, line.find(" : "))) += '\n';
  }
  return result;
}

Strings text_seeds() {
  Strings seeds = project_files("tests/samples", ".pir") + project_files("examples", ".pir");
  for (const Module& program : generated_programs()) {
    const bool has_moves = program.rank || !ops_of(program, OpKind::Reshard).empty();
    seeds.push_back(has_moves ? print_module(program) : without_inferred_types(print_module(program)));
  }
  for (const Module& program : imported_programs()) seeds.push_back(print_module(program));
  return seeds;
}

// Marked as of version 1, which has no checksums: they would refuse every mutation.
std::string unchecked_binary_of(const Module& program) {
  std::string bytes = binary_of(program);
  const auto number_at = [&]<class T>(size_t place, T number) {
    std::memcpy(&number, &bytes[place], sizeof number);
    return number;
  };
  const size_t root = number_at(0, uint32_t{});
  const size_t first_field = number_at(root - number_at(root, int32_t{}) + 4, uint16_t{});
  bytes[root + first_field] = 1;
  return bytes;
}

Strings pirb_seeds() {
  Strings seeds = project_files("tests/samples", ".pirb");
  for (const Module& program : generated_programs()) seeds.push_back(unchecked_binary_of(program));
  for (const Module& program : imported_programs()) seeds.push_back(unchecked_binary_of(program));
  return seeds;
}

// The end of a record in a Paddle weight file.
std::string paddle_tensor(int64_t dtype_code, const Shape& shape, size_t bytes) {
  std::vector<ProtoField> fields = {{.number = 1, .integer = dtype_code}};
  for (const int64_t dim : shape) fields.push_back({.number = 2, .integer = dim});
  const std::string desc = message_of(fields);
  return bytes_of<uint32_t>({0, static_cast<uint32_t>(desc.size())}) + desc + std::string(bytes, '\1');
}

Strings paddle_weight_seeds() {
  const std::string version = bytes_of<uint32_t>({0});
  const std::string plain = version + bytes_of<uint64_t>({0});
  const std::string with_offsets = version + bytes_of<uint64_t>({2, 16, 0, 2, 24, 0, 1, 3});
  const std::string with_rows = version + bytes_of<uint64_t>({2, 0, 4, 7});
  return project_files(kExported, "while_loop.pir.pdiparams") +
         project_files(kExported, "while_loop.legacy.pdiparams") +
         Strings{with_offsets + paddle_tensor(5, {3, 1}, 12) + plain + paddle_tensor(0, {2}, 2) + plain +
                 paddle_tensor(3, {1}, 8) + with_rows + paddle_tensor(4, {2, 2}, 8)};
}

Strings safetensors_seeds() {
  Strings seeds = project_files(kExported, ".safetensors", kLongestDataSeed);
  for (const std::string_view dtype : {"F16", "BF16", "I16"}) {
    seeds.push_back(safetensors_bytes(
        fmt::format(R"({{"__metadata__":{{"format":"pt"}},"a":{{"dtype":"{}","shape":[1,2],)"
                    R"("data_offsets":[0,4]}},"b":{{"dtype":"BOOL","shape":[],"data_offsets":[4,5]}}}})",
                    dtype),
        "12345"));
  }
  seeds.emplace_back(
      R"({"metadata":{"total_size":4},"weight_map":{"a":"a.safetensors","b":"b.safetensors"}})");
  return seeds;
}

Strings npy_seeds() {
  Strings seeds = project_files("tests/frontend/numpy_files", ".npz");
  for (const std::string code : {"<f4", ">f8", "<f2", ">i8", "<i4", ">i2", "|i1", "|u1", "|b1", ">c8", "<c16",
                                 "|V2", "<u2", ">u4", "<u8"}) {
    const auto version = static_cast<char>(1 + seeds.size() % 3);
    const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': (2, 1, 3), }}\n",
                                           code, seeds.size() % 2 == 0 ? "False" : "True");
    const std::string size =
        bytes_of<uint32_t>({static_cast<uint32_t>(header.size())}).substr(0, version == 1 ? 2 : 4);
    seeds.push_back("\x93NUMPY" + bytes_of<char>({version, 0}) + size + header +
                    std::string(6 * std::stoul(code.substr(2)), '\1'));
  }
  return seeds;
}

Strings plan_seeds() {
  return project_files("examples", ".plan") + project_files("tests/samples", ".plan") +
         Strings{
             "version 1\nmesh @m = [p = 4]\n* for conv = [_, p, _, _]\n",
             "mesh @m = [dp = 2, tp = 2]\nimage = [dp, _, tp, _]\n*.weight for h = [_, tp]\n",
             "mesh @m = [p = 3]\n// A comment.\n\"conv.weight\" = [p, _, _, _]\n%h = [_, _] partial(sum: "
             "p)\n",
             "mesh @m = [a = 2, b = 2]\ncarried = [(a, b), _]\nlast for y = [_, a]\nagain = []\n",
             "mesh @m = [p = 2]\nmesh @n = [q = 2] ranks [2, 1]\nx = @m[_, p, _, _]\nf[l]a? = @n[_, q]\n",
             "\xEF\xBB\xBFmesh @m = [p = 2,]\r\nh for next = [p, _,]\r\n",
         };
}

}  // namespace

Strings seeds_of(std::string_view target) {
  if (target == "text") return text_seeds();
  if (target == "pirb") return pirb_seeds();
  if (target == "program_desc") return exported_slices(".pdmodel", slices_of_program_desc);
  if (target == "pir_json")
    return exported_slices(".json", slices_of_pir_json) + project_files("examples/paddle_cnn", ".json") +
           project_files("tests/tools/paddle_training", "train.json");
  if (target == "paddle_weights") return paddle_weight_seeds();
  if (target == "safetensors") return safetensors_seeds();
  if (target == "npy") return npy_seeds();
  if (target == "pickle") return project_files("tests/frontend/pickles", ".pdparams");
  if (target == "plan") return plan_seeds();
  fail("there is no fuzz target '{}'", target);
}

Strings dictionary_words() {
  std::set<std::string> words = {"version", "mesh",   "ranks",    "rank",        "partial", "global_shape",
                                 "none",    "region", "for",      "dense<",      "list<",   "selected_rows<",
                                 "nan",     "inf",    "\xFF\xFE", "\xEF\xBB\xBF"};
  for (int dtype = 0; dtype <= static_cast<int>(DType::C128); ++dtype)
    words.emplace(to_string(static_cast<DType>(dtype)));
  for (const OpDef& def : all_ops()) {
    words.insert(def.name);
    for (const AttrDef& attr : def.attrs) words.insert(attr.name);
  }
  return {words.begin(), words.end()};
}

}  // namespace pirogue::fuzz
