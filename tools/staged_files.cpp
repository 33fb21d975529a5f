#include "tools/staged_files.h"

#include <unistd.h>

#include <atomic>

#include "ir/support/error.h"

namespace pirogue::tools {
namespace {

namespace fs = std::filesystem;

// A signal belongs to the whole process, and its handler can reach nothing else.
std::atomic<int> held_signal{0};

// Returns what was done with it before.
struct sigaction hold_back(int signal) {
  struct sigaction hold {};
  hold.sa_handler = [](int number) { held_signal = number; };
  hold.sa_flags = SA_RESETHAND;
  struct sigaction before {};
  sigaction(signal, nullptr, &before);
  if (before.sa_handler != SIG_IGN) sigaction(signal, &hold, nullptr);
  return before;
}

}  // namespace

StagedFiles::StagedFiles() : on_interrupt_(hold_back(SIGINT)), on_termination_(hold_back(SIGTERM)) {}

StagedFiles::~StagedFiles() {
  files_.clear();
  for (const fs::path& folder : made_folders_) ::rmdir(folder.c_str());
  sigaction(SIGINT, &on_interrupt_, nullptr);
  sigaction(SIGTERM, &on_termination_, nullptr);
  if (const int signal = held_signal.exchange(0)) std::raise(signal);
}

void StagedFiles::make_folder(const std::string& path) {
  std::error_code error;
  for (fs::path folder = path; folder.has_relative_path() && !fs::exists(folder, error);
       folder = folder.parent_path()) {
    made_folders_.push_back(folder);
  }
  fs::create_directories(path, error);
  if (error) fail_at(path, "cannot make the output folder: {}", error.message());
}

AtomicFile& StagedFiles::add(const std::string& path) {
  finish_last();
  std::error_code error;
  const fs::path place = fs::weakly_canonical(fs::absolute(path, error), error);
  if (!error && !paths_.insert(place).second) fail_at(path, "two results would be written to this one file");
  return files_.emplace_back(path);
}

void StagedFiles::commit() {
  finish_last();
  for (AtomicFile& file : files_) file.commit();
  made_folders_.clear();
}

void StagedFiles::finish_last() {
  if (!files_.empty()) files_.back().close();
  if (held_signal != 0) fail_run("a signal came while the files were written, so none is kept");
}

}  // namespace pirogue::tools
