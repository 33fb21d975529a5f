#include "frontend/data/pickle.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "ir/host_tensor.h"
#include "tests/support/errors.h"

namespace pirogue {
namespace {

MappedFile pickle_of_protocol(int protocol) {
  return MappedFile(
      fmt::format("{}/tests/frontend/pickles/protocol{}.pdparams", PIROGUE_SOURCE_DIR, protocol));
}

// Python wrote each from one OrderedDict, in which the arrays are arange(6).reshape(2, 3) - 2.5.
TEST(Pickles, GiveTheirArraysInEveryProtocol) {
  for (const int protocol : {2, 3, 4, 5}) {
    const PickleFile file(pickle_of_protocol(protocol));
    EXPECT_THAT(file.names(), testing::ElementsAre("big", "empty", "fortran", "linear_0.w_0", "plain"));
    for (const char* name : {"big", "fortran", "linear_0.w_0", "plain"}) {
      EXPECT_EQ(file.tensor(name).shape(), (Shape{2, 3}));
      EXPECT_THAT(to_doubles(file.tensor(name)), testing::ElementsAre(-2.5, -1.5, -0.5, 0.5, 1.5, 2.5))
          << protocol << name;
    }
    EXPECT_EQ(file.tensor("empty").shape(), (Shape{0, 3}));
  }
}

TEST(Pickles, AreRefusedIfTheyNeedOtherCodeOrAreCutShort) {
  const auto refusal = [](std::string_view bytes) {
    return error_from([&] { PickleFile(MappedFile("net.pdparams", bytes, nullptr)); });
  };
  EXPECT_THAT(refusal("\x80\x02"
                      "cfractions\nFraction\n)R."),
              testing::HasSubstr("net.pdparams: it needs Python's \"fractions.Fraction\""));
  EXPECT_THAT(refusal("\x80\x02]."), testing::HasSubstr("where a dict should be"));
  const MappedFile whole = pickle_of_protocol(4);
  for (size_t size = 3; size < whole.bytes().size(); ++size)
    EXPECT_THAT(refusal(whole.bytes().substr(0, size)), testing::HasSubstr("cut short"));
}

}  // namespace

}  // namespace pirogue
