#include "frontend/program_file.h"

#include <new>

#include "frontend/data/safetensors.h"
#include "frontend/files/atomic_file.h"
#include "frontend/files/content.h"
#include "frontend/files/paths.h"
#include "frontend/paddle/paddle.h"
#include "frontend/paddle/program_desc.h"
#include "frontend/weights.h"
#include "ir/binary.h"
#include "ir/support/file_watch.h"
#include "ir/support/limits.h"
#include "ir/text.h"
#include "ir/text/encoding.h"

namespace pirogue {
namespace {

// Each binary format has a control byte among its first few.
bool starts_as_text(std::string_view bytes) {
  const std::string start = as_utf8(bytes.substr(0, 64));
  const auto is_control = [](unsigned char c) { return c < ' ' && (c < '\t' || c > '\r'); };
  return std::none_of(start.begin(), start.end(), is_control);
}

Module read_pirb(const MappedFile& file) {
  Module module = read_binary(file.bytes(), file.owner(), file.path());
  located(file.path(), "", [&] { check_weights(module); });
  return module;
}

std::string printed_for_saving(const Module& module, const std::string& path) {
  std::string text = print_module(module);
  require_parsable_size(text, path);
  return text;
}

// `path` is as the user gave it.
Module read_any_program(const MappedFile& file, const std::string& path) {
  const std::string_view bytes = file.bytes();
  if (bytes.empty()) fail_at(file.path(), "the file is empty");
  if (has_binary_identifier(bytes)) return read_pirb(file);
  if (starts_as_json(bytes) || (starts_as_program_desc(bytes) && !SafetensorsFile::recognises(bytes)))
    return read_paddle_model(file);
  require_text(bytes, file.path(), "a program");
  // Where the name tells what the file should be, that reader can point at the damage.
  if (starts_as_text(bytes) || path.ends_with(".pir")) return read_text_program(bytes, file.path());
  if (path.ends_with(".pirb")) return read_pirb(file);
  if (file.path() != path) return read_paddle_model(file);
  refuse_content(bytes, path, "a .pir, a .pirb or a Paddle model");
}

}  // namespace

Module read_text_program(std::string_view text, const std::string& source) {
  Module module = parse_module(text, source);
  require_portable(module);
  return module;
}

Module read_program(const std::string& path) {
  const MappedFile file(find_paddle_program(path));
  Module module;
  read_then_check([&] { module = read_any_program(file, path); }, [&] { file.require_unchanged(); });
  return module;
}

Strings load_weights_beside(Module& module, const std::string& path) {
  const size_t dot = path.find_last_of("./");
  const std::string stem = dot != std::string::npos && path[dot] == '.' ? path.substr(0, dot) : path;
  Strings notes;
  for (const char* extension : {".safetensors", ".safetensors.index.json", ".pdiparams"}) {
    if (find_missing_weight(module) != nullptr && is_regular_file(stem + extension))
      notes.push_back(load_weights(module, stem + extension));
  }
  return notes;
}

void write_program(const Module& module, const std::string& path) {
  AtomicFile file(path);
  write_program(module, path, file);
  file.commit();
}

void write_program(const Module& module, const std::string& path, AtomicFile& file) {
  const bool is_binary = path.ends_with(".pirb");
  if (!is_binary && !path.ends_with(".pir")) fail_at(path, "a program is saved as .pir or as .pirb");
  require_portable(module);
  FileWatch sources;
  sources.add(module);
  const auto write = [&] {
    if (!is_binary) return file.write(printed_for_saving(module, path));
    write_binary(module, [&](std::string_view bytes) { file.write(bytes); });
  };
  try {
    read_then_check(write, [&] { sources.require_unchanged(); });
    file.sync();
  } catch (const std::bad_alloc&) {
    throw Error(Error::Kind::RunFailed, "cannot write it: out of memory", path);
  }
}

}  // namespace pirogue
