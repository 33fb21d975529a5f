// The records are those of PKWARE's APPNOTE.TXT, section 4.3. They are read here, since Debian's minizip
// misreads zip64 sizes and libzip loads a cryptography library at every start.

#include "frontend/files/zip_archive.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "ir/host_tensor.h"
#include "ir/support/limits.h"

namespace pirogue {
namespace {

constexpr std::string_view kZipMemberMark = "PK\x03\x04";
constexpr std::string_view kZipEntryMark = "PK\x01\x02";
constexpr std::string_view kZipEndMark = "PK\x05\x06";
constexpr std::string_view kZip64EndMark = "PK\x06\x06";
constexpr std::string_view kZip64LocatorMark = "PK\x06\x07";

// Reads a record's little-endian fields in order.
class ZipFields {
 public:
  explicit ZipFields(std::string_view bytes, uint64_t start = 0) : rest_(bytes) { take(start); }

  bool at_end() const { return rest_.empty(); }

  std::string_view take(uint64_t size) {
    if (size > rest_.size()) fail("the archive is cut short or damaged");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t number(size_t size) {
    uint64_t value = 0;
    std::memcpy(&value, take(size).data(), size);
    return value;
  }

  void expect(std::string_view mark) {
    if (take(mark.size()) != mark) fail("the archive is damaged: a record is not where it should be");
  }

 private:
  std::string_view rest_;
};

struct ZipDirectory {
  uint64_t count = 0;
  uint64_t start = 0;
};

ZipDirectory find_directory(std::string_view bytes) {
  constexpr size_t kEndSize = 22;  // without its comment
  constexpr size_t kLocatorSize = 20;
  const size_t earliest = bytes.size() - std::min(bytes.size(), kEndSize + UINT16_MAX);
  const size_t found = bytes.substr(earliest).rfind(kZipEndMark, bytes.size() - earliest - kEndSize);
  if (found == std::string_view::npos) fail("the archive is cut short: it ends in no list of members");
  const size_t end = earliest + found;
  const bool is_zip64 =
      end >= kLocatorSize && bytes.substr(end - kLocatorSize).starts_with(kZip64LocatorMark);
  ZipFields fields(bytes, is_zip64 ? ZipFields(bytes, end - kLocatorSize + 8).number(8) : end);
  fields.expect(is_zip64 ? kZip64EndMark : kZipEndMark);
  fields.take(is_zip64 ? 28 : 6);  // versions and disks
  const uint64_t count = fields.number(is_zip64 ? 8 : 2);
  fields.take(is_zip64 ? 8 : 4);  // the directory's size
  return {count, fields.number(is_zip64 ? 8 : 4)};
}

// The numbers that did not fit an entry's own fields.
ZipFields zip64_numbers(std::string_view extras) {
  for (ZipFields fields(extras); !fields.at_end();) {
    const uint64_t kind = fields.number(2);
    const std::string_view content = fields.take(fields.number(2));
    if (kind == 1) return ZipFields(content);
  }
  return ZipFields({});
}

std::pair<std::string, ZipArchive::Member> read_entry(ZipFields& fields) {
  constexpr uint64_t kBestDeflation = 1032;
  ZipArchive::Member member;
  fields.expect(kZipEntryMark);
  fields.take(4);  // versions
  const bool is_encrypted = (fields.number(2) & 1) != 0;
  const uint64_t method = fields.number(2);
  fields.take(4);  // time and date
  member.checksum = fields.number(4);
  member.packed_size = fields.number(4);
  member.size = fields.number(4);
  const uint64_t name_size = fields.number(2);
  const uint64_t extras_size = fields.number(2);
  const uint64_t comment_size = fields.number(2);
  fields.take(8);  // disk and attributes
  member.start = fields.number(4);
  const std::string name(fields.take(name_size));
  ZipFields wide = zip64_numbers(fields.take(extras_size));
  fields.take(comment_size);
  for (uint64_t* number : {&member.size, &member.packed_size, &member.start}) {
    if (*number == UINT32_MAX) *number = wide.number(8);
  }

  located({}, fmt::format("the member '{}'", name), [&] {
    if (is_encrypted) fail("it is encrypted");
    member.is_deflated = method == Z_DEFLATED;
    if (method != 0 && !member.is_deflated)
      fail("it is packed by method {}, but only stored and deflated members are read", method);
    if (member.is_deflated ? member.size / kBestDeflation > member.packed_size
                           : member.size != member.packed_size)
      fail("the archive is damaged: {} bytes cannot unpack to {}", member.packed_size, member.size);
  });
  return {name, member};
}

// Reads a member's own header, and returns its name.
std::string_view read_member_header(ZipFields& fields) {
  fields.expect(kZipMemberMark);
  fields.take(22);  // what the directory repeats
  const uint64_t name_size = fields.number(2);
  const uint64_t extras_size = fields.number(2);
  return fields.take(name_size + extras_size).substr(0, name_size);
}

// Fails unless `packed` gives exactly `size` bytes.
void inflate_into(std::string_view packed, char* to, size_t size) {
  z_stream stream{};
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(to);
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    // zlib counts each step in 32 bits.
    stream.avail_in = std::min<size_t>(packed.size() - stream.total_in, UINT32_MAX);
    stream.avail_out = std::min<size_t>(size - stream.total_out, UINT32_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool is_whole = status == Z_STREAM_END && stream.total_out == size;
  inflateEnd(&stream);
  if (status == Z_MEM_ERROR) fail_run("there is not enough memory to unpack it");
  if (!is_whole) fail("the archive is damaged: the member does not unpack to its {} bytes", size);
}

}  // namespace

bool ZipArchive::is_empty(std::string_view bytes) { return bytes.starts_with(kZipEndMark); }

std::string_view ZipArchive::first_name(std::string_view bytes) {
  if (!bytes.starts_with(kZipMemberMark)) return {};
  try {
    ZipFields fields(bytes);
    return read_member_header(fields);
  } catch (const Error&) {
    return {};
  }
}

ZipArchive::ZipArchive(MappedFile file) : file_(std::move(file)) {
  const std::string_view bytes = file_.bytes();
  located(path(), "", [&] {
    const size_t most_unpacked = std::max(kMaxUnpackedBytes, kMaxUnpackedRatio * bytes.size());
    size_t packed = 0;
    size_t unpacked = 0;
    const ZipDirectory directory = find_directory(bytes);
    ZipFields fields(bytes, directory.start);
    for (uint64_t i = 0; i < directory.count; ++i) {
      const auto [name, member] = read_entry(fields);
      if (member.packed_size > bytes.size() - packed)
        fail("the archive is damaged: its members take more bytes than it has");
      if (member.size > most_unpacked - unpacked) {
        fail("it unpacks to more than {}, the most for an archive of {}; save it without compression",
             bytes_text(most_unpacked), bytes_text(bytes.size()));
      }
      packed += member.packed_size;
      unpacked += member.size;
      if (!members_.emplace(name, member).second) fail("it has two members named '{}'", name);
    }
  });
}

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> names;
  for (const auto& member : members_) names.push_back(member.first);
  return names;
}

MappedFile ZipArchive::unpack(const std::string& name) const {
  const std::string place = fmt::format("{}: {}", path(), name);
  const Member& member = members_.at(name);
  return located(place, "", [&] {
    ZipFields fields(file_.bytes(), member.start);
    read_member_header(fields);
    const std::string_view packed = fields.take(member.packed_size);
    const std::shared_ptr<void> memory = allocate_bytes(member.size);
    auto* start = static_cast<char*>(memory.get());
    if (member.is_deflated) {
      inflate_into(packed, start, member.size);
    } else {
      packed.copy(start, member.size);
    }
    if (crc32_z(0, static_cast<const Bytef*>(memory.get()), member.size) != member.checksum)
      fail("the archive is damaged: a checksum is wrong");
    return MappedFile(place, {start, member.size}, memory);
  });
}

}  // namespace pirogue
