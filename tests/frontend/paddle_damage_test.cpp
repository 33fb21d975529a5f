// Damaged copies of real exports either still make a sound program, or give an error that names the file.

#include <gmock/gmock.h>

#include <random>

#include "frontend/files/mapped_file.h"
#include "frontend/paddle/paddle.h"
#include "ir/emitter.h"
#include "passes/pass.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

constexpr int kTrials = 150;

// Random bytes would hardly ever leave valid JSON, so there a digit becomes another.
std::string damaged(std::string bytes, bool is_json, std::mt19937& random) {
  size_t at = random() % bytes.size();
  if (is_json) at = std::min(bytes.find_first_of("0123456789", at), bytes.size() - 1);
  bytes[at] = static_cast<char>(is_json ? '0' + random() % 10 : random() % 2 == 0 ? bytes[at] ^ 1 : random());
  return bytes;
}

class DamagedPaddleFile : public testing::TestWithParam<const char*> {};

TEST_P(DamagedPaddleFile, IsReadOrRefusedWithItsName) {
  const std::string name = GetParam();
  const std::string original(
      MappedFile(PIROGUE_SOURCE_DIR "/tests/frontend/paddle_programs/" + name).bytes());
  const Scratch scratch;
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const std::string path = scratch.write(name, damaged(original, name.ends_with(".json"), random));
    const std::string error = error_from([&] {
      Module module = read_paddle_model(path);
      translate_legacy(module, {});
      verify(module);
    });
    if (error == "no error") continue;
    ++refused;
    EXPECT_THAT(error, testing::StartsWith(path)) << "trial " << trial;
  }
  EXPECT_GT(refused, 0);
}

INSTANTIATE_TEST_SUITE_P(Exported, DamagedPaddleFile,
                         testing::Values("nested_control_flow.legacy.pdmodel", "nested_control_flow.pir.json",
                                         "tensor_array.legacy.pdmodel", "tensor_array.pir.json",
                                         "old_ops.legacy.pdmodel", "strided_slice.legacy.pdmodel",
                                         "recurrent.pir.json"));

}  // namespace
}  // namespace pirogue
