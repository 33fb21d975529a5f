#include "tools/output_files.h"

#include <atomic>
#include <csignal>
#include <deque>
#include <filesystem>
#include <set>

#include "frontend/data/npy.h"
#include "ir/error.h"

namespace pirogue::tools {
namespace {

// A name that stays in its folder and is not hidden.
std::string safe_name(const std::string& name) {
  constexpr size_t kLongest = 200;  // bytes
  size_t size = std::min(name.size(), kLongest);
  while (size > 0 && size < name.size() && (name[size] & 0xC0) == 0x80)
    --size;  // keeps UTF-8 characters whole
  std::string safe = name.substr(0, size);
  for (char& c : safe) {
    if ((c & 0x80) == 0 && std::isalnum(c) == 0 && c != '.' && c != '-') c = '_';
  }
  return safe.empty() || safe[0] == '.' || safe[0] == '-' ? "_" + safe : safe;
}

// Holds back Ctrl-C and SIGTERM for as long as it lives, so that they leave no temporary file behind.
class HeldSignals {
 public:
  HeldSignals() {
    struct sigaction hold {};
    hold.sa_handler = [](int signal) { pending_ = signal; };
    hold.sa_flags = SA_RESETHAND;  // a second one is obeyed at once
    for (size_t i = 0; i < std::size(kSignals); ++i) {
      sigaction(kSignals[i], nullptr, &before_[i]);
      if (before_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &hold, nullptr);
    }
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() {
    for (size_t i = 0; i < std::size(kSignals); ++i) sigaction(kSignals[i], &before_[i], nullptr);
    if (const int signal = pending_.exchange(0)) std::raise(signal);
  }

  static void require_none() {
    if (pending_ != 0) fail_run("a signal came while the outputs were written, so none is kept");
  }

 private:
  static constexpr int kSignals[] = {SIGINT, SIGTERM};
  static inline std::atomic<int> pending_{0};  // a handler can reach nothing else
  struct sigaction before_[std::size(kSignals)] = {};
};

class Writer {
 public:
  explicit Writer(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void write(Output& output, const std::string& suffix, const Tensor& tensor) {
    const std::string stem = safe_name(output.name) + suffix;
    std::string unique = stem;
    for (int copy = 2; !taken_.insert(unique).second; ++copy) unique = fmt::format("{}_{}", stem, copy);
    output.files.push_back(folder_ / (unique + ".npy"));
    AtomicFile& file = files_.emplace_back(output.files.back());
    write_npy(tensor, file);
    file.close();
    HeldSignals::require_none();
  }

  void commit() {
    for (AtomicFile& file : files_) file.commit();
  }

 private:
  std::filesystem::path folder_;
  std::set<std::string> taken_;
  std::deque<AtomicFile> files_;
};

}  // namespace

void write_outputs(std::vector<Output>& outputs, const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail_at(folder, "cannot make the output folder: {}", error.message());
  const HeldSignals held;
  Writer writer(folder);
  for (Output& output : outputs) {
    const Tensor& value = output.value;
    if (!value.is_list()) writer.write(output, "", value);
    if (value.is_selected_rows()) {
      writer.write(output, ".rows",
                   Tensor::wrap(DType::I64, {std::ssize(value.rows())}, value.rows().data()));
    }
    for (size_t i = 0; i < value.items().size(); ++i)
      writer.write(output, fmt::format(".{}", i), value.items()[i]);
  }
  writer.commit();
}

}  // namespace pirogue::tools
