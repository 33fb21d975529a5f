#pragma once

#include <string>
#include <string_view>

namespace pirogue {

// A file that appears whole or not at all. The bytes go to a temporary file beside it, which `commit`
// renames; without that, the temporary file is removed and whatever was at the path stays. A device or a pipe
// is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  // Ends the writing, so that several files can all be known to be whole before any is committed.
  void close();
  void commit();

 private:
  std::string path_;       // as the caller gave it
  std::string target_;     // with links followed
  std::string temporary_;  // empty when there is nothing to rename
  int descriptor_ = -1;
};

void write_file(const std::string& path, std::string_view bytes);

}  // namespace pirogue
