#pragma once

#include <csignal>
#include <deque>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "frontend/files/atomic_file.h"

namespace pirogue::tools {

// The files that one command writes. None takes its place before `commit`, so a failure leaves all old files
// as they were. While this lives, Ctrl-C and SIGTERM are held back, so that they leave no temporary file
// behind; a second one is obeyed at once.
class StagedFiles {
 public:
  StagedFiles();
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  ~StagedFiles();

  // Makes the folder if need be. Without a `commit`, what this has made is removed again.
  void make_folder(const std::string& path);
  // The file is for the caller to write, until the next `add`.
  AtomicFile& add(const std::string& path);
  void commit();

 private:
  void finish_last();

  struct sigaction on_interrupt_ {};
  struct sigaction on_termination_ {};
  std::vector<std::filesystem::path> made_folders_;  // the innermost first
  std::set<std::filesystem::path> paths_;
  std::deque<AtomicFile> files_;
};

}  // namespace pirogue::tools
