#include "frontend/data/npy.h"

#include <charconv>
#include <cstring>

#include "frontend/data/convert.h"
#include "frontend/files/content.h"
#include "ir/host_tensor.h"
#include "ir/support/alignment.h"
#include "ir/support/api_call.h"
#include "ir/support/error.h"
#include "ir/support/file_watch.h"

namespace pirogue {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct ElementCode {
  std::string_view code;
  DType stored;
  bool widens = false;  // it is unsigned, and `stored` is the signed type of its size
};

// "V2" is how NumPy saves the bfloat16 of the ml_dtypes package.
constexpr ElementCode kCodes[] = {
    {"f4", DType::F32},       {"f8", DType::F64},       {"f2", DType::F16},       {"i8", DType::I64},
    {"i4", DType::I32},       {"i2", DType::I16},       {"i1", DType::I8},        {"u1", DType::U8},
    {"b1", DType::Bool},      {"c8", DType::C64},       {"c16", DType::C128},     {"V2", DType::BF16},
    {"u2", DType::I16, true}, {"u4", DType::I32, true}, {"u8", DType::I64, true},
};

std::string_view after_spaces(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
}

// The header is a Python dict. Returns it from the start of one key's value.
std::string_view value_of(std::string_view dict, std::string_view key) {
  const size_t colon = dict.find(':', dict.find(key));
  if (colon == std::string_view::npos) fail("its header has no '{}'", key);
  return after_spaces(dict.substr(colon + 1));
}

std::string read_element_type(std::string_view text) {
  if (text.starts_with('[')) fail("it holds records, not plain numbers");
  if (text.size() < 2) fail("its header has no element type");
  return std::string(text.substr(1, text.find(text[0], 1) - 1));
}

ElementCode element_code(std::string_view written) {
  const std::string_view code = written.substr(std::min(written.size(), written.find_first_not_of("<>|=")));
  for (const ElementCode& known : kCodes) {
    if (known.code == code) return known;
  }
  if (code == "O") fail("it holds pickled Python objects ('|O'), not plain numbers");
  fail("its element type '{}' is not one of the numeric types that Pirogue has", written.substr(0, 16));
}

Shape read_shape(std::string_view text) {
  if (!text.starts_with('(')) fail("its header's shape is not a tuple");
  Shape shape;
  for (text = after_spaces(text.substr(1)); !text.starts_with(')');) {
    int64_t dim = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), dim);
    if (error != std::errc() || dim < 0) fail("its header's shape is not a tuple of sizes");
    if (shape.size() == kMaxRank) fail("a tensor may have {} dims at most", kMaxRank);
    shape.push_back(dim);
    text.remove_prefix(end - text.data());
    text.remove_prefix(std::min(text.size(), text.find_first_not_of("L, \t\r\n")));  // Python 2 wrote 3L
  }
  return shape;
}

NumpyArray read_header(std::string_view bytes) {
  if (bytes.size() < 12) fail("the file is cut short in its header");
  const int version = static_cast<unsigned char>(bytes[6]);
  if (version < 1 || version > 3) fail("it has .npy version {}; 1 to 3 can be read", version);
  const size_t dict_start = version == 1 ? 10 : 12;
  uint32_t dict_size = 0;
  std::memcpy(&dict_size, &bytes[8], dict_start - 8);
  if (dict_size > bytes.size() - dict_start) fail("the file is cut short in its header");
  const std::string_view dict = bytes.substr(dict_start, dict_size);

  NumpyArray header{.element_type = read_element_type(value_of(dict, "descr")),
                    .offset = dict_start + dict_size};
  const std::string_view order = value_of(dict, "fortran_order");
  header.fortran_order = order.starts_with("True");
  if (!header.fortran_order && !order.starts_with("False"))
    fail("its header's fortran_order is not True or False");
  header.shape = read_shape(value_of(dict, "shape"));
  return header;
}

