#include "tests/fuzz/proto_fields.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace pirogue::fuzz {
namespace {

ProtoField read_field(protozero::pbf_reader& reader) {
  const uint32_t number = reader.tag();
  switch (reader.wire_type()) {
    case protozero::pbf_wire_type::varint:
      return {.number = number, .kind = ProtoField::Integer, .integer = reader.get_int64()};
    case protozero::pbf_wire_type::fixed32:
      return {.number = number, .kind = ProtoField::Float, .real = reader.get_float()};
    case protozero::pbf_wire_type::fixed64:
      return {.number = number, .kind = ProtoField::Double, .real = reader.get_double()};
    default:
      return {.number = number, .kind = ProtoField::Bytes, .bytes = reader.get_string()};
  }
}

}  // namespace

std::vector<ProtoField> fields_of(std::string_view bytes) {
  std::vector<ProtoField> fields;
  try {
    for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();)
      fields.push_back(read_field(reader));
  } catch (const protozero::exception&) {
    return {};
  }
  return fields;
}

std::string message_of(const std::vector<ProtoField>& fields) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const ProtoField& field : fields) {
    if (field.kind == ProtoField::Integer) writer.add_int64(field.number, field.integer);
    if (field.kind == ProtoField::Float) writer.add_float(field.number, static_cast<float>(field.real));
    if (field.kind == ProtoField::Double) writer.add_double(field.number, field.real);
    if (field.kind == ProtoField::Bytes) writer.add_string(field.number, field.bytes);
  }
  return bytes;
}

}  // namespace pirogue::fuzz
