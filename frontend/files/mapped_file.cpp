#include "frontend/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "ir/error.h"
#include "ir/host_tensor.h"

namespace pirogue {
namespace {

constexpr size_t kLongestStream = size_t{1} << 30;

class Descriptor {
 public:
  explicit Descriptor(const std::string& path) : number_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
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
  auto content = std::make_shared<std::string>();
  char chunk[1 << 16];
  while (true) {
    const ssize_t count = ::read(file.number(), chunk, sizeof chunk);
    if (count == 0) return content;
    if (count < 0 && errno != EINTR) fail_at(path, "cannot read it: {}", std::strerror(errno));
    if (count > 0) content->append(chunk, count);
    if (content->size() > kLongestStream) fail_at(path, "a pipe may give 1 GiB at most; use a file");
  }
}

}  // namespace

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  const Descriptor file(path_);
  struct stat status {};
  if (::fstat(file.number(), &status) != 0) fail_at(path_, "cannot read it: {}", std::strerror(errno));
  if (S_ISDIR(status.st_mode)) fail_at(path_, "it is a folder, not a file");
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    const auto size = static_cast<size_t>(status.st_size);
    // Private and writable: a caller who writes to a tensor changes a copy of the page, never the file.
    void* start =
        ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.number(), 0);
    if (start == MAP_FAILED) fail_at(path_, "cannot map it: {}", std::strerror(errno));
    owner_ = std::shared_ptr<void>(start, [size](void* address) { ::munmap(address, size); });
    bytes_ = {static_cast<const char*>(start), size};
  } else {
    const std::shared_ptr<std::string> content = read_to_end(file, path_);
    owner_ = content;
    bytes_ = *content;
  }
  if (bytes_.starts_with("version https://git-lfs")) {
    fail_at(path_, "it is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`");
  }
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
