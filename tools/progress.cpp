#include "tools/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace pirogue::tools {
namespace {

constexpr std::chrono::milliseconds kFirstFrame{500};
constexpr std::chrono::milliseconds kBetweenFrames{100};

// With standard output in a pipe, the terminal may be a pager's.
bool has_terminal() {
  const char* kind = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) == 1 && ::isatty(STDOUT_FILENO) == 1 &&
         (kind == nullptr || std::string_view(kind) != "dumb");
}

bool is_in_background() {
  const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != ::getpgrp();
}

int terminal_columns() {
  constexpr int kUsualColumns = 80;
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kUsualColumns;
}

}  // namespace

Progress::Progress(bool wanted) {
  if (!wanted || !has_terminal()) return;
  try {
    drawer_ = std::thread([this] { keep_drawing(); });
  } catch (const std::system_error&) {
    // The work can do without it.
  }
}

Progress::~Progress() {
  hide();
  {
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
  }
  ended_.notify_one();
  if (drawer_.joinable()) drawer_.join();
}

void Progress::show(std::string step) {
  const std::lock_guard lock(mutex_);
  step_ = std::move(step);
}

void Progress::hide() {
  const std::lock_guard lock(mutex_);
  step_.clear();
  if (is_drawn_ && !is_in_background()) std::fputs("\r\x1b[K", stderr);
  is_drawn_ = false;
}

void Progress::keep_drawing() {
  std::unique_lock lock(mutex_);
  const auto has_ended = [this] { return has_ended_; };
  for (size_t frame = 0; !ended_.wait_for(lock, frame == 0 ? kFirstFrame : kBetweenFrames, has_ended);
       ++frame) {
    if (!step_.empty() && !is_in_background()) draw(frame);
  }
}

// It allocates nothing, since its thread has nobody to throw to.
void Progress::draw(size_t frame) {
  constexpr std::string_view kSpinner = "|/-\\";
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  char line[160];
  std::snprintf(line, sizeof line, "%c %.1f s  %s", kSpinner[frame % kSpinner.size()], elapsed.count(),
                step_.c_str());
  // A line that has wrapped could not be erased.
  std::fprintf(stderr, "\r%.*s\x1b[K", terminal_columns() - 1, line);
  is_drawn_ = true;
}

}  // namespace pirogue::tools
