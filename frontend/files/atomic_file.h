#pragma once

#include <string>
#include <string_view>

namespace pirogue {

// A file that appears whole or not at all. The bytes go to a temporary file beside it, which `commit`
// renames; without that, the temporary file is removed and whatever was at the path stays. A link is written
// through, an old file keeps its permissions, and a read-only one is refused. A device or a pipe is written
// directly.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  // Adds so many bytes for a FilePatcher to fill in, at `working_path`.
  void leave_room(size_t bytes);
  std::string working_path() const;
  // Waits until the bytes are on the disk, so that even a loss of power leaves the old file or the new one.
  void sync();
  // Ends the writing, so that several files can all be known to be whole before any is committed.
  void close();
  void commit();

 private:
  void grow(size_t bytes);

  std::string path_;       // as the caller gave it
  std::string target_;     // with links followed
  std::string temporary_;  // empty when the writing is direct, and once it is committed
  int descriptor_ = -1;
  size_t size_ = 0;
};

// Writes parts of a file that exists, as several processes may at once. Errors name `shown_path`.
class FilePatcher {
 public:
  FilePatcher(const std::string& path, std::string shown_path);
  FilePatcher(const FilePatcher&) = delete;
  FilePatcher& operator=(const FilePatcher&) = delete;
  ~FilePatcher();

  void write_at(int64_t offset, std::string_view bytes) const;
  void sync() const;

 private:
  std::string shown_path_;
  int descriptor_;
};

void write_file(const std::string& path, std::string_view bytes);

}  // namespace pirogue
