// Whole programs, through the public API: each time includes feeding and fetching.

#include <algorithm>
#include <chrono>

#include "bench/gpu/measures.h"
#include "examples/gpt2/model.h"
#include "ir/error.h"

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

// compare.py computes the same numbers, so no weights file is needed.
Tensor generated(uint32_t seed, const Shape& shape, float middle) {
  Tensor tensor(DType::F32, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    uint32_t bits = static_cast<uint32_t>(i) + seed * 0x3c6ef372U;
    for (int round = 0; round < 2; ++round) bits = (bits ^ (bits >> 16)) * 0x45d9f3bU;
    static_cast<float*>(tensor.data())[i] = middle + (static_cast<float>(bits >> 16) - 32768) / 0x1p20F;
  }
  return tensor;
}

gpt2::Checkpoint generated_gpt2(bool small) {
  gpt2::Checkpoint checkpoint{.layers = small ? 1 : 12, .heads = small ? 2 : 12, .longest_text = 1024};
  const int64_t width = small ? 16 : 768;
  const auto add = [&](const std::string& name, const Shape& shape, float middle = 0) {
    checkpoint.weights.emplace(name, generated(checkpoint.weights.size(), shape, middle));
  };
  const auto add_layer = [&](const std::string& name, const Shape& shape) {
    add(name + ".weight", shape, shape.size() == 1 ? 1 : 0);
    add(name + ".bias", {shape.back()});
  };
  add("wte.weight", {small ? 211 : 50257, width});
  add("wpe.weight", {checkpoint.longest_text, width});
  for (int64_t layer = 0; layer < checkpoint.layers; ++layer) {
    const std::string name = fmt::format("h.{}.", layer);
    add_layer(name + "ln_1", {width});
    add_layer(name + "attn.c_attn", {width, 3 * width});
    add_layer(name + "attn.c_proj", {width, width});
    add_layer(name + "ln_2", {width});
    add_layer(name + "mlp.c_fc", {width, 4 * width});
    add_layer(name + "mlp.c_proj", {4 * width, width});
  }
  add_layer("ln_f", {width});
  return checkpoint;
}

}  // namespace

double median_microseconds(int rounds, const std::function<void()>& work) {
  constexpr int kWarmUps = 3;  // graphs are captured during these
  std::vector<double> times;
  for (int round = -kWarmUps; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    if (round >= 0) times.push_back(time.count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

Measures measure_reshards(bool small) {
  struct Placement {
    const char* name;
    const char* text;
  };
  constexpr Placement kRows{"S0", "[p, _]"}, kColumns{"S1", "[_, p]"}, kWhole{"R", "[_, _]"},
      kPartial{"P", "[_, _] partial(sum: p)"};
  const std::pair<Placement, Placement> kinds[] = {
      {kRows, kWhole}, {kColumns, kWhole}, {kRows, kColumns}, {kPartial, kWhole}, {kPartial, kRows}};
  const Inputs inputs = {{"unused", Tensor(DType::F32, {0})}};
  Measures measures;
  for (const int64_t side : small ? Shape{32} : Shape{32, 512, 4096}) {
    for (const auto& [from, to] : kinds) {
      Session session(Model(reshard_program(side, from.text, to.text), {.device = Device::Cuda}));
      const double time = median_microseconds(small ? 1 : 21, [&] { session.run(inputs); });
      if (session.bytes_received()[0] < kMovesInARun * side * side) fail_run("a reshard was optimised away");
      measures.push_back(
          {fmt::format("{}>{} {} KiB", from.name, to.name, side * side / 256), time / kMovesInARun});
    }
  }
  return measures;
}

Measures measure_gpt2(bool small, const std::string& folder) {
  const gpt2::Checkpoint checkpoint = generated_gpt2(small);
  const int64_t length = small ? 8 : 128;
  const int rounds = small ? 1 : 51;
  gpt2::Ids prompt;
  for (int64_t id = 0; id < length; ++id) prompt.push_back(id);
  Measures measures;
  for (const auto& [name, precision] : {std::pair{"f32", Precision::F32}, {"bf16", Precision::BF16}}) {
    gpt2::Decoder decoder(checkpoint, Mesh::parse("tp=1"), checkpoint.longest_text,
                          {.device = Device::Cuda, .precision = precision});
    const auto measure = [&](const std::string& what, int64_t position, const gpt2::Ids& ids) {
      Tensor logits;
      const auto step = [&] {
        decoder.rewind(position);
        logits = decoder.append(ids);
      };
      measures.push_back({what, median_microseconds(rounds, step)});
      write_npy(logits, fmt::format("{}/{}.npy", folder, what));
    };
    measure(fmt::format("prefill {}", name), 0, prompt);
    measure(fmt::format("decode {}", name), length, {length});
  }
  return measures;
}

}  // namespace pirogue::bench
