#include "ir/support/file_mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

#include "ir/support/error.h"

namespace pirogue {

// Every mapping of the process, by address. It is global because a signal's handler is.
class MappingRegistry {
 public:
  // Never destroyed, since a global tensor of the caller's may outlive any static of ours.
  static MappingRegistry& instance() {
    static auto* const registry = new MappingRegistry;
    return *registry;
  }

  void add(FileMapping& mapping) {
    std::call_once(handler_is_set_, [this] {
      struct sigaction action {};
      action.sa_sigaction = on_bus_error;
      action.sa_flags = SA_SIGINFO;
      ::sigaction(SIGBUS, &action, &earlier_action_);
    });
    const std::lock_guard lock(mutex_);
    by_end_[mapping.bytes_.data() + mapping.bytes_.size()] = &mapping;
  }

  void remove(const FileMapping& mapping) {
    const std::lock_guard lock(mutex_);
    by_end_.erase(mapping.bytes_.data() + mapping.bytes_.size());
  }

  FileMapping* find(const void* address) {
    const std::lock_guard lock(mutex_);
    const auto next = by_end_.upper_bound(address);
    return next != by_end_.end() &&
                   !std::less()(address, static_cast<const void*>(next->second->bytes_.data()))
               ? next->second
               : nullptr;
  }

 private:
  // Puts zeros in place of the mapping, from the page that holds `address` on.
  static bool fill_with_zeros(FileMapping& mapping, const void* address) {
    const auto page_size = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
    const size_t offset = (static_cast<const char*>(address) - mapping.bytes_.data()) / page_size * page_size;
    mapping.has_lost_pages_ = true;
    return ::mmap(const_cast<char*>(mapping.bytes_.data()) + offset, mapping.bytes_.size() - offset,
                  PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1,
                  0) != MAP_FAILED;
  }

  // It may take the lock: a fault comes from the read itself, and no holder of the lock reads a mapping.
  static void on_bus_error(int signal, siginfo_t* info, void* context) {
    FileMapping* mapping = info->si_code == BUS_ADRERR ? instance().find(info->si_addr) : nullptr;
    if (mapping != nullptr && fill_with_zeros(*mapping, info->si_addr)) return;
    const struct sigaction& earlier = instance().earlier_action_;
    if ((earlier.sa_flags & SA_SIGINFO) != 0) return earlier.sa_sigaction(signal, info, context);
    if (earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN) return earlier.sa_handler(signal);
    ::sigaction(SIGBUS, &earlier, nullptr);
    ::raise(SIGBUS);
  }

  std::mutex mutex_;
  std::map<const void*, FileMapping*> by_end_;
  std::once_flag handler_is_set_;
  struct sigaction earlier_action_ {};
};

namespace {

std::chrono::nanoseconds time_of_change(const struct stat& status) {
  return std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

// The clock of files ticks slowly. A write in the same tick as the last would leave the time as it is.
void wait_for_next_tick(const struct stat& status) {
  constexpr std::chrono::milliseconds kLongestTick(10);
  const auto age = std::chrono::system_clock::now().time_since_epoch() - time_of_change(status);
  if (age.count() >= 0 && age < 2 * kLongestTick) std::this_thread::sleep_for(2 * kLongestTick - age);
}

}  // namespace

FileMapping::FileMapping(int descriptor, std::string path) : path_(std::move(path)) {
  const auto refuse = [&](int cause) {
    if (descriptor_ >= 0) ::close(descriptor_);
    throw Error(Error::Kind::RunFailed, fmt::format("cannot map it: {}", std::strerror(cause)), path_);
  };
  descriptor_ = ::fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (descriptor_ < 0 || ::fstat(descriptor_, &opened_) != 0) refuse(errno);
  wait_for_next_tick(opened_);
  const auto size = static_cast<size_t>(opened_.st_size);
  // Private and writable: a caller who writes to a tensor changes a copy of the page, never the file.
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor_, 0);
  if (start == MAP_FAILED) refuse(errno);
  bytes_ = {static_cast<const char*>(start), size};
  MappingRegistry::instance().add(*this);
}

FileMapping::~FileMapping() {
  MappingRegistry::instance().remove(*this);
  ::munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  ::close(descriptor_);
}

const FileMapping* FileMapping::containing(const void* address) {
  return MappingRegistry::instance().find(address);
}

void FileMapping::require_unchanged() const {
  struct stat now {};
  const bool is_readable = ::fstat(descriptor_, &now) == 0;
  const char* what =
      is_readable && now.st_size < opened_.st_size ? "has been cut short"
      : is_readable && (now.st_size != opened_.st_size || time_of_change(now) != time_of_change(opened_))
          ? "has been written to"
      : !is_readable || has_lost_pages_ ? "has become unreadable"
                                        : nullptr;
  if (what == nullptr) return;
  throw Error(
      Error::Kind::RunFailed,
      fmt::format("the file {} while in use; load it again, or replace such a file by renaming another",
                  what),
      path_);
}

}  // namespace pirogue
