// The progress line, on a pseudo-terminal. A tool is slow for as long as a test likes, since it reads its
// program from a pipe.

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <utility>

#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kErase = "\r\x1b[K";

// A shell script that runs with a terminal of its own as its standard output and error.
class OnTerminal {
 public:
  OnTerminal(const std::string& script, unsigned short columns)
      : master_(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) {
    if (master_ < 0 || ::grantpt(master_) != 0 || ::unlockpt(master_) != 0)
      throw std::runtime_error("cannot make a pseudo-terminal");
    const winsize size{.ws_row = 24, .ws_col = columns};
    ::ioctl(master_, TIOCSWINSZ, &size);
    const std::string command =
        "export TERM=xterm; exec >" + std::string(::ptsname(master_)) + " 2>&1; " + script;
    shell_ = ::popen(command.c_str(), "w");
  }
  OnTerminal(const OnTerminal&) = delete;
  OnTerminal& operator=(const OnTerminal&) = delete;
  ~OnTerminal() {
    if (shell_ != nullptr) ::pclose(shell_);
    ::close(master_);
  }

  // False if it ends, or is silent for a minute, before it has shown `text`.
  bool shows(std::string_view text) {
    while (shown_.find(text) == std::string::npos) {
      if (!read_more()) return false;
    }
    return true;
  }

  // Gives it its standard input, and returns all that it has shown when it ends.
  std::string finish(std::string_view input) {
    std::fwrite(input.data(), 1, input.size(), shell_);
    ::pclose(std::exchange(shell_, nullptr));
    while (read_more()) {
    }
    return shown_;
  }

 private:
  bool read_more() {
    constexpr int kPatienceMs = 60'000;
    pollfd ready{.fd = master_, .events = POLLIN};
    char bytes[256];
    const ssize_t count = ::poll(&ready, 1, kPatienceMs) == 1 ? ::read(master_, bytes, sizeof bytes) : 0;
    if (count > 0) shown_.append(bytes, count);
    return count > 0;
  }

  int master_;
  std::FILE* shell_ = nullptr;
  std::string shown_;
};

constexpr std::string_view kOnes = R"(program {
  %y = full() {shape = [2], value = 1}
  fetch(%y) {name = "y"}
})";

// What is left on the screen.
std::string after_last_erase(const std::string& shown) {
  const size_t at = shown.rfind(kErase);
  return at == std::string::npos ? shown : shown.substr(at + kErase.size());
}

using ProgressLine = ToolTest;

TEST_F(ProgressLine, AppearsAfterHalfASecondAndIsErased) {
  OnTerminal tool(in_scratch("pir-run /dev/stdin"), 80);
  ASSERT_TRUE(tool.shows("s  reading the program"));
  const std::string shown = tool.finish(kOnes);
  EXPECT_GE(std::stod(shown.substr(std::string_view("\r| ").size())), 0.5) << shown;
  EXPECT_THAT(after_last_erase(shown), ContainsRegex("^output    y : f32.2. = .1, 1.\r\ntime [^\r]*\r\n$"));
}

TEST_F(ProgressLine, FitsTheTerminalAndMakesWayForAnError) {
  OnTerminal tool(in_scratch("pir-opt /dev/stdin"), 17);
  ASSERT_TRUE(tool.shows("\x1b[K"));
  const std::string shown = tool.finish("nonsense");
  EXPECT_EQ(shown.find("\x1b[K"), std::string_view("\r").size() + 16) << shown;
  EXPECT_THAT(after_last_erase(shown), ContainsRegex("^pir-opt: error: [^\r]*\r\n$"));
}

TEST_F(ProgressLine, StaysAwayWhenEitherOutputIsRedirected) {
  OnTerminal without_error(in_scratch("echo ready; pir-opt /dev/stdin 2>errors"), 80);
  OnTerminal without_output(in_scratch("echo ready; pir-opt /dev/stdin >program"), 80);
  ASSERT_TRUE(without_error.shows("ready") && without_output.shows("ready"));
  // It starts later than those, so they have been as slow when it shows its line.
  OnTerminal witness(in_scratch("pir-opt /dev/stdin"), 80);
  ASSERT_TRUE(witness.shows("\r- "));  // the third frame
  witness.finish(kOnes);
  EXPECT_EQ(without_output.finish(kOnes), "ready\r\n");
  EXPECT_THAT(without_error.finish(kOnes), Not(HasSubstr("\x1b")));
  EXPECT_EQ(scratch_.read("errors"), "");
  EXPECT_THAT(scratch_.read("program"), testing::StartsWith("program {"));
}

}  // namespace
}  // namespace pirogue
