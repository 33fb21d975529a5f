#pragma once

// How a matrix of narrow weights lies in memory. The passes and every back end agree on it.

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/op_def.h"

namespace pirogue {

// The first three hold a program's own numbers. The others are quantised, in blocks along the depth.
enum class NarrowFormat : uint8_t { BF16, F16, I8, Blocks8, Blocks6, Blocks4 };

std::string_view to_string(NarrowFormat format);
// What the attribute `format` names; nothing if the op has none, or it is empty.
std::optional<NarrowFormat> narrow_format_of(const Attrs& attrs);
constexpr bool is_quantized(NarrowFormat format) { return format >= NarrowFormat::Blocks8; }

inline constexpr int64_t kBlockDepth = 32;

// A block's scale is a byte: four bits of exponent and four of mantissa, from 2^-16 to just under 1. These
// make a float's bits of it.
inline constexpr int kBlockScaleShift = 19;
inline constexpr int32_t kBlockScaleBias = 111 << 23;
float block_scale(uint8_t code);
// A block of four or six bits also has a zero point: a byte that spans its codes.
constexpr bool has_zero_points(NarrowFormat format) { return format > NarrowFormat::Blocks8; }
constexpr float zero_point_step(NarrowFormat format) {
  return format == NarrowFormat::Blocks6 ? 1.F / 4 : 1.F / 16;
}
constexpr int64_t block_bytes(NarrowFormat format) {
  return format == NarrowFormat::Blocks4 ? 16 : format == NarrowFormat::Blocks6 ? 24 : 32;
}

// A weight is its column's factor * its block's scale * (its code - its block's zero point), as far as the
// format has those. The columns come in panels. A panel has an f32 factor for each, then a scale for each
// block of each, then the zero points, and then the codes, a step of each column in turn. A step is one
// weight; but two in Blocks8, and eight in Blocks4, whose byte i has weight i in its low half and weight i +
// 4 in its high one. A block of Blocks6 has four such steps, and then two with the top bits: pair j of byte i
// is that of weight 4j + i of the step's sixteen.
struct NarrowLayout {
  NarrowFormat format;
  int64_t columns;
  int64_t depth;
  int64_t lead = 0;  // how many weights of the first block come before the first that counts
  int64_t panel_width = 1;
  int64_t alignment = 1;  // of the codes, and of the panels

  // As a product reads it on a target with that `panel_width`.
  static NarrowLayout packed(NarrowFormat format, int64_t columns, int64_t depth, int64_t lead,
                             int64_t panel_width);
  // The same, from the attributes `format`, `lead` and `panel_width`.
  static NarrowLayout packed(const Attrs& attrs, int64_t columns, int64_t depth);

  int64_t blocks() const { return is_quantized(format) ? (lead + depth + kBlockDepth - 1) / kBlockDepth : 0; }
  int64_t step_bytes() const { return format == NarrowFormat::I8 ? 1 : has_zero_points(format) ? 4 : 2; }
  int64_t steps() const {
    return is_quantized(format) ? blocks() * block_bytes(format) / step_bytes() : depth;
  }

  // Within a panel, in bytes.
  int64_t scales_at() const { return 4 * panel_width; }
  int64_t zeros_at() const { return scales_at() + blocks() * panel_width; }
  int64_t codes_at() const {
    return aligned(zeros_at() + (has_zero_points(format) ? blocks() * panel_width : 0));
  }
  int64_t panel_bytes() const { return aligned(codes_at() + steps() * step_bytes() * panel_width); }
  // Wide ones come in pairs, since a register tile may span two.
  int64_t panels() const {
    return panel_width == 1 ? columns : (columns + 2 * panel_width - 1) / (2 * panel_width) * 2;
  }
  Type type() const { return {DType::U8, {panels(), panel_bytes()}}; }

 private:
  int64_t aligned(int64_t bytes) const { return (bytes + alignment - 1) / alignment * alignment; }
};

// That of what `quantize_blocks` gives, or `dequantize_blocks` takes: a row of bytes for each column.
NarrowLayout stored_layout(const Signature& op);
// That of what `pack_narrow` gives.
NarrowLayout packed_layout(const Signature& op);

// The offsets that a list of (count, stride) pairs goes through, the first pair being the outermost.
Ints strided_offsets(const Ints& counts, const Ints& strides);

}  // namespace pirogue
