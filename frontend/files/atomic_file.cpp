#include "frontend/files/atomic_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>
#include <utility>

#include "ir/support/error.h"

namespace pirogue {
namespace {

[[noreturn]] void fail_to_write(const std::string& path, Error::Kind kind = Error::Kind::RunFailed) {
  throw Error(kind, fmt::format("cannot write it: {}", std::strerror(errno)), path);
}

// Such as /dev/fd/1, to which /dev/stdout leads.
bool names_a_descriptor(const std::filesystem::path& path) {
  return path.parent_path() == "/dev/fd" || path.parent_path() == "/proc/self/fd";
}

// Unlike `weakly_canonical`, it follows a link to a file that is not there yet. The links form no loop.
std::filesystem::path with_links_followed(std::filesystem::path path) {
  std::error_code ignored;
  while (!names_a_descriptor(path) && std::filesystem::is_symlink(path, ignored))
    path = path.parent_path() / std::filesystem::read_symlink(path, ignored);
  return path;
}

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat old {};
  const bool exists = ::stat(path_.c_str(), &old) == 0;
  if (!exists && (errno != ENOENT || path_.empty())) fail_to_write(path_, Error::Kind::BadInput);
  const std::filesystem::path target = with_links_followed(path_);
  target_ = target;
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else if (exists && names_a_descriptor(target)) {
    // A copy shares its position, so that what is printed next does not overwrite these bytes.
    descriptor_ = ::fcntl(std::atoi(target.filename().c_str()), F_DUPFD_CLOEXEC, 0);
  } else if (!exists || ::faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) == 0) {
    std::random_device random;
    temporary_ = target.parent_path() / fmt::format(".pirogue-{:x}{:x}.tmp", random(), random());
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? 0600 : 0666);
    if (descriptor_ >= 0 && exists) {
      // Only root may give a file away, and only a member may keep its group.
      [[maybe_unused]] const bool has_group =
          ::fchown(descriptor_, old.st_uid, old.st_gid) == 0 || ::fchown(descriptor_, -1, old.st_gid) == 0;
      ::fchmod(descriptor_, old.st_mode & 0777);
    }
  }
  if (descriptor_ < 0)
    fail_to_write(path_, errno == ENOSPC || errno == EDQUOT ? Error::Kind::RunFailed : Error::Kind::BadInput);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::grow(size_t bytes) {
  size_ += bytes;
  // To write past `ulimit -f` would end the process with a signal.
  if (rlimit limit{};
      !temporary_.empty() && ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_ > limit.rlim_cur) {
    errno = EFBIG;
    fail_to_write(path_);
  }
}

void AtomicFile::leave_room(size_t bytes) {
  if (temporary_.empty()) fail_at(path_, "it must be a file, not a pipe or a device");
  grow(bytes);
  if (::ftruncate(descriptor_, static_cast<off_t>(size_)) != 0) fail_to_write(path_);
}

std::string AtomicFile::working_path() const { return std::filesystem::absolute(temporary_); }

void AtomicFile::write(std::string_view bytes) {
  grow(bytes.size());
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to_write(path_);
    if (count > 0) bytes.remove_prefix(count);
  }
}

void AtomicFile::sync() {
  if (!temporary_.empty() && ::fsync(descriptor_) != 0 && errno != EINVAL) fail_to_write(path_);
}

void AtomicFile::close() {
  if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) != 0) fail_to_write(path_);
}

void AtomicFile::commit() {
  close();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_to_write(path_);
  temporary_.clear();
}

FilePatcher::FilePatcher(const std::string& path, std::string shown_path)
    : shown_path_(std::move(shown_path)), descriptor_(::open(path.c_str(), O_WRONLY | O_CLOEXEC)) {
  if (descriptor_ < 0 && errno == ENOENT)
    fail_at(shown_path_, "its folder must be one that all processes share");
  if (descriptor_ < 0) fail_to_write(shown_path_);
}

FilePatcher::~FilePatcher() { ::close(descriptor_); }

void FilePatcher::write_at(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno != EINTR) fail_to_write(shown_path_);
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
    offset += std::max<ssize_t>(count, 0);
  }
}

void FilePatcher::sync() const {
  if (::fsync(descriptor_) != 0 && errno != EINVAL) fail_to_write(shown_path_);
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace pirogue
