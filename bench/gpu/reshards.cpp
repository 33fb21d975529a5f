// Moves between two ranks.

#include "bench/gpu/measures.h"
#include "ir/support/error.h"

namespace pirogue::bench {
namespace {

constexpr int kMovesInARun = 8;

// From state to state, so that nothing passes through the host.
Program reshard_program(int64_t side, const char* from, const char* to) {
  std::string ops = R"(%unused = data() {name = "unused"} : f32[0]  fetch(%unused) {name = "unused"})";
  for (int i = 0; i < kMovesInARun; ++i) {
    ops += fmt::format(R"(
      %from{0} = state() {{name = "from{0}"}} : f32[{1}, {1}] @m{2}
      %to{0} = state() {{name = "to{0}"}} : f32[{1}, {1}] @m{3}
      %moved{0} = reshard(%from{0}) : f32[{1}, {1}] @m{3}
      set_state(%moved{0}) {{name = "to{0}"}})",
                       i, side, from, to);
  }
  return Program::parse("mesh @m = [p = 2] program {" + ops + "}");
}

}  // namespace

void measure_reshards(const Bench& bench) {
  struct Placement {
    const char* name;
    const char* text;
  };
  constexpr Placement kRows{"S0", "[p, _]"}, kColumns{"S1", "[_, p]"}, kWhole{"R", "[_, _]"},
      kPartial{"P", "[_, _] partial(sum: p)"};
  const std::pair<Placement, Placement> kinds[] = {
      {kRows, kWhole}, {kColumns, kWhole}, {kRows, kColumns}, {kPartial, kWhole}, {kPartial, kRows}};
  const Inputs inputs = {{"unused", Tensor(DType::F32, {0})}};
  for (const int64_t side : bench.small ? Shape{32} : Shape{32, 512, 4096}) {
    for (const auto& [from, to] : kinds) {
      Session session(Model(reshard_program(side, from.text, to.text), {.device = Device::Cuda}));
      const double time = median_microseconds(bench.small ? 1 : 21, [&] { session.run(inputs); });
      if (session.bytes_received()[0] < kMovesInARun * side * side) fail_run("a reshard was optimised away");
      bench.report({fmt::format("{}>{} {} KiB", from.name, to.name, side * side / 256), time / kMovesInARun});
    }
  }
}

}  // namespace pirogue::bench
