#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>

#include "tests/support/scratch.h"

namespace pirogue {

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

// For tests that run the tools as a user does.
class ToolTest : public testing::Test {
 protected:
  // Runs a command line in the scratch folder.
  Outcome run(const std::string& line) const { return run_script("'" PIROGUE_BIN_DIR "'/" + line); }

  // The same for any shell commands, with the tools on the path.
  Outcome run_script(const std::string& script) const {
    const int status = std::system(in_scratch("{ " + script + "\n} >stdout 2>stderr").c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, scratch_.read("stdout"), scratch_.read("stderr")};
  }

  std::string in_scratch(const std::string& script) const {
    return "cd '" + scratch_.folder() + "' || exit; PATH='" PIROGUE_BIN_DIR "':$PATH; " + script;
  }

  std::string output_of(const std::string& line) const {
    const Outcome outcome = run(line);
    EXPECT_EQ(outcome.status, 0) << line << "\n" << outcome.err;
    return outcome.out;
  }

  void expect_refusal(const std::string& line, const std::string& message) const {
    const Outcome outcome = run(line);
    EXPECT_EQ(outcome.status, 2) << line;
    EXPECT_THAT(outcome.err, testing::HasSubstr(message));
    EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome.err;
    EXPECT_EQ(outcome.out, "");
  }

  Scratch scratch_;
};

}  // namespace pirogue
