#pragma once

#include <gtest/gtest.h>
#include <sys/types.h>

#include <string>

#include "tests/support/scratch.h"

namespace pirogue {

struct Outcome {
  int status = -1;
  std::string out;
  std::string err;
};

// Runs command lines in a scratch folder, with the tools on the path.
class Launch : public testing::Test {
 protected:
  // Ends what a failed test has left running.
  ~Launch() override;

  // In the background, one at a time. `command` is a single one, and the result is its process id.
  pid_t start(const std::string& command);
  // Waits for it to end, and fails the test if it does not.
  Outcome finish();

  Outcome run(const std::string& command);
  // Expects it to succeed.
  std::string output_of(const std::string& command);
  // Expects that status, nothing on standard output, and one message of the tool's, which it returns.
  static std::string message_of(const Outcome& outcome, int status);

  Scratch scratch_;

 private:
  pid_t running_ = 0;
};

// Polls until `done`, for two minutes at most. False if that was in vain.
bool eventually(const std::function<bool()>& done);

}  // namespace pirogue
