#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/files/mapped_file.h"

namespace pirogue {

// The stored and deflated members of a zip archive, zip64 included.
class ZipArchive {
 public:
  struct Member {
    uint64_t start = 0;  // of its header
    uint64_t packed_size = 0;
    uint64_t size = 0;
    uint32_t checksum = 0;
    bool is_deflated = false;
  };

  // Reads the list of members, and fails if they would unpack to more than the archive can hold or may.
  explicit ZipArchive(MappedFile file);

  // Whether a file starts as an archive with no members does.
  static bool is_empty(std::string_view bytes);
  // The name of a file's first member. Empty unless it starts as an archive with members does.
  static std::string_view first_name(std::string_view bytes);

  const std::string& path() const { return file_.path(); }
  std::vector<std::string> names() const;
  // Unpacks one of `names()` into memory, and checks its checksum.
  MappedFile unpack(const std::string& name) const;

 private:
  MappedFile file_;
  std::map<std::string, Member> members_;
};

}  // namespace pirogue
