#include "ir/support/file_pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace pirogue {
namespace {

constexpr size_t kSmallest = 64 << 10;

// By page, what /proc/self/pagemap says of it. Empty where the system has no such file.
std::vector<uint64_t> read_page_map(uintptr_t first_page, size_t count) {
  const int descriptor = ::open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  std::vector<uint64_t> entries(count);
  const ssize_t bytes = ::pread(descriptor, entries.data(), count * sizeof(uint64_t),
                                static_cast<off_t>(first_page * sizeof(uint64_t)));
  ::close(descriptor);
  entries.resize(std::max<ssize_t>(bytes, 0) / sizeof(uint64_t));
  return entries;
}

// A page of a private mapping that has been written to is no longer the file's, and must stay.
bool is_page_of_a_file(uint64_t entry) {
  constexpr uint64_t kPresentAndOfAFile = uint64_t{1} << 63 | uint64_t{1} << 61;
  return (entry & kPresentAndOfAFile) == kPresentAndOfAFile;
}

}  // namespace

void release_file_pages(const Tensor& tensor) {
  if (tensor.byte_size() < kSmallest) return;
  const auto page_size = static_cast<uintptr_t>(::sysconf(_SC_PAGESIZE));
  const auto start = reinterpret_cast<uintptr_t>(tensor.data());
  const uintptr_t first = (start + page_size - 1) / page_size;
  const std::vector<uint64_t> pages = read_page_map(first, (start + tensor.byte_size()) / page_size - first);
  for (auto end = pages.begin(); end != pages.end();) {
    const auto begin = std::find_if(end, pages.end(), is_page_of_a_file);
    end = std::find_if_not(begin, pages.end(), is_page_of_a_file);
    ::madvise(reinterpret_cast<void*>((first + (begin - pages.begin())) * page_size),
              (end - begin) * page_size, MADV_DONTNEED);
  }
}

}  // namespace pirogue
