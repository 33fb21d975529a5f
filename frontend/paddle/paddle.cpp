// Finds a model's files by Paddle's naming, and tells the two formats apart.

#include "frontend/paddle/paddle.h"

#include <filesystem>
#include <set>

#include "frontend/files/content.h"
#include "frontend/files/paths.h"
#include "frontend/paddle/program_desc.h"
#include "frontend/paddle/readers.h"
#include "frontend/weights.h"
#include "ir/support/suggest.h"

namespace pirogue {
namespace {

namespace fs = std::filesystem;

// A model's folder often holds other JSON files too, and a large one may be a Git LFS pointer.
bool is_json_program(const fs::path& path) {
  try {
    return MappedFile(path).bytes().find("\"base_code\"") != std::string_view::npos;
  } catch (const Error&) {
    return is_regular_file(fs::path(path).replace_extension(".pdiparams").string());
  }
}

bool is_program_file(const fs::path& path) {
  if (!is_regular_file(path.string())) return false;
  if (path.extension() == ".json") return is_json_program(path);
  return path.extension() == ".pdmodel" || path.filename() == "__model__" || path.filename() == "model";
}

// Where a model is there in both formats, the new one is taken, as Paddle 3 takes it.
std::optional<fs::path> program_with_prefix(const std::string& prefix) {
  for (const char* extension : {".json", ".pdmodel"}) {
    if (is_program_file(prefix + extension)) return prefix + extension;
  }
  return is_regular_file(prefix + ".json") ? std::optional(fs::path(prefix + ".json")) : std::nullopt;
}

void refuse_checkpoint(const fs::path& path) {
  if (path.extension() != ".pdparams" || !is_regular_file(path.string())) return;
  fail_at(path, "it is a checkpoint, not a program; export the model with paddle.jit.save");
}

void refuse_unreadable_json(const fs::path& path) {
  if (path.extension() == ".json" && is_regular_file(path.string())) const MappedFile opened(path);
}

fs::path program_in_folder(const fs::path& folder) {
  std::set<fs::path> programs;
  std::set<std::string> contents;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const fs::path& path = entry->path();
    contents.insert(path.filename());
    if (!is_program_file(path)) continue;
    const auto preferred =
        path.has_extension() ? program_with_prefix(fs::path(path).replace_extension()) : std::nullopt;
    programs.insert(preferred.value_or(path));
  }
  if (error) fail_at(folder, "cannot list it: {}", error.message());
  if (programs.empty()) {
    for (const std::string& name : contents) refuse_checkpoint(folder / name);
    for (const std::string& name : contents) refuse_unreadable_json(folder / name);
    fail_at(folder, "the folder holds no Paddle model: no .pdmodel, PIR .json or __model__ file; it {}",
            contents.empty() ? "is empty" : "has " + list_names({contents.begin(), contents.end()}));
  }
  if (programs.size() > 1) {
    std::string names;
    for (const fs::path& program : programs)
      names += (names.empty() ? "" : ", ") + program.filename().string();
    fail_at(folder, "the folder holds several models; name one of {}", names);
  }
  return *programs.begin();
}

void read_weights_beside(const fs::path& program, Module& module) {
  if (find_missing_weight(module) == nullptr) return;
  const fs::path folder = folder_of(program);
  const fs::path candidates[] = {fs::path(program).replace_extension(".pdiparams"), folder / "__params__",
                                 folder / "params"};
  for (const fs::path& combined : candidates) {
    if (is_regular_file(combined.string())) return read_paddle_weights(MappedFile(combined), module);
  }
  if (read_weight_files(folder, module)) return;
  for (const char* extension : {".pdparams", ".pdopt"}) {  // as paddle.static.save writes them
    const std::string path = fs::path(program).replace_extension(extension);
    if (find_missing_weight(module) != nullptr && is_regular_file(path)) load_weights(module, path);
  }
}

}  // namespace

bool is_paddle_model(const std::string& path) {
  if (!is_regular_file(path)) return is_folder(path) || program_with_prefix(path);
  const MappedFile file(path);
  return starts_as_program_desc(file.bytes()) || starts_as_json(file.bytes());
}

std::string find_paddle_program(const std::string& path) {
  if (is_regular_file(path)) return path;
  if (const std::optional<fs::path> program = program_with_prefix(path)) return *program;
  if (is_folder(path)) return program_in_folder(path);
  refuse_checkpoint(path + ".pdparams");
  return path;
}

Module read_paddle_model(const MappedFile& file) {
  Module module = starts_as_json(file.bytes()) ? read_pir_program(file.bytes(), file.path())
                                               : read_legacy_program(file.bytes(), file.path());
  verify(module);
  read_weights_beside(file.path(), module);
  return module;
}

Module read_paddle_model(const std::string& path) {
  return read_paddle_model(MappedFile(find_paddle_program(path)));
}

void emit_fetches(Emitter& emitter, std::vector<Fetch> fetches) {
  if (fetches.empty()) {
    fail_at(emitter.module().source,
            "the program has no fetch op; export it for inference, as paddle.jit.save does");
  }
  std::stable_sort(fetches.begin(), fetches.end(),
                   [](const Fetch& a, const Fetch& b) { return a.column < b.column; });
  std::set<std::string> names;
  for (const Fetch& fetch : fetches) {
    std::string name = fetch.name;
    for (size_t suffix = names.size(); !names.insert(name).second; ++suffix)
      name = fmt::format("{}.{}", fetch.name, suffix);
    emitter.set_location(fetch.location);
    emitter.emit("fetch", {fetch.value}, {{"name", name}});
  }
}

}  // namespace pirogue
