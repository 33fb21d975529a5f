// Files that change while a model uses them.

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <csignal>

#include "ir/host_tensor.h"
#include "pirogue/files.h"
#include "pirogue/model.h"
#include "tests/support/bytes.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

class ChangedFiles : public testing::Test {
 protected:
  static constexpr int64_t kMany = 200'000;  // enough for the file to be mapped

  // Writes in place, as `cp` does, a table whose `rows` elements are all `value`.
  std::string write_table(const std::string& name, int64_t rows, int32_t value) const {
    const std::vector<int32_t> elements(rows, value);
    const std::string header =
        fmt::format(R"({{"w":{{"dtype":"I32","shape":[{}],"data_offsets":[0,{}]}}}})", rows, 4 * rows);
    return scratch_.write(
        name, safetensors_bytes(fmt::format("{:120}", header),
                                {reinterpret_cast<const char*>(elements.data()), 4 * elements.size()}));
  }

  Program look_up_in(int64_t rows) const {
    Program program = Program::parse(fmt::format(R"(program {{
        %i = data() {{name = "i"}} : i64[2]
        %w = parameter() {{name = "w"}} : i32[{}]
        %y = gather(%w, %i)
        fetch(%y) {{name = "y"}} }})",
                                                 rows));
    program.load_weights(write_table("w.safetensors", rows, 7));
    return program;
  }

  static std::vector<int64_t> ends_of(Session& session, int64_t rows) {
    return to_ints(session.run({{"i", Tensor::of<int64_t>({2}, {0, rows - 1})}})[0]);
  }

  Scratch scratch_;
  const std::string path_ = scratch_.path("w.safetensors");
};

TEST_F(ChangedFiles, OneThatIsRewrittenFailsTheRunByName) {
  Session session{Model(look_up_in(kMany))};
  EXPECT_THAT(ends_of(session, kMany), ElementsAre(7, 7));
  write_table("w.safetensors", kMany, 8);
  EXPECT_THAT(error_from([&] { ends_of(session, kMany); }),
              StartsWith(path_ + ": the file has been written to"));
}

TEST_F(ChangedFiles, OneThatIsCutShortFailsTheRunOfEveryRankAndTheSaving) {
  Program program = look_up_in(kMany);
  program.shard("w", Mesh::parse("p=2"), "[p]");
  Session warm{Model(program)};
  EXPECT_THAT(ends_of(warm, kMany), ElementsAre(7, 7));
  std::filesystem::resize_file(path_, 1000);
  const auto names_it = StartsWith(path_ + ": the file has been cut short");
  EXPECT_THAT(error_from([&] { ends_of(warm, kMany); }), names_it);
  Session cold{Model(program)};
  EXPECT_THAT(error_from([&] { ends_of(cold, kMany); }), names_it);
  EXPECT_THAT(error_from([&] { program.save(scratch_.path("m.pirb")); }), names_it);
  EXPECT_FALSE(std::filesystem::exists(scratch_.path("m.pirb")));
}

TEST_F(ChangedFiles, OneThatIsReplacedOrRemovedGivesTheOldResult) {
  Session session{Model(look_up_in(kMany))};
  std::filesystem::rename(write_table("new", kMany, 8), path_);
  EXPECT_THAT(ends_of(session, kMany), ElementsAre(7, 7));
  std::filesystem::remove(path_);
  EXPECT_THAT(ends_of(session, kMany), ElementsAre(7, 7));
}

TEST_F(ChangedFiles, ASmallOneGivesTheOldResult) {
  Session session{Model(look_up_in(10))};
  write_table("w.safetensors", 10, 8);
  EXPECT_THAT(ends_of(session, 10), ElementsAre(7, 7));
}

TEST_F(ChangedFiles, LeaveWhatWasReadAsItWasAndFailAMappedInput) {
  write_table("w.safetensors", kMany, 7);
  const Tensor read = read_safetensors(path_).at("w");
  const Tensor mapped = map_safetensors(path_).at("w");
  std::filesystem::resize_file(path_, 0);
  Session session{Model(Program::parse(
      R"(program { %x = data() {name = "x"} : i32[?] %y = sum(%x) fetch(%y) {name = "y"} })"))};
  EXPECT_THAT(to_ints(session.run({{"x", read}})[0]), ElementsAre(7 * kMany));
  EXPECT_THAT(error_from([&] {
                session.run({{"x", mapped}});
              }),
              StartsWith(path_ + ": the file has been cut"));
}

// Reads past the end of a file that the library knows nothing of.
void read_past_the_end(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "r");
  const auto* bytes =
      static_cast<volatile char*>(::mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, ::fileno(file), 0));
  std::exit(*bytes);
}

TEST_F(ChangedFiles, AFaultInTheCallersOwnMappingStillEndsTheProcess) {
  const Program program = look_up_in(kMany);
  EXPECT_DEATH(read_past_the_end(scratch_.write("empty", "")), "");
}

}  // namespace
}  // namespace pirogue
