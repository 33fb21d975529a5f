#include "interpreter/plugin.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <vector>

#include "ir/support/error.h"

namespace pirogue {
namespace {

namespace fs = std::filesystem;

// The program or shared library that Pirogue is linked into.
fs::path own_file() {
  Dl_info info;
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_file), &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool is_program = object == nullptr || *object->l_name == '\0';
  std::error_code ignored;
  return fs::canonical(is_program ? "/proc/self/exe" : object->l_name, ignored);
}

std::optional<fs::path> find_plugin(const std::string& file) {
  std::vector<fs::path> folders;
  if (const char* chosen = std::getenv("PIROGUE_PLUGIN_PATH"); chosen != nullptr && *chosen != '\0')
    folders.emplace_back(chosen);
  if (const fs::path own = own_file().parent_path(); !own.empty())
    folders.insert(folders.end(), {own, own.parent_path() / "lib"});
  for (const fs::path& folder : folders) {
    std::error_code ignored;
    if (fs::exists(folder / file, ignored)) return folder / file;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> plugin_fault(const std::string& file, const char* symbol) {
  const std::optional<fs::path> found = find_plugin(file);
  void* library = dlopen(found.value_or(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr && !found) return file + " is not installed";
  if (library == nullptr) return fmt::format("{} does not load: {}", file, dlerror());
  if (dlsym(library, symbol) == nullptr) return file + " is not a plug-in for this version of Pirogue";
  return std::nullopt;
}

void* plugin_symbol(const std::string& file, const char* symbol, std::string_view feature) {
  if (void* linked = dlsym(RTLD_DEFAULT, symbol)) return linked;
  const std::optional<fs::path> found = find_plugin(file);
  // It is never closed: the objects and exceptions that it makes may outlive any owner.
  void* library = dlopen(found.value_or(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr && found) fail("{} needs {}, which does not load: {}", feature, file, dlerror());
  if (library == nullptr) {
    fail("{} needs {}, which this build does not have ({}); if it is elsewhere, set PIROGUE_PLUGIN_PATH",
         feature, file, dlerror());
  }
  void* address = dlsym(library, symbol);
  if (address == nullptr) fail("{} is not a plug-in for this version of Pirogue: {}", file, dlerror());
  return address;
}

}  // namespace pirogue
