// numpy_files/ holds what numpy.savez and numpy.savez_compressed wrote for these arrays:
//   x       arange(6, dtype="f4").reshape(2, 3)
//   слой/w  asfortranarray(arange(6, dtype=">i4").reshape(2, 3))
//   zeros   zeros(300, "u1")
//   scalar  float64(2.5)
//   none    zeros((0, 2), "f4")
// zip64.npz was written with zipfile.ZIP64_LIMIT = 100, so it has the records of an archive beyond 2 GiB.

#include "frontend/data/npz.h"

#include <gmock/gmock.h>

#include "ir/host_tensor.h"
#include "ir/module.h"
#include "pirogue/program.h"
#include "tests/support/bytes.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"

namespace pirogue {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string numpy_file(const std::string& name) {
  return PIROGUE_SOURCE_DIR "/tests/frontend/numpy_files/" + name;
}

// Where fields lie in an entry of a zip archive's list of members.
constexpr size_t kZipFlagsAt = 8, kZipMethodAt = 10, kZipPackedSizeAt = 20, kZipSizeAt = 24;

std::string with_first_entry(std::string archive, size_t field, const std::string& value) {
  return archive.replace(archive.find("PK\x01\x02") + field, value.size(), value);
}

std::string npz_error(std::string_view bytes) {
  return error_from([&] {
    const NpzFile file(MappedFile("a.npz", bytes, nullptr));
    for (const std::string& name : file.names()) file.tensor(name);
  });
}

TEST(Npz, ReadsWhatNumpyWrites) {
  for (const char* name : {"stored.npz", "deflated.npz", "zip64.npz"}) {
    const std::map<std::string, Tensor> arrays = read_npz(numpy_file(name));
    EXPECT_EQ(arrays.size(), 5);
    EXPECT_EQ(type_of(arrays.at("x")), (Type{DType::F32, {2, 3}}));
    EXPECT_THAT(arrays.at("x").values<float>(), ElementsAre(0, 1, 2, 3, 4, 5));
    EXPECT_THAT(arrays.at("слой/w").values<int32_t>(), ElementsAre(0, 1, 2, 3, 4, 5));
    EXPECT_EQ(to_ints(arrays.at("zeros")), Ints(300, 0));
    EXPECT_THAT(arrays.at("scalar").values<double>(), ElementsAre(2.5));
    EXPECT_EQ(arrays.at("none").shape(), (Shape{0, 2}));
  }
  EXPECT_TRUE(read_npz(Scratch().write("empty.npz", "PK\x05\x06" + std::string(18, '\0'))).empty());
}

TEST(Npz, GivesAProgramItsWeights) {
  Program program = Program::parse(R"(program { %w = parameter() {name = "слой/w"} : i64[2, 3] })");
  program.load_weights(numpy_file("deflated.npz"));
  EXPECT_THAT(program.module().weights.at("слой/w").values<int64_t>(), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(Npz, RefusesEveryTruncationAndNoticesChangedElements) {
  for (const char* name : {"stored.npz", "deflated.npz", "zip64.npz"}) {
    const std::string good(MappedFile(numpy_file(name)).bytes());
    for (size_t size = 0; size < good.size(); ++size)
      ASSERT_THAT(npz_error(good.substr(0, size)), testing::StartsWith("a.npz: ")) << size;
  }
  std::string changed(MappedFile(numpy_file("stored.npz")).bytes());
  changed[changed.find(bytes_of<float>({4, 5}))] = 1;
  EXPECT_EQ(npz_error(changed), "a.npz: x.npy: the archive is damaged: a checksum is wrong");
}

TEST(Npz, TrustsNoSizeThatTheArchiveCannotBack) {
  const std::string good(MappedFile(numpy_file("deflated.npz")).bytes());
  const auto sizes = [](uint32_t packed, uint32_t unpacked) {
    return bytes_of<uint32_t>({packed, unpacked});
  };
  EXPECT_THAT(npz_error(with_first_entry(good, kZipSizeAt, bytes_of<uint32_t>({1 << 30}))),
              HasSubstr("cannot unpack to 1073741824"));
  EXPECT_THAT(npz_error(with_first_entry(good, kZipPackedSizeAt, sizes(1 << 30, 1 << 30))),
              HasSubstr("its members take more bytes than it has"));
  // Padding after the list of members makes this one large enough to hold what it claims.
  std::string padded = good;
  padded.insert(padded.rfind("PK\x05\x06"), 2 << 20, ' ');
  EXPECT_THAT(npz_error(with_first_entry(padded, kZipPackedSizeAt, sizes(2 << 20, 2000 << 20))),
              HasSubstr("it unpacks to more than 1.0 GiB"));
}

TEST(Npz, NamesWhatItCannotUnpack) {
  const std::string good(MappedFile(numpy_file("stored.npz")).bytes());
  EXPECT_THAT(npz_error(with_first_entry(good, kZipFlagsAt, "\x01")), HasSubstr("'x.npy': it is encrypted"));
  EXPECT_THAT(npz_error(with_first_entry(good, kZipMethodAt, "\x0E")), HasSubstr("packed by method 14"));
  std::string other = good;
  other.replace(other.rfind("zeros.npy"), 9, "notes.txt");
  EXPECT_THAT(npz_error(other), HasSubstr("it is a zip archive, but not a .npz file: it holds 'notes.txt'"));
}

}  // namespace
}  // namespace pirogue
