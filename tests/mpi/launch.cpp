#include "tests/mpi/launch.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace pirogue {

bool eventually(const std::function<bool()>& done) {
  for (int polls = 0; polls < 12000; ++polls) {
    if (done()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

Launch::~Launch() {
  if (running_ == 0) return;
  kill(running_, SIGTERM);
  waitpid(running_, nullptr, 0);
}

pid_t Launch::start(const std::string& command) {
  const std::string line = "cd '" + scratch_.folder() +
                           "' && export " PIROGUE_MPI_SETTINGS " PATH='" PIROGUE_BIN_DIR
                           "':\"$PATH\" && exec " +
                           command + " >stdout 2>stderr </dev/null";
  running_ = fork();
  if (running_ != 0) return running_;
  std::signal(SIGINT, SIG_DFL);  // a shell has its background jobs ignore it
  execl("/bin/sh", "sh", "-c", line.c_str(), nullptr);
  _exit(127);
}

Outcome Launch::finish() {
  int status = 0;
  if (!eventually([&] { return waitpid(running_, &status, WNOHANG) != 0; })) {
    ADD_FAILURE() << "it hangs: " << scratch_.read("stderr");
    return {};
  }
  running_ = 0;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), scratch_.read("stdout"),
          scratch_.read("stderr")};
}

Outcome Launch::run(const std::string& command) {
  start(command);
  return finish();
}

std::string Launch::output_of(const std::string& command) {
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.err;
  return outcome.out;
}

std::string Launch::message_of(const Outcome& outcome, int status) {
  constexpr std::string_view kMark = ": error: ";
  EXPECT_EQ(outcome.status, status) << outcome.err;
  EXPECT_EQ(outcome.out, "");
  const size_t mark = outcome.err.find(kMark);
  if (mark == std::string::npos) return "no message in: " + outcome.err;
  EXPECT_EQ(outcome.err.rfind(kMark), mark) << outcome.err;
  const size_t start = mark + kMark.size();
  return outcome.err.substr(start, outcome.err.find('\n', start) - start);
}

}  // namespace pirogue
