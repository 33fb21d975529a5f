#include "frontend/paddle/program_desc.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>

#include "ir/support/limits.h"

namespace pirogue {
namespace {

// The fields of one message. protozero only asserts that a field has the encoding asked for; this checks it.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  bool next() { return reader_.next(); }
  uint32_t number() const { return reader_.tag(); }
  void skip() { reader_.skip(); }

  int64_t integer() { return expect(Wire::varint).get_int64(); }
  double f32() { return expect(Wire::fixed32).get_float(); }
  double f64() { return expect(Wire::fixed64).get_double(); }
  std::string string() { return std::string(bytes()); }
  std::string_view bytes() {
    const protozero::data_view view = expect(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  // Paddle writes lists of numbers an item a field, but protobuf also allows them packed.
  void append(Ints& list) {
    if (!is_packed()) return list.push_back(integer());
    for (const int64_t item : reader_.get_packed_int64()) list.push_back(item);
  }
  void append_f32(Floats& list) {
    if (!is_packed()) return list.push_back(f32());
    for (const float item : reader_.get_packed_float()) list.push_back(item);
  }
  void append_f64(Floats& list) {
    if (!is_packed()) return list.push_back(f64());
    for (const double item : reader_.get_packed_double()) list.push_back(item);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  protozero::pbf_reader& expect(Wire wire) {
    if (reader_.wire_type() != wire) fail("the file is damaged: field {} has the wrong encoding", number());
    return reader_;
  }

  protozero::pbf_reader reader_;
};

// Runs `decode`, and turns protozero's exceptions into ours.
template <class Decode>
auto guarded(Decode decode) {
  try {
    return decode();
  } catch (const protozero::end_of_buffer_exception&) {
    fail("the file is cut short or damaged: a field runs past the end of its message");
  } catch (const protozero::exception& error) {
    fail("the file is damaged: {}", error.what());
  }
}

std::optional<DType> dtype_of(int64_t code) {
  constexpr std::pair<int, DType> kCodes[] = {{0, DType::Bool},  {1, DType::I16},  {2, DType::I32},
                                              {3, DType::I64},   {4, DType::F16},  {5, DType::F32},
                                              {6, DType::F64},   {20, DType::U8},  {21, DType::I8},
                                              {22, DType::BF16}, {23, DType::C64}, {24, DType::C128}};
  for (const auto& [known, dtype] : kCodes) {
    if (known == code) return dtype;
  }
  return std::nullopt;
}

struct TensorDesc {
  int64_t dtype = 5;
  Shape dims;
};

TensorDesc read_tensor(std::string_view bytes) {
  TensorDesc tensor;
  for (Fields field(bytes); field.next();) {
    if (field.number() == 1) {
      tensor.dtype = field.integer();
    } else if (field.number() == 2) {
      field.append(tensor.dims);
    } else {
      field.skip();
    }
  }
  if (tensor.dims.size() > kMaxRank) fail("a tensor may have {} dims, not {}", kMaxRank, tensor.dims.size());
  return tensor;
}

void set_type(VarDesc& variable, TensorDesc tensor, ValueKind kind) {
  // Old releases did arithmetic on the -1 of an unknown dim, so any negative dim is unknown.
  for (int64_t& dim : tensor.dims) dim = std::max(dim, kDynamic);
  const std::optional<DType> dtype = dtype_of(tensor.dtype);
  if (!dtype) variable.unknown_dtype = static_cast<int>(tensor.dtype);
  variable.type = Type{dtype.value_or(DType::F32), std::move(tensor.dims), kind};
}

void read_tensor_with_lod(std::string_view bytes, VarDesc& variable, ValueKind kind) {
  for (Fields field(bytes); field.next();) {
    if (field.number() == 1) {
      set_type(variable, read_tensor(field.bytes()), kind);
    } else if (field.number() == 2) {
      variable.lod_level = field.integer();
    } else {
      field.skip();
    }
  }
}

void read_variable_type(std::string_view bytes, VarDesc& variable) {
  constexpr int64_t kDense = 7, kSelectedRows = 8, kArray = 13;
  int64_t kind = kDense;
  for (Fields field(bytes); field.next();) {
    switch (field.number()) {
      case 1:
        kind = field.integer();
        break;
      case 2:
        set_type(variable, read_tensor(field.bytes()), ValueKind::SelectedRows);
        break;
      case 3:
        read_tensor_with_lod(field.bytes(), variable, ValueKind::Dense);
        break;
      case 4:
        read_tensor_with_lod(field.bytes(), variable, ValueKind::List);
        break;
      default:
        field.skip();
    }
  }
  if (kind != kDense && kind != kSelectedRows && kind != kArray) {
    variable.type.reset();
    return;
  }
  if (!variable.type) variable.type.emplace();
  variable.type->kind = kind == kDense   ? ValueKind::Dense
                        : kind == kArray ? ValueKind::List
                                         : ValueKind::SelectedRows;
}

void read_variable(std::string_view bytes, BlockDesc& block) {
  std::string name;
  VarDesc variable;
  for (Fields field(bytes); field.next();) {
    switch (field.number()) {
      case 1:
        name = field.string();
        break;
      case 2:
        read_variable_type(field.bytes(), variable);
        break;
      case 3:
        variable.persistable = field.integer() != 0;
        break;
      default:
        field.skip();
    }
  }
  block.variables[name] = std::move(variable);
}

// The payloads of an attribute, or of a Scalar message, by kind. Its `type` says which of them counts.
struct Payload {
  Ints ints;
  Floats floats;
  Strings strings;
  bool complex = false;  // `floats` holds pairs
};

void read_complex(std::string_view bytes, Payload& payload) {
  double parts[2] = {};
  for (Fields field(bytes); field.next();) {
    if (field.number() <= 2) {
      parts[field.number() - 1] = field.f64();
    } else {
      field.skip();
    }
  }
  payload.floats.insert(payload.floats.end(), parts, parts + 2);
  payload.complex = true;
}

void read_scalar(std::string_view bytes, Payload& payload) {
  for (Fields field(bytes); field.next();) {
    switch (field.number()) {
      case 2:
      case 3:
        field.append(payload.ints);
        break;
      case 4:
        field.append_f64(payload.floats);
        break;
      case 5:
        read_complex(field.bytes(), payload);
        break;
      default:
        field.skip();
    }
  }
}

enum AttrType : int64_t {
  kInt,
  kFloat,
  kString,
  kInts,
  kFloats,
  kStrings,
  kBool,
  kBools,
  kBlock,
  kLong,
  kBlocks,
  kLongs,
  kDoubles,
  kVar,
  kVars,
  kDouble,
  kScalar,
  kScalars,
};

Attribute attribute_of(int64_t type, Payload payload) {
  const int64_t integer = payload.ints.empty() ? 0 : payload.ints.back();
  const double number = payload.floats.empty() ? 0 : payload.floats.back();
  switch (type) {
    case kInt:
    case kLong:
      return integer;
    case kFloat:
    case kDouble:
      return number;
    case kBool:
      return integer != 0;
    case kString:
      return payload.strings.empty() ? std::string() : payload.strings.back();
    case kInts:
    case kLongs:
    case kBools:
      return std::move(payload.ints);
    case kFloats:
    case kDoubles:
      return std::move(payload.floats);
    case kStrings:
      return std::move(payload.strings);
    case kScalar:
      if (payload.complex) return std::move(payload.floats);
      return payload.floats.empty() ? Attribute(integer) : Attribute(number);
    case kScalars:
      if (!payload.ints.empty() && !payload.floats.empty()) fail("a list mixes integers and floats");
      return payload.floats.empty() ? Attribute(std::move(payload.ints))
                                    : Attribute(std::move(payload.floats));
    default:
      fail("an attribute has the unknown type {}", type);
  }
}

void add_attribute(OpDesc& op, const std::string& name, int64_t type, Payload payload) {
  if (type == kBlock || type == kBlocks) {
    op.sub_blocks.insert(op.sub_blocks.end(), payload.ints.begin(), payload.ints.end());
  } else if (type == kVar || type == kVars) {
    op.inputs.push_back({name, std::move(payload.strings)});
  } else if (type == kInt && (name == "dtype" || name == "in_dtype" || name == "out_dtype")) {
    const int64_t code = payload.ints.empty() ? 0 : payload.ints.back();
    const std::optional<DType> dtype = dtype_of(code);
    if (code >= 0) op.attrs.set(name, dtype ? Attribute(*dtype) : Attribute(code));  // -1 stands for none
  } else {
    op.attrs.set(name, attribute_of(type, std::move(payload)));
  }
}

void read_attribute(std::string_view bytes, OpDesc& op) {
  std::string name;
  int64_t type = kInt;
  Payload payload;
  for (Fields field(bytes); field.next();) {
    switch (field.number()) {
      case 1:
        name = field.string();
        break;
      case 2:
        type = field.integer();
        break;
      case 3:
      case 6:
      case 10:
      case 11:
      case 12:
      case 13:
      case 14:
      case 15:
        field.append(payload.ints);
        break;
      case 4:
      case 7:
        field.append_f32(payload.floats);
        break;
      case 16:
      case 19:
        field.append_f64(payload.floats);
        break;
      case 5:
      case 8:
      case 17:
      case 18:
        payload.strings.push_back(field.string());
        break;
      case 20:
      case 21:
        read_scalar(field.bytes(), payload);
        break;
      default:
        field.skip();
    }
  }
  add_attribute(op, name, type, std::move(payload));
}

SlotDesc read_slot(std::string_view bytes) {
  SlotDesc slot;
  for (Fields field(bytes); field.next();) {
    switch (field.number()) {
      case 1:
        slot.name = field.string();
        break;
      case 2:
        slot.variables.push_back(field.string());
        break;
      default:
        field.skip();
    }
  }
  std::erase(slot.variables, "@EMPTY@");
  return slot;
}

void require_short_names(const std::vector<SlotDesc>& slots) {
  for (const SlotDesc& slot : slots) {
    if (slot.name.size() > kMaxPaddleSlotBytes)
      fail("a slot's name may take {} bytes at most", kMaxPaddleSlotBytes);
  }
}

OpDesc read_op(std::string_view bytes) {
  OpDesc op;
  size_t attribute_count = 0;
  for (Fields field(bytes); field.next();) {
    switch (field.number()) {
      case 1:
        op.inputs.push_back(read_slot(field.bytes()));
        break;
      case 2:
        op.outputs.push_back(read_slot(field.bytes()));
        break;
      case 3:
        op.type = field.string();
        break;
      case 4:
        require_attribute_count(++attribute_count);
        read_attribute(field.bytes(), op);
        break;
      default:
        field.skip();
    }
  }
  require_short_names(op.inputs);
  require_short_names(op.outputs);
  return op;
}

// `place` is kept up to date for errors.
BlockDesc read_block(std::string_view bytes, size_t index, std::string& place) {
  BlockDesc block;
  for (Fields field(bytes); field.next();) {
    if (field.number() == 3) {
      place = fmt::format("block {}, variable {}", index, block.variables.size());
      read_variable(field.bytes(), block);
    } else if (field.number() == 4) {
      place = fmt::format("block {}, op {}", index, block.ops.size());
      block.ops.push_back(read_op(field.bytes()));
    } else {
      field.skip();
    }
  }
  return block;
}

int64_t read_release(std::string_view bytes) {
  int64_t release = 0;
  for (Fields field(bytes); field.next();) {
    if (field.number() == 1) {
      release = field.integer();
    } else {
      field.skip();
    }
  }
  return release;
}

ProgramDesc read_program(std::string_view bytes, std::string& place) {
  ProgramDesc program;
  for (Fields field(bytes); field.next();) {
    const bool is_block = field.number() == 1;
    place = is_block ? fmt::format("block {}", program.blocks.size()) : "after the blocks";
    if (is_block) {
      program.blocks.push_back(read_block(field.bytes(), program.blocks.size(), place));
    } else if (field.number() == 4) {
      program.release = read_release(field.bytes());
    } else {
      field.skip();
    }
  }
  return program;
}

}  // namespace

bool starts_as_program_desc(std::string_view bytes) {
  constexpr size_t kLongestLength = 5;
  if (!bytes.starts_with('\x0a')) return false;
  size_t last = 1;  // of the bytes of the block's length
  while (last < std::min(bytes.size(), kLongestLength) && (bytes[last] & 0x80) != 0) ++last;
  return last < bytes.size() && bytes.substr(last + 1).starts_with(std::string_view("\x08\x00", 2));
}

ProgramDesc decode_program_desc(std::string_view bytes, const std::string& source) {
  require_parsable_size(bytes, source);
  std::string place = "block 0";
  try {
    ProgramDesc program = guarded([&] { return read_program(bytes, place); });
    if (program.blocks.empty()) fail("the file holds no program");
    return program;
  } catch (const Error& error) {
    rethrow_at(error, source + ": " + place, "");
  }
}

Type decode_tensor_desc(std::string_view bytes) {
  TensorDesc tensor = guarded([&] { return read_tensor(bytes); });
  const std::optional<DType> dtype = dtype_of(tensor.dtype);
  if (!dtype) fail("a tensor has the element type {}, which Pirogue lacks", tensor.dtype);
  if (!is_static(tensor.dims)) fail("a tensor cannot have the shape {}", list_string(tensor.dims));
  element_count(tensor.dims);
  return {*dtype, std::move(tensor.dims)};
}

}  // namespace pirogue
