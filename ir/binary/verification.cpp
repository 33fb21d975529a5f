#include "ir/binary/verification.h"

#include <program_generated.h>

#include <cstring>

#include "ir/binary.h"
#include "ir/support/checksum.h"
#include "ir/text.h"

namespace pirogue {
namespace {

using flatbuffers::Table;
using flatbuffers::Verifier;

Verifier verifier_of(std::string_view bytes) {
  // Each level of regions is two tables deep, and no table takes under 8 bytes.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  return Verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size, 2 * kMaxNesting + 8,
                  std::min<size_t>(size / 8, 1 << 26));
}

// The first steps into a buffer that is not verified yet. Each checks the bytes that it reads.
class Scout {
 public:
  explicit Scout(std::string_view bytes)
      : bytes_(bytes), verifier_(verifier_of(bytes)), strings_left_(bytes.size() / sizeof(uint32_t)) {
    require(verifier_.VerifyOffset(0) != 0);
    root_ = flatbuffers::GetRoot<Table>(bytes.data());
    require(root_->VerifyTableStart(verifier_));
  }

  void require(bool is_sound) const {
    if (!is_sound)
      fail("the file is truncated or damaged: its {} bytes do not hold a whole program", bytes_.size());
  }

  uint32_t version() {
    require(root_->VerifyField<uint32_t>(verifier_, schema::Program::VT_VERSION, sizeof(uint32_t)));
    return root_->GetField<uint32_t>(schema::Program::VT_VERSION, 0);
  }

  // FlatBuffers' verifier bounds the tables that it visits but not the strings, so many attributes that share
  // one long list would keep it busy for hours.
  void require_few_strings() {
    require(root_->VerifyOffset(verifier_, schema::Program::VT_BODY));
    const auto* body = root_->GetPointer<const Table*>(schema::Program::VT_BODY);
    require(body != nullptr && body->VerifyTableStart(verifier_));
    count_in_block(*body);
  }

 private:
  using Tables = flatbuffers::Vector<flatbuffers::Offset<Table>>;
  using Count = void (Scout::*)(const Table&);

  // Null if the field is absent.
  const Tables* list_in(const Table& table, flatbuffers::voffset_t field) {
    require(table.VerifyOffset(verifier_, field));
    const auto* list = table.GetPointer<const Tables*>(field);
    require(verifier_.VerifyVector(list));
    return list;
  }

  void count_in_each(const Table& table, flatbuffers::voffset_t field, Count count) {
    const Tables* list = list_in(table, field);
    if (list == nullptr) return;
    for (const Table* item : *list) {
      require(item->VerifyTableStart(verifier_));
      (this->*count)(*item);
      verifier_.EndTable();
    }
  }

  void count_in_block(const Table& block) {
    count_in_each(block, schema::Block::VT_OPS, &Scout::count_in_op);
  }

  void count_in_op(const Table& op) {
    count_in_each(op, schema::Op::VT_ATTRIBUTES, &Scout::count_in_attribute);
    count_in_each(op, schema::Op::VT_REGIONS, &Scout::count_in_block);
  }

  void count_in_attribute(const Table& attribute) {
    const Tables* strings = list_in(attribute, schema::Attribute::VT_STRINGS);
    if (strings == nullptr) return;
    if (strings->size() > strings_left_) fail("the file is damaged: it uses the same bytes over and over");
    strings_left_ -= strings->size();
  }

  std::string_view bytes_;
  Verifier verifier_;
  size_t strings_left_;
  const Table* root_ = nullptr;
};

// Of the bytes before the segments, which end with it.
bool has_right_checksum(std::string_view head) {
  uint64_t stored = 0;
  if (head.size() < sizeof stored) return false;
  head.remove_suffix(sizeof stored);
  std::memcpy(&stored, head.data() + head.size(), sizeof stored);
  return stored == checksum(head);
}

}  // namespace

void verify_binary(std::string_view bytes) {
  if (!has_binary_identifier(bytes))
    fail("it is cut short or is not a .pirb file: bytes 4 to 7 are not \"PIRB\"");
  Scout scout(bytes);
  // First, since the rest of a newer file need not make sense here.
  const uint32_t version = scout.version();
  if (version > kFormatVersion)
    fail("the file has format version {}, but this Pirogue reads up to version {}", version, kFormatVersion);
  if (version == 0) fail("the file is damaged: it has no format version");
  scout.require_few_strings();
  Verifier verifier = verifier_of(bytes);
  scout.require(schema::VerifyProgramBuffer(verifier));
  const schema::Program& program = *schema::GetProgram(bytes.data());
  const uint64_t start = program.segments_start();
  if (start > bytes.size() || program.segments_size() > bytes.size() - start)
    fail("the file is truncated: it has {} of its {} bytes", bytes.size(), start + program.segments_size());
  if (version >= kChecksumVersion && !has_right_checksum(bytes.substr(0, start)))
    fail("the file is damaged: its program does not match its checksum");
}

}  // namespace pirogue
