// The libFuzzer program. --target=NAME chooses the reader; libFuzzer ignores flags with two dashes.

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "tests/fuzz/mutator.h"
#include "tests/fuzz/targets.h"

namespace {

// libFuzzer's callbacks have no other way to share it.
const pirogue::fuzz::FuzzTarget* chosen_target = nullptr;

std::string_view view_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

size_t copy_out(const std::string& bytes, uint8_t* out, size_t room) {
  return std::copy_n(bytes.begin(), std::min(bytes.size(), room), out) - out;
}

}  // namespace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

int LLVMFuzzerInitialize(int* argc, char*** argv) {
  constexpr std::string_view kFlag = "--target=";
  for (int i = 1; i < *argc; ++i) {
    const std::string_view argument = (*argv)[i];
    if (argument.starts_with(kFlag))
      chosen_target = pirogue::fuzz::find_fuzz_target(argument.substr(kFlag.size()));
  }
  if (chosen_target == nullptr) {
    std::fputs("Give --target= one of:", stderr);
    for (const auto& target : pirogue::fuzz::fuzz_targets()) std::fprintf(stderr, " %s", target.name.c_str());
    std::fputs("\n", stderr);
    std::exit(2);
  }
  // libFuzzer's own limit counts wall time. This lets `ulimit -S -t` end a run in good order.
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen_target->refusal_of(view_of(data, size));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  const std::string_view input = view_of(data, size);
  if (seed % 2 == 0) {
    const std::string result = mutated(chosen_target->syntax, input, input, seed);
    if (result != input) return copy_out(result, data, room);
  }
  return LLVMFuzzerMutate(data, size, room);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* donor, size_t donor_size,
                                 uint8_t* out, size_t room, unsigned seed) {
  const std::string_view input = view_of(data, size);
  const std::string result = mutated(chosen_target->syntax, input, view_of(donor, donor_size), seed);
  return result == input ? 0 : copy_out(result, out, room);  // on 0, libFuzzer tries another mutation
}
}
