#pragma once

// The files of cases in this folder, which the kernels of every back end run.

#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>

#include "tests/kernels/ops/answers.h"

namespace pirogue::ops_test {

// Away from the checkout, PIROGUE_TEST_DATA names the folder that has them.
inline std::string case_file(const std::string& name) {
  const char* folder = std::getenv("PIROGUE_TEST_DATA");
  return std::string(folder != nullptr ? folder : PIROGUE_SOURCE_DIR "/tests/kernels/ops") + "/" + name;
}

inline Strings cases_in(const std::string& path) {
  std::ifstream file(path);
  Strings lines;
  for (std::string line; std::getline(file, line);) {
    if (!line.empty() && !line.starts_with("//")) lines.push_back(line);
  }
  EXPECT_FALSE(lines.empty()) << path << " has no cases";
  return lines;
}

// Those of the file that tests/oracle/ops.py names in PIROGUE_OP_CASES, or else of the sample.
inline Strings paddle_cases() {
  const char* given = std::getenv("PIROGUE_OP_CASES");
  return cases_in(given != nullptr ? given : case_file("paddle_answers.txt"));
}

inline void expect_bad_data_handled(const KernelLibrary& kernels) {
  constexpr std::string_view kErrorMark = " !! ";
  for (const std::string& line : cases_in(case_file("bad_data.txt"))) {
    const size_t mark = line.find(kErrorMark);
    const Answer answer = parse_answer(line.substr(0, mark));
    const std::string found = difference(answer, kernels);
    if (mark == std::string::npos) {
      EXPECT_FALSE(answer.results.empty()) << line;
      EXPECT_EQ(found, "") << line;
    } else {
      EXPECT_THAT(found, ::testing::HasSubstr(line.substr(mark + kErrorMark.size()))) << line;
    }
  }
}

}  // namespace pirogue::ops_test
