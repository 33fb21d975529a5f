#include "frontend/files/content.h"

#include <algorithm>

#include "frontend/data/npz.h"
#include "frontend/data/pickle.h"
#include "frontend/data/safetensors.h"
#include "frontend/paddle/program_desc.h"
#include "ir/binary.h"
#include "ir/support/ascii.h"
#include "ir/text/encoding.h"

namespace pirogue {
namespace {

using namespace std::string_view_literals;

struct FileSignature {
  size_t offset;
  std::string_view bytes;
  std::string_view description;
};

constexpr FileSignature kFileSignatures[] = {
    {0, "\x93NUMPY", "a NumPy array (.npy)"},
    {0, "PK\x03\x04", "a zip archive; unpack it first"},
    {0, "\x1F\x8B", "a gzip archive; unpack it first"},
    {0, "\xFD\x37zXZ", "an xz archive; unpack it first"},
    {0, "\x28\xB5\x2F\xFD", "a Zstandard archive; unpack it first"},
    {0, "7z\xBC\xAF", "a 7-Zip archive; unpack it first"},
    {0, "Rar!\x1A", "a RAR archive; unpack it first"},
    {4, "1AY&SY", "a bzip2 archive; unpack it first"},
    {257, "ustar\0"sv, "a tar archive; unpack it first"},
    {257, "ustar  \0"sv, "a tar archive; unpack it first"},
    {0, "\x89HDF", "an HDF5 file, which Pirogue does not read"},
    {0, "GGUF\x03\0"sv, "a GGUF model, which Pirogue does not read"},
    {0, "\x89PNG", "a PNG image; save its pixels with numpy.save"},
    {0, "\xFF\xD8\xFF", "a JPEG image; save its pixels with numpy.save"},
    {0, "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"sv, "a Paddle weight file (.pdiparams)"},
};

// The start of a text, after any space.
std::string opening_text(std::string_view bytes) {
  constexpr size_t kLongestOpening = 4096;
  const std::string text = as_utf8(bytes.substr(0, kLongestOpening));
  return text.substr(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
}

bool starts_as_web_page(std::string_view bytes) {
  const std::string text = in_lower_case(opening_text(bytes));
  return text.starts_with("<!doctype") || text.starts_with("<html") || text.starts_with("<?xml");
}

// A protobuf whose first field is a small version number, and whose second is another of ModelProto's.
bool starts_as_onnx(std::string_view bytes) {
  return bytes.size() > 3 && bytes[0] == '\x08' && bytes[1] >= 1 && bytes[1] < 32 &&
         "\x12\x1A\x22\x28\x32\x3A\x42"sv.find(bytes[2]) != std::string_view::npos;
}

}  // namespace

std::string_view describe_content(std::string_view bytes) {
  if (bytes.empty()) return "an empty file";
  // These two start with a number, which may look like any signature.
  if (has_binary_identifier(bytes)) return "a Pirogue program (.pirb)";
  if (SafetensorsFile::recognises(bytes)) return "a .safetensors file of weights";
  if (NpzFile::recognises(bytes)) return "a NumPy archive (.npz)";
  if (ZipArchive::first_name(bytes).ends_with("data.pkl"))
    return "a PyTorch checkpoint; save its tensors as .safetensors";
  for (const FileSignature& known : kFileSignatures) {
    if (bytes.substr(std::min(bytes.size(), known.offset)).starts_with(known.bytes)) return known.description;
  }
  if (PickleFile::recognises(bytes))
    return "a Python pickle, such as a .pdparams checkpoint; export the model with paddle.jit.save";
  if (starts_as_program_desc(bytes)) return "a Paddle program (.pdmodel)";
  if (starts_as_onnx(bytes)) return "an ONNX model, which Pirogue does not read; X2Paddle converts one";
  if (starts_as_web_page(bytes)) return "a web page (HTML or XML), such as a failed download leaves";
  return {};
}

void refuse_content(std::string_view bytes, const std::string& path, std::string_view wanted) {
  const std::string_view description = describe_content(bytes);
  fail_at(path, "it is not {}{}{}", wanted, description.empty() ? "" : ", but ", description);
}

void require_text(std::string_view bytes, const std::string& path, std::string_view wanted) {
  if (!bytes.empty() && !describe_content(bytes).empty()) refuse_content(bytes, path, wanted);
}

bool starts_as_json(std::string_view bytes) {
  return opening_text(bytes).starts_with('{') && describe_content(bytes).empty();
}

}  // namespace pirogue
