#include "frontend/files/zip_archive.h"

#include <minizip/unzip.h>

#include <algorithm>

#include "ir/host_tensor.h"
#include "ir/limits.h"

namespace pirogue {
namespace {

// minizip's handle, on bytes in memory.
class Unzipper {
 public:
  explicit Unzipper(std::string_view bytes) : bytes_(bytes) {
    zlib_filefunc64_def access{};
    access.opaque = this;
    access.zopen64_file = [](void* self, const void* /*path*/, int /*mode*/) { return self; };
    access.zread_file = [](void* self, void* /*stream*/, void* to, uLong size) -> uLong {
      return static_cast<Unzipper*>(self)->read(static_cast<char*>(to), size);
    };
    access.ztell64_file = [](void* self, void* /*stream*/) -> ZPOS64_T {
      return static_cast<Unzipper*>(self)->position_;
    };
    access.zseek64_file = [](void* self, void* /*stream*/, ZPOS64_T offset, int origin) -> long {
      return static_cast<Unzipper*>(self)->seek(offset, origin) ? 0 : -1;
    };
    access.zclose_file = access.zerror_file = [](void* /*self*/, void* /*stream*/) { return 0; };
    handle_ = unzOpen2_64("", &access);
    if (handle_ == nullptr) fail("the archive is cut short or damaged: it ends in no list of members");
  }
  Unzipper(const Unzipper&) = delete;
  Unzipper& operator=(const Unzipper&) = delete;
  ~Unzipper() { unzClose(handle_); }

  unzFile handle() const { return handle_; }

 private:
  size_t read(char* to, size_t size) {
    const size_t count = bytes_.copy(to, size, position_);
    position_ += count;
    return count;
  }

  bool seek(uint64_t offset, int origin) {
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += position_;
    if (origin == ZLIB_FILEFUNC_SEEK_END) offset += bytes_.size();
    if (offset > bytes_.size()) return false;
    position_ = offset;
    return true;
  }

  std::string_view bytes_;
  size_t position_ = 0;
  unzFile handle_ = nullptr;
};

void require_unzipped(int status) {
  if (status == UNZ_CRCERROR) fail("the archive is damaged: a checksum is wrong");
  if (status == Z_MEM_ERROR) fail_run("there is not enough memory to unpack it");
  if (status < 0) fail("the archive is cut short or damaged");
}

void require_unpackable(const unz_file_info64& member) {
  constexpr uint64_t kBestDeflation = 1032;
  if ((member.flag & 1) != 0) fail("it is encrypted");
  if (member.compression_method != 0 && member.compression_method != Z_DEFLATED)
    fail("it is packed by method {}, but only stored and deflated members are read",
         member.compression_method);
  const uint64_t best_ratio = member.compression_method == Z_DEFLATED ? kBestDeflation : 1;
  if (member.uncompressed_size / best_ratio > member.compressed_size) {
    fail("the archive is damaged: {} bytes cannot unpack to {}", member.compressed_size,
         member.uncompressed_size);
  }
}

}  // namespace

bool ZipArchive::is_empty(std::string_view bytes) { return bytes.starts_with("PK\x05\x06"); }

std::string_view ZipArchive::first_name(std::string_view bytes) {
  constexpr size_t kNameSizeAt = 26;
  constexpr size_t kNameAt = 30;
  if (!bytes.starts_with("PK\x03\x04") || bytes.size() < kNameAt) return {};
  const auto byte_at = [&](size_t at) -> size_t { return static_cast<unsigned char>(bytes[at]); };
  return bytes.substr(kNameAt, byte_at(kNameSizeAt) | byte_at(kNameSizeAt + 1) << 8);
}

ZipArchive::ZipArchive(MappedFile file) : file_(std::move(file)) {
  const std::string_view bytes = file_.bytes();
  if (is_empty(bytes)) return;  // minizip takes that for damage
  located(path(), "", [&] {
    const Unzipper zip(bytes);
    const size_t most_unpacked = std::max(kMaxUnpackedBytes, kMaxUnpackedRatio * bytes.size());
    size_t packed = 0;
    size_t unpacked = 0;
    std::string name_buffer(UINT16_MAX, '\0');
    for (int status = unzGoToFirstFile(zip.handle()); status != UNZ_END_OF_LIST_OF_FILE;
         status = unzGoToNextFile(zip.handle())) {
      // minizip ignores a count of 65,535 members, and then runs off the end of their list.
      if (status != UNZ_OK && members_.size() == UINT16_MAX) break;
      require_unzipped(status);
      unz_file_info64 info{};
      unz64_file_pos place{};
      require_unzipped(unzGetCurrentFileInfo64(zip.handle(), &info, name_buffer.data(), name_buffer.size(),
                                               nullptr, 0, nullptr, 0));
      require_unzipped(unzGetFilePos64(zip.handle(), &place));
      const std::string name = name_buffer.substr(0, info.size_filename);
      located({}, fmt::format("the member '{}'", name), [&] { require_unpackable(info); });
      if (info.compressed_size > bytes.size() - packed)
        fail("the archive is damaged: its members take more bytes than it has");
      if (info.uncompressed_size > most_unpacked - unpacked) {
        fail("it unpacks to more than {}, the most for an archive of {}; save it without compression",
             bytes_text(most_unpacked), bytes_text(bytes.size()));
      }
      packed += info.compressed_size;
      unpacked += info.uncompressed_size;
      const Member member{place.pos_in_zip_directory, place.num_of_file, info.uncompressed_size};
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
  constexpr size_t kLongestRead = size_t{1} << 30;  // minizip counts in an int
  const std::string place = fmt::format("{}: {}", path(), name);
  const Member& member = members_.at(name);
  return located(place, "", [&] {
    const Unzipper zip(file_.bytes());
    const unz64_file_pos position{member.directory_offset, member.number};
    require_unzipped(unzGoToFilePos64(zip.handle(), &position));
    require_unzipped(unzOpenCurrentFile(zip.handle()));
    const std::shared_ptr<void> memory = allocate_bytes(member.size);
    auto* start = static_cast<char*>(memory.get());
    for (size_t done = 0; done < member.size;) {
      const int count =
          unzReadCurrentFile(zip.handle(), start + done, std::min(member.size - done, kLongestRead));
      require_unzipped(count);
      if (count == 0) fail("the archive is damaged: the member ends at byte {} of {}", done, member.size);
      done += count;
    }
    require_unzipped(unzCloseCurrentFile(zip.handle()));
    return MappedFile(place, {start, member.size}, memory);
  });
}

}  // namespace pirogue
