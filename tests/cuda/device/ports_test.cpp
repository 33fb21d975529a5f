// Inputs, outputs and states on their way to and from a graph: packed if they are small, and staged if not.

#include "tests/cuda/device/support.h"

namespace pirogue::testing {
namespace {

// More of them than one launch copies, in sizes that are not whole packets.
TEST(Ports, OfManySizesAndTypesComeBackWhole) {
  std::string body;
  int ports = 0;
  for (const char* dtype : {"u8", "f16", "f32", "i64"}) {
    for (const int size : {0, 1, 3, 64, 257}) {
      body += fmt::format(R"(%x{0} = data() {{name = "x{0}"}} : {1}[{2}]
                             %y{0} = flip(%x{0}) {{axis = [0]}}
                             fetch(%y{0}) {{name = "y{0}"}}
                            )",
                          ports++, dtype, size);
    }
  }
  expect_as_on_cpu(Program::parse("program {\n" + body + "}"));
}

TEST(Ports, MayBeViewsOfInputsAndOfEachOther) {
  expect_as_on_cpu(Program::parse(R"(program {
      %x = data() {name = "x"} : f32[7]
      %y = exp(%x)
      %head = slice(%y) {axes = [0], starts = [0], ends = [1]}
      %tail = slice(%x) {axes = [0], starts = [3], ends = [7]}
      fetch(%head) {name = "head"}
      fetch(%tail) {name = "tail"}
      fetch(%y) {name = "y"}
      fetch(%x) {name = "same"}
    })"));
}

// The first fits the pinned memory that a graph uses, and leaves no room there for the second.
TEST(Ports, ArePackedAndStagedInOneRun) {
  expect_as_on_cpu(Program::parse(R"(program {
      %a = data() {name = "a"} : f64[70001]
      %b = data() {name = "b"} : f64[70002]
      fetch(%b) {name = "second"}
      fetch(%a) {name = "first"}
    })"));
}

TEST(Ports, GiveAStateAsItWasBeforeItsUpdate) {
  for (const int size : {3, 140000}) {
    expect_as_on_cpu(Program::parse(fmt::format(R"(program {{
        %x = data() {{name = "x"}} : f64[{0}]
        %last = state() {{name = "last"}} : f64[{0}]
        set_state(%x) {{name = "last"}}
        fetch(%last) {{name = "old"}}
      }})",
                                                size)));
  }
}

}  // namespace
}  // namespace pirogue::testing
