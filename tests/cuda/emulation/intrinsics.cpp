#include "tests/cuda/emulation/kernels/cuda/intrinsics.cuh"

#include <array>
#include <bit>
#include <cstring>

#include "ir/host_tensor.h"

namespace pirogue::cuda {
namespace {

constexpr unsigned kAllLanes = ~0U;

// Lane 8 * i + r gives the address of row r of matrix i. Lane 4 * g + t gets columns 2t and 2t + 1 of row g.
void load_four(uint32_t (&parts)[4], const void* row, bool transposed) {
  if (reinterpret_cast<uintptr_t>(row) % 16 != 0)
    emulation::stop("a row of ldmatrix is not aligned to 16 bytes");
  std::array<uint32_t, 4> elements;
  void* (*volatile checked_copy)(void*, const void*, size_t) = std::memcpy;
  checked_copy(elements.data(), row, sizeof(elements));
  const emulation::Offer* rows = emulation::meet_lanes(kAllLanes, elements.data(), sizeof(elements));
  const int group = emulation::place.lane / 4;
  const int pair = emulation::place.lane % 4 * 2;
  for (int i = 0; i < 4; ++i) {
    uint16_t halves[2];
    for (int j = 0; j < 2; ++j) {
      const int r = transposed ? pair + j : group;
      const int column = transposed ? group : pair + j;
      std::memcpy(&halves[j], rows[8 * i + r].bytes + 2 * column, 2);
    }
    parts[i] = halves[0] | static_cast<uint32_t>(halves[1]) << 16;
  }
}

}  // namespace

float float_from_f16(uint16_t bits) { return static_cast<float>(std::bit_cast<Half>(bits)); }
uint16_t f16_from_float(float value) { return Half(value).bits; }
uint16_t bf16_from_float(float value) { return BFloat16(value).bits; }

void load_matrices(uint32_t (&parts)[4], const void* row) { load_four(parts, row, false); }
void load_matrices_transposed(uint32_t (&parts)[4], const void* row) { load_four(parts, row, true); }

void multiply_tiles(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1, bool is_f16) {
  const std::array<uint32_t, 6> own = {a[0], a[1], a[2], a[3], b0, b1};
  const emulation::Offer* lanes = emulation::meet_lanes(kAllLanes, own.data(), sizeof(own));
  // The element at depth k of the row of A or the column of B that the lanes of `group` hold in that
  // register.
  const auto element = [&](int group, int reg, int k) {
    uint16_t bits = 0;
    std::memcpy(&bits, lanes[4 * group + k % 8 / 2].bytes + 4 * reg + 2 * (k % 2), 2);
    return is_f16 ? float_from_f16(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
  };
  const int group = emulation::place.lane / 4;
  const int pair = emulation::place.lane % 4 * 2;
  for (int k = 0; k < 16; ++k) {
    const float rows[2] = {element(group, k / 8 * 2, k), element(group, k / 8 * 2 + 1, k)};
    const float columns[2] = {element(pair, 4 + k / 8, k), element(pair + 1, 4 + k / 8, k)};
    for (int i = 0; i < 4; ++i) sums[i] += rows[i / 2] * columns[i % 2];
  }
}

}  // namespace pirogue::cuda
