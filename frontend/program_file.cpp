#include "frontend/program_file.h"

#include <sys/stat.h>

#include "frontend/data/safetensors.h"
#include "frontend/files/atomic_file.h"
#include "frontend/files/mapped_file.h"
#include "frontend/paddle/paddle.h"
#include "frontend/weights.h"
#include "ir/binary.h"
#include "ir/text.h"
#include "ir/text/encoding.h"

namespace pirogue {
namespace {

bool is_file(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && !S_ISDIR(status.st_mode);
}

// Text that is not JSON. Each binary format has a control byte among its first few.
bool may_be_text_form(std::string_view bytes) {
  const std::string start = as_utf8(bytes.substr(0, 64));
  const size_t first = start.find_first_not_of(" \t\r\n");
  const auto is_control = [](char c) { return c >= 0 && c < ' ' && (c < '\t' || c > '\r'); };
  return std::none_of(start.begin(), start.end(), is_control) &&
         (first == std::string::npos || start[first] != '{');
}

// What a file is that might be taken for a program; empty if it is none of those.
std::string_view other_content(std::string_view bytes) {
  if (bytes.starts_with("\x93NUMPY")) return "a NumPy array, which goes to --input";
  if (SafetensorsFile::recognises(bytes)) return "a .safetensors file of weights, which goes to --params";
  if (bytes.starts_with("PK\x03\x04")) return "a zip archive";
  if (bytes.starts_with("\x1F\x8B")) return "a gzip archive";
  if (bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5) {
    return "a Python pickle, such as a .pdparams checkpoint; export the model with paddle.jit.save";
  }
  if (bytes.starts_with(std::string(16, '\0'))) return "a Paddle weight file, which goes to --params";
  return {};
}

}  // namespace

Module read_program(const std::string& path) {
  if (!is_file(path) && is_paddle_model(path)) return read_paddle_model(path);
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  if (bytes.empty()) fail_at(path, "the file is empty");
  if (!has_binary_identifier(bytes)) {
    if (const std::string_view other = other_content(bytes); !other.empty()) {
      fail_at(path, "it is not a program, but {}", other);
    }
    if (may_be_text_form(bytes)) return parse_module(bytes, path);
    if (is_paddle_model(path)) return read_paddle_model(path);
    // The parser can point at a stray byte.
    if (path.ends_with(".pir")) return parse_module(bytes, path);
    if (!path.ends_with(".pirb")) fail_at(path, "it is not a .pir, a .pirb or a Paddle model");
  }
  Module module = read_binary(bytes, file.owner(), path);
  located(path, "", [&] { check_weights(module); });
  return module;
}

void load_weights_beside(Module& module, const std::string& path) {
  const size_t dot = path.find_last_of("./");
  const std::string stem = dot != std::string::npos && path[dot] == '.' ? path.substr(0, dot) : path;
  for (const char* extension : {".safetensors", ".safetensors.index.json", ".pdiparams"}) {
    if (find_missing_weight(module) != nullptr && is_file(stem + extension))
      load_weights(module, stem + extension);
  }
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
  if (is_binary) {
    write_binary(module, [&](std::string_view bytes) { file.write(bytes); });
  } else {
    file.write(print_module(module));
  }
}

}  // namespace pirogue
