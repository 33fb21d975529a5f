#include "frontend/files/mapped_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "ir/host_tensor.h"
#include "ir/support/file_mapping.h"
#include "ir/support/limits.h"

namespace pirogue {
namespace {

// A smaller file is copied. That costs no more, and then it needs no watching and no descriptor.
constexpr int64_t kLeastMappedBytes = 256 << 10;

class Descriptor {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer for ever.
  explicit Descriptor(const std::string& path)
      : number_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (number_ < 0) fail_at(path, "cannot open it: {}", std::strerror(errno));
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

  int number() const { return number_; }

 private:
  int number_;
};

std::shared_ptr<std::string> read_to_end(const Descriptor& file, const std::string& path) {
  // A writer that was started alongside gets a moment to open a named pipe. After that it may take its time.
  constexpr int kWriterWaitMs = 2000;
  pollfd awaited{.fd = file.number(), .events = POLLIN};
  ::poll(&awaited, 1, kWriterWaitMs);
  ::fcntl(file.number(), F_SETFL, 0);
  auto content = std::make_shared<std::string>();
  char chunk[1 << 16];
  while (true) {
    const ssize_t count = ::read(file.number(), chunk, sizeof chunk);
    if (count == 0) return content;
    if (count < 0 && errno != EINTR) fail_at(path, "cannot read it: {}", std::strerror(errno));
    if (count < 0) continue;
    if (content->size() + count > kMaxPipeBytes)
      fail_at(path, "a pipe may give {} at most; use a file", bytes_text(kMaxPipeBytes));
    content->append(chunk, count);
  }
}

}  // namespace

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  const Descriptor file(path_);
  struct stat status {};
  if (::fstat(file.number(), &status) != 0) fail_at(path_, "cannot read it: {}", std::strerror(errno));
  if (S_ISDIR(status.st_mode)) fail_at(path_, "it is a folder, not a file");
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode) && ::isatty(file.number()) == 0)
    fail_at(path_, "it is a device, not a file");
  if (S_ISREG(status.st_mode) && status.st_size >= kLeastMappedBytes) {
    const auto mapping = std::make_shared<const FileMapping>(file.number(), path_);
    owner_ = mapping;
    bytes_ = mapping->bytes();
  } else {
    const std::shared_ptr<std::string> content = read_to_end(file, path_);
    if (content->empty() && S_ISFIFO(status.st_mode)) fail_at(path_, "it is a pipe, and nothing wrote to it");
    owner_ = content;
    bytes_ = *content;
  }
  if (bytes_.starts_with("version https://git-lfs")) {
    fail_at(path_, "it is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`");
  }
}

MappedFile::MappedFile(std::string path, std::string_view bytes, std::shared_ptr<const void> owner)
    : path_(std::move(path)), bytes_(bytes), owner_(std::move(owner)) {}

void MappedFile::require_unchanged() const {
  if (const FileMapping* mapping = bytes_.empty() ? nullptr : FileMapping::containing(bytes_.data()))
    mapping->require_unchanged();
}

Tensor MappedFile::tensor_at(size_t offset, DType dtype, Shape shape) const {
  if (!is_static(shape)) fail_at(path_, "a tensor cannot have the shape {}", list_string(shape));
  const size_t size = element_count(shape) * byte_size(dtype);
  if (offset > bytes_.size() || size > bytes_.size() - offset) {
    fail_at(path_, "the file is cut short: {} at byte {} needs {} bytes, but the file has {} in all",
            to_string(Type{dtype, shape}), offset, size, bytes_.size());
  }
  const char* start = bytes_.data() + offset;
  if (dtype == DType::Bool) {
    // A byte other than 0 or 1 is no valid bool.
    return converted(Tensor::wrap(DType::U8, std::move(shape), start), DType::Bool);
  }
  return Tensor::wrap(dtype, std::move(shape), start, owner_);
}

}  // namespace pirogue
