#include "frontend/files/atomic_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdio>
#include <cstring>
#include <optional>

#include "frontend/files/paths.h"
#include "ir/error.h"

namespace pirogue {
namespace {

// Where Linux shows a process its open files, as links.
constexpr const char* kOpenFiles = "/proc/self/fd/";

[[noreturn]] void fail_to_write(const std::string& path, Error::Kind kind) {
  throw Error(kind, fmt::format("cannot write it: {}", std::strerror(errno)), path);
}

// 1 for /dev/fd/1, and nothing for the path of an ordinary file.
std::optional<int> descriptor_named(std::string_view path) {
  for (const std::string_view folder : {kOpenFiles, "/dev/fd/"}) {
    if (!path.starts_with(folder)) continue;
    int number = 0;
    const auto [end, error] = std::from_chars(path.data() + folder.size(), path.data() + path.size(), number);
    if (error == std::errc() && end == path.data() + path.size()) return number;
  }
  return std::nullopt;
}

// The file need not exist. It stops at one that is open already, to which /dev/stdout leads.
std::string with_links_followed(std::string path) {
  constexpr int kMostLinks = 40;  // as in Linux
  std::string link(PATH_MAX, '\0');
  for (int count = 0; count < kMostLinks && !descriptor_named(path); ++count) {
    const ssize_t size = ::readlink(path.c_str(), link.data(), link.size());
    if (size <= 0) break;
    path = (link[0] == '/' ? "" : folder_of(path) + "/") + link.substr(0, size);
  }
  return path;
}

// Tries names beside `target` until `create` succeeds. Returns an empty one if it cannot.
template <class Create>
std::string create_beside(const std::string& target, const Create& create) {
  // Each target starts elsewhere, since thousands may wait in one folder to be committed together.
  for (size_t number = std::hash<std::string>()(target);; ++number) {
    std::string name = fmt::format("{}/.pirogue-{}-{:x}.tmp", folder_of(target), ::getpid(), number);
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return {};
  }
}

// To write past `ulimit -f` would end the process with a signal.
bool is_over_size_limit(size_t size) {
  rlimit limit{};
  return ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur;
}

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat old {};
  const bool exists = ::stat(path_.c_str(), &old) == 0;
  if (!exists && (errno != ENOENT || path_.empty())) fail_to_write(path_, Error::Kind::BadInput);
  const std::string target = with_links_followed(path_);
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else if (const std::optional<int> open_already = descriptor_named(target)) {
    // A copy shares its position, so that what is printed next does not overwrite these bytes.
    descriptor_ = ::fcntl(*open_already, F_DUPFD_CLOEXEC, 0);
  } else if (!exists || ::faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) == 0) {
    target_ = target;
    open_temporary(exists ? old.st_mode & 0777 : 0666);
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

void AtomicFile::open_temporary(unsigned mode) {
  // A file with no name goes with the process, even one that is killed. Not every file system has them.
  if (is_folder(kOpenFiles))
    descriptor_ = ::open(folder_of(target_).c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  if (descriptor_ >= 0) return;
  temporary_ = create_beside(target_, [&](const char* name) {
    descriptor_ = ::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return descriptor_ >= 0;
  });
}

void AtomicFile::write(std::string_view bytes) {
  size_ += bytes.size();
  if (!target_.empty() && is_over_size_limit(size_)) {
    errno = EFBIG;
    fail_to_write(path_, Error::Kind::RunFailed);
  }
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to_write(path_, Error::Kind::RunFailed);
    if (count > 0) bytes.remove_prefix(count);
  }
}

void AtomicFile::sync() {
  if (!target_.empty() && ::fsync(descriptor_) != 0 && errno != EINVAL)
    fail_to_write(path_, Error::Kind::RunFailed);
}

void AtomicFile::close() {
  if (descriptor_ < 0) return;
  if (!target_.empty() && temporary_.empty()) {
    const std::string unnamed = kOpenFiles + std::to_string(descriptor_);
    temporary_ = create_beside(target_, [&](const char* name) {
      return ::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
    if (temporary_.empty()) fail_to_write(path_, Error::Kind::RunFailed);
  }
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
