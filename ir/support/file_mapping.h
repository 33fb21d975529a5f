#pragma once

// A mapped file shows what is written to it later, and a read past its new end raises SIGBUS. Here such a
// read gives zeros, and whoever has read a mapping asks afterwards whether the file has changed.

#include <sys/stat.h>

#include <atomic>
#include <string>
#include <string_view>

namespace pirogue {

class FileMapping {
 public:
  // Maps the regular file that `descriptor` has open, and keeps a descriptor of its own. `path` is for
  // errors.
  FileMapping(int descriptor, std::string path);
  FileMapping(const FileMapping&) = delete;
  FileMapping& operator=(const FileMapping&) = delete;
  ~FileMapping();

  // The mapping that holds `address`, or null. It lives as long as any tensor in it.
  static const FileMapping* containing(const void* address);

  std::string_view bytes() const { return bytes_; }
  // Fails, naming the file, if it has been written to or cut short since it was mapped. A file that another
  // has replaced under its name has not.
  void require_unchanged() const;

 private:
  friend class MappingRegistry;

  std::string path_;
  int descriptor_ = -1;
  struct stat opened_ {};
  std::string_view bytes_;
  std::atomic<bool> has_lost_pages_{false};
};

}  // namespace pirogue
