#include "frontend/files/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "ir/error.h"

namespace pirogue {
namespace {

[[noreturn]] void fail_to_write(const std::string& path, Error::Kind kind) {
  throw Error(kind, fmt::format("cannot write it: {}", std::strerror(errno)), path);
}

std::string with_links_followed(const std::string& path) {
  char resolved[PATH_MAX];
  return ::realpath(path.c_str(), resolved) != nullptr ? resolved : path;
}

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)), target_(with_links_followed(path_)) {
  struct stat old {};
  const bool exists = ::stat(path_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    const std::string folder = target_.substr(0, target_.rfind('/') + 1);
    int attempt = 0;
    do {
      temporary_ = fmt::format("{}.pirogue-{}-{}.tmp", folder, ::getpid(), attempt++);
      descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
    if (descriptor_ >= 0 && exists) ::fchmod(descriptor_, old.st_mode & 0777);
  }
  if (descriptor_ < 0) fail_to_write(path_, Error::Kind::BadInput);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to_write(path_, Error::Kind::RunFailed);
    if (count > 0) bytes.remove_prefix(count);
  }
}

void AtomicFile::close() {
  if (descriptor_ < 0) return;
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_to_write(path_, Error::Kind::RunFailed);
}

void AtomicFile::commit() {
  close();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_to_write(path_, Error::Kind::RunFailed);
  }
  temporary_.clear();
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace pirogue