Tensor with_bytes_swapped(const Tensor& tensor) {
  Tensor swapped = clone(tensor);
  const size_t unit = byte_size(tensor.dtype()) / (is_complex(tensor.dtype()) ? 2 : 1);
  auto* bytes = static_cast<std::byte*>(swapped.data());
  for (size_t at = 0; at < swapped.byte_size(); at += unit) std::reverse(bytes + at, bytes + at + unit);
  return swapped;
}

// `stored` has its first index varying fastest.
Tensor in_row_major_order(const Tensor& stored) {
  const Shape& shape = stored.shape();
  const Shape strides = strides_of(shape);
  const size_t unit = byte_size(stored.dtype());
  Tensor ordered = uninitialized_tensor(stored.dtype(), shape);
  Shape index(shape.size());
  for (int64_t from = 0, to = 0; from < stored.size(); ++from) {
    std::memcpy(static_cast<std::byte*>(ordered.data()) + to * unit,
                static_cast<const std::byte*>(stored.data()) + from * unit, unit);
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      to += strides[dim];
      if (++index[dim] < shape[dim]) break;
      to -= strides[dim] * shape[dim];
      index[dim] = 0;
    }
  }
  return ordered;
}

std::string header_of(const Tensor& tensor) {
  const auto is_its = [&](const ElementCode& known) { return known.stored == tensor.dtype(); };
  std::string dims;
  for (const int64_t dim : tensor.shape()) dims += fmt::format("{}{}", dims.empty() ? "" : ", ", dim);
  if (tensor.shape().size() == 1) dims += ',';
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 byte_size(tensor.dtype()) == 1 ? '|' : '<',
                                 std::find_if(std::begin(kCodes), std::end(kCodes), is_its)->code, dims);
  constexpr size_t kPreamble = 10;
  constexpr size_t kAlignment = 64;
  dict.append(kAlignment - 1 - (kPreamble + dict.size()) % kAlignment, ' ') += '\n';
  const std::string version_and_size = {1, 0, static_cast<char>(dict.size() & 0xFF),
                                        static_cast<char>(dict.size() >> 8)};
  return std::string(kMagic) + version_and_size + dict;
}

}  // namespace

Tensor read_npy(const std::string& path) {
  return api_call([&] { return detached_from_file(read_npy(MappedFile(path))); });
}

Tensor read_npy(const std::string& path, DType dtype) {
  return api_call([&] {
    return located(path, "", [&] {
      return converted_faithfully(detached_from_file(read_npy(MappedFile(path), dtype)), dtype);
    });
  });
}

Tensor read_npy(const MappedFile& file, std::optional<DType> wanted) {
  if (!file.bytes().starts_with(kMagic)) refuse_content(file.bytes(), file.path(), "a .npy file");
  return located(file.path(), "", [&] { return read_numpy_array(file, read_header(file.bytes()), wanted); });
}

Tensor read_numpy_array(const MappedFile& file, const NumpyArray& array, std::optional<DType> wanted) {
  const ElementCode element = element_code(array.element_type);
  const Type type{element.stored, array.shape};
  if (array.size && static_cast<size_t>(type.byte_size()) != *array.size)
    fail("{} takes {} bytes, not {}", to_string(type), type.byte_size(), *array.size);
  Tensor tensor = aligned(file.tensor_at(array.offset, element.stored, array.shape));
  if (array.element_type.starts_with('>')) tensor = with_bytes_swapped(tensor);
  if (array.fortran_order) tensor = in_row_major_order(tensor);
  if (element.widens) tensor = from_unsigned(tensor, wanted);
  file.require_unchanged();  // a copy is not watched later
  return tensor;
}

void write_npy(const Tensor& tensor, AtomicFile& file) {
  const Tensor plain = tensor.dtype() == DType::BF16 ? converted(tensor, DType::F32) : tensor;
  file.write(header_of(plain));
  file.write({static_cast<const char*>(plain.data()), plain.byte_size()});
}

void write_npy(const Tensor& tensor, const std::string& path) {
  api_call([&] {
    AtomicFile file(path);
    write_npy(tensor, file);
    file.commit();
  });
}

}  // namespace pirogue
