#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace pirogue::tools {

// One line on the terminal that says what is being done, and how long all has taken. It appears after half a
// second, and only if both standard output and standard error are terminals. Any thread may use it.
class Progress {
 public:
  // In a job, only the first rank has it `wanted`.
  explicit Progress(bool wanted = true);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // `step` is in ASCII, so that its width is known.
  void show(std::string step);
  // Erases the line until the next `show`. Call it before printing.
  void hide();

 private:
  void keep_drawing();
  void draw(size_t frame);

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  std::condition_variable ended_;
  std::string step_;  // empty while it is hidden
  bool is_drawn_ = false;
  bool has_ended_ = false;
  std::thread drawer_;
};

}  // namespace pirogue::tools
