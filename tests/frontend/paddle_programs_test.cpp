// Programs that Paddle 2.6 and 3.2 exported, with Paddle's answers at two input sizes.
// `./dev oracle paddle_models --suite programs --keep` writes them.

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "interpreter/inspect/compare.h"
#include "pirogue/files.h"
#include "pirogue/model.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

const std::string kFolder = PIROGUE_SOURCE_DIR "/tests/frontend/paddle_programs/";

std::vector<std::string> program_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(kFolder)) {
    if (entry.path().extension() == ".safetensors") names.push_back(entry.path().stem());
  }
  std::sort(names.begin(), names.end());
  return names;
}

class PaddleProgram : public testing::TestWithParam<std::string> {
 protected:
  static std::string prefix() { return kFolder + GetParam(); }

  static void expect_paddles_answers(const Program& program) {
    const std::map<std::string, Tensor> stored = read_safetensors(prefix() + ".safetensors");
    Session session{Model(program, {.threads = 1})};
    for (const std::string run : {"0", "1"}) {
      Inputs inputs;
      for (const std::string& name : program.input_names()) inputs[name] = stored.at(run + "/input/" + name);
      const std::vector<Tensor> outputs = session.run(inputs);
      const auto key = [&](size_t place) { return run + "/output/" + std::to_string(place); };
      EXPECT_FALSE(stored.contains(key(outputs.size()))) << "outputs are missing";
      for (size_t i = 0; i < outputs.size(); ++i) {
        // Paddle's answers were stored without their sequence offsets.
        const Difference difference = compare(outputs[i].with_lod({}), stored.at(key(i)), 1e-4);
        EXPECT_FALSE(difference.first) << key(i) << ": " << difference.description;
      }
    }
  }
};

TEST_P(PaddleProgram, GivesPaddlesAnswers) { expect_paddles_answers(Program::load(prefix())); }

TEST_P(PaddleProgram, SurvivesTheTextFormAndTheBinaryForm) {
  const Program original = Program::load(prefix());
  Program parsed = Program::parse(original.text());
  EXPECT_EQ(parsed.text(), original.text());
  if (std::filesystem::exists(prefix() + ".pdiparams")) parsed.load_weights(prefix() + ".pdiparams");
  const Scratch scratch;
  parsed.save(scratch.path("model.pirb"));
  expect_paddles_answers(Program::load(scratch.path("model.pirb")));
}

INSTANTIATE_TEST_SUITE_P(Exported, PaddleProgram, testing::ValuesIn(program_names()),
                         [](const testing::TestParamInfo<std::string>& test) {
                           std::string name = test.param;
                           std::replace(name.begin(), name.end(), '.', '_');
                           return name;
                         });

}  // namespace
}  // namespace pirogue
