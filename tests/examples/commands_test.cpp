// gpt2 and llama, run as a user runs them.

#include "tests/tools/tool_test.h"

namespace pirogue {
namespace {

using ExampleCommands = ToolTest;

constexpr const char* kTinyLlama = "llama --model '" PIROGUE_SOURCE_DIR "/tests/examples/llama_models/tied' ";

TEST_F(ExampleCommands, HelpHasExamplesAndSlipsGetSuggestions) {
  for (const std::string name : {"gpt2", "llama"}) {
    EXPECT_THAT(output_of(name + " --help"), testing::HasSubstr("    " + name + " --model DIR"));
    EXPECT_THAT(output_of(name + " --version"), testing::StartsWith("Pirogue "));
    expect_refusal(name + " --modle here", "did you mean '--model'?");
  }
  expect_refusal(std::string(kTinyLlama) + "--dtype bf166", "did you mean 'bf16'?");
}

TEST_F(ExampleCommands, FailWhenTheTextCannotBeWritten) {
  const std::string line = std::string(kTinyLlama) + "--ids 1,2 --tokens 1";
  EXPECT_THAT(output_of(line), testing::StartsWith("1 2 "));
  const Outcome outcome = run_script(line + " >/dev/full");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.err, "llama: error: cannot write to standard output: No space left on device\n");
}

TEST_F(ExampleCommands, StopAtTheEndTokensOfTheGenerationConfig) {
  std::filesystem::copy(PIROGUE_SOURCE_DIR "/tests/examples/llama_models/tied", scratch_.folder());
  const std::string line = "llama --model . --ids 1,2 --tokens 1";
  const std::string next = output_of(line).substr(std::string("1 2 ").size());
  ASSERT_THAT(next, testing::MatchesRegex("[0-9]+ \n"));
  scratch_.write("generation_config.json", R"({"eos_token_id": [100000, )" + next + "]}");
  EXPECT_EQ(output_of(line), "1 2 \n");
  scratch_.write("generation_config.json", R"({"eos_token_id": ["x"]})");
  expect_refusal(line, "generation_config.json: its eos_token_id is");
  expect_refusal("llama --model .", "tokenizer.json: cannot open it; give the text with --ids");
}

}  // namespace
}  // namespace pirogue
