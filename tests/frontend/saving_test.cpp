#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "frontend/files/atomic_file.h"
#include "ir/module.h"
#include "pirogue/program.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

using std::filesystem::perms;
using testing::HasSubstr;

// Lowers one of the process's limits while it lasts.
class LoweredLimit {
 public:
  LoweredLimit(int resource, rlim_t value) : resource_(resource) {
    ::getrlimit(resource_, &before_);
    const rlimit lowered{value, before_.rlim_max};
    ::setrlimit(resource_, &lowered);
  }
  LoweredLimit(const LoweredLimit&) = delete;
  LoweredLimit& operator=(const LoweredLimit&) = delete;
  ~LoweredLimit() { ::setrlimit(resource_, &before_); }

 private:
  int resource_;
  rlimit before_{};
};

TEST(Saving, LeavesTheOldFileUntilItIsCommitted) {
  const Scratch scratch;
  const std::string path = scratch.write("f", "old");
  AtomicFile(path).write("half");
  {
    AtomicFile whole(path);
    whole.write("whole");
    whole.close();
  }
  EXPECT_EQ(scratch.read("f"), "old");
  EXPECT_EQ(scratch.file_count(), 1);
  write_file(path, "new");
  EXPECT_EQ(scratch.read("f"), "new");
  EXPECT_EQ(scratch.file_count(), 1);
}

TEST(Saving, WithNoRoomLeavesTheOldFileAndNothingElse) {
  const Scratch scratch;
  Program program = Program::parse(R"(program { %w = parameter() {name = "w"} : f32[4096] })");
  program.set_weight("w", Tensor(DType::F32, {4096}));
  const std::string path = scratch.write("m.pirb", "old");
  const std::string error = error_from([&] {
    const LoweredLimit limit(RLIMIT_FSIZE, 8192);
    program.save(path);
  });
  EXPECT_THAT(error, testing::StartsWith(path + ": cannot write it"));
  EXPECT_EQ(scratch.read("m.pirb"), "old");
  EXPECT_EQ(scratch.file_count(), 1);
}

TEST(Saving, WithNoMemoryLeavesTheOldFileAndNothingElse) {
  if (PIROGUE_SLOW_BUILD)
    GTEST_SKIP() << "neither a sanitizer nor qemu runs under a limit on the address space";
  const Scratch scratch;
  Module module = Program::parse("program { legacy.a() }").module();
  // To print them takes 512 MiB at once. They are never read.
  constexpr int64_t kCount = int64_t{1} << 26;
  const std::shared_ptr<void> elements(std::calloc(kCount, 1), &std::free);
  module.body.ops[0].attrs.set("value", Tensor::wrap(DType::U8, {kCount}, elements.get()));
  const Program program(std::move(module));
  const std::string path = scratch.write("m.pir", "old");
  size_t pages_in_use = 0;
  std::ifstream("/proc/self/statm") >> pages_in_use;
  const std::string error = error_from([&] {
    const LoweredLimit limit(RLIMIT_AS, pages_in_use * ::getpagesize() + (size_t{16} << 20));
    program.save(path);
  });
  EXPECT_THAT(error, HasSubstr("out of memory"));
  EXPECT_EQ(scratch.read("m.pir"), "old");
  EXPECT_EQ(scratch.file_count(), 1);
}

TEST(Saving, WritesThroughLinksAndKeepsPermissions) {
  const Scratch scratch;
  std::filesystem::create_directory(scratch.path("links"));
  std::filesystem::create_symlink("../target", scratch.path("links/near"));
  std::filesystem::create_symlink(scratch.path("links/near"), scratch.path("far"));
  write_file(scratch.path("far"), "first");  // the target is not there yet
  EXPECT_EQ(scratch.read("target"), "first");

  const perms unusual = perms::owner_read | perms::owner_write | perms::others_write;
  std::filesystem::permissions(scratch.path("target"), unusual);
  write_file(scratch.path("far"), "second");
  EXPECT_EQ(scratch.read("target"), "second");
  EXPECT_EQ(std::filesystem::status(scratch.path("target")).permissions(), unusual);
  EXPECT_TRUE(std::filesystem::is_symlink(scratch.path("far")));
}

TEST(Saving, LeavesAReadOnlyFileAlone) {
  const Scratch scratch;
  const std::string path = scratch.write("f", "old");
  std::filesystem::permissions(path, perms::owner_read);
  const auto save = [&] {
    // Root may write to any file until it gives up its capabilities.
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    __user_cap_data_struct none[2] = {};
    ::syscall(SYS_capset, &header, none);
    std::fputs(error_from([&] { write_file(path, "new"); }).c_str(), stderr);
    std::_Exit(0);
  };
  EXPECT_EXIT(save(), ::testing::ExitedWithCode(0), "f: .*Permission denied");
  EXPECT_EQ(scratch.read("f"), "old");
}

TEST(Saving, AddsToAFileThatIsOpenAlready) {
  const Scratch scratch;
  const int descriptor = ::open(scratch.write("log", "one ").c_str(), O_WRONLY | O_APPEND);
  write_file("/dev/fd/" + std::to_string(descriptor), "two");
  ::close(descriptor);
  EXPECT_EQ(scratch.read("log"), "one two");
}

TEST(Saving, ToARedirectedStreamIsNotOverwrittenByWhatFollows) {
  const Scratch scratch;
  const int descriptor = ::open(scratch.write("log", "").c_str(), O_WRONLY);
  write_file("/dev/fd/" + std::to_string(descriptor), "one ");
  EXPECT_EQ(::write(descriptor, "two", 3), 3);
  ::close(descriptor);
  EXPECT_EQ(scratch.read("log"), "one two");
}

TEST(Saving, NamesAPathThatCannotTakeAFile) {
  const Scratch scratch;
  std::filesystem::create_symlink("loop", scratch.path("loop"));
  for (const std::string& path : {scratch.folder(), scratch.path("missing/f"), scratch.path("loop")})
    EXPECT_THAT(error_from([&] { write_file(path, "new"); }),
                testing::StartsWith(path + ": cannot write it"));
  EXPECT_EQ(scratch.file_count(), 1);
}

}  // namespace
}  // namespace pirogue
