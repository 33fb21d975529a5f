// Binds the ops of a decoder's layer, products on narrow weights, and the casts that a 16-bit cache needs.

#include <array>
#include <cstring>

#include "ir/ops/decoder.h"
#include "kernels/cpu/position.h"
#include "kernels/cpu/reference/support.h"
#include "kernels/cpu/tuned/binding.h"
#include "kernels/cpu/tuned/joined_products.h"

namespace pirogue::cpu::tuned {
namespace {

std::optional<NarrowLayout> narrow_layout_of(const Signature& op, int64_t columns) {
  if (!narrow_format_of(op.attrs)) return std::nullopt;
  return NarrowLayout::packed(op.attrs, columns, op.operand(0).shape[1]);
}

std::optional<Kernel> bind_narrow_matmul(const Signature& op, int threads) {
  if (!narrow_format_of(op.attrs) || !has_our_panels(op)) return std::nullopt;
  const Shape& x = op.operand(kInput).shape;
  const int64_t columns = op.result().shape[1];
  const JoinedProducts product(x[0], x[1], {columns}, narrow_layout_of(op, columns), false, threads);
  auto run = [&kernels = best_vector_kernels(), product,
              epilogue = EpilogueReader(op)](const KernelArgs& args) {
    const JoinedProducts::Part part{args.operands[kWeights], epilogue(args), args.out<float>()};
    product.run(kernels, args.pool, args.in<float>(kInput), {&part, 1}, args.workspace);
  };
  return Kernel{std::move(run), product.scratch_bytes()};
}

std::optional<Kernel> bind_joined_products(const Signature& op, int threads) {
  if (!has_our_panels(op)) return std::nullopt;
  const int64_t rows = op.operand(kJoinedInput).shape[0], depth = op.operand(kJoinedInput).shape[1];
  const Ints& columns = op.attrs.ints("columns");
  const bool gated = op.attrs.flag("gated");
  const JoinedProducts products(rows, depth, columns, narrow_layout_of(op, columns[0]), gated, threads);
  const int64_t normed_floats = round_up(rows * depth, kPanelColumns);
  std::vector<bool> has;
  for (int i = 0; i <= joined_bias(kMostJoinedProducts - 1); ++i) has.push_back(op.has(i));
  auto run = [=, &kernels = best_vector_kernels(), count = std::ssize(columns),
              norms = op.attrs.string("norm") != "none", centres = op.attrs.string("norm") == "layer",
              epsilon = static_cast<float>(op.attrs.number("epsilon")),
              activation = fused_activation(op.attrs)](const KernelArgs& args) {
    const auto optional = [&](int operand) { return has[operand] ? args.in<float>(operand) : nullptr; };
    const float* x = args.in<float>(kJoinedInput);
    for (int64_t at = 0; norms && at < rows * depth; at += depth) {
      if (centres)
        kernels.layer_norm(x + at, optional(kNormScale), optional(kNormBias), epsilon, depth,
                           scratch_of(args) + at);
      if (!centres) kernels.rms_norm(x + at, optional(kNormScale), epsilon, depth, scratch_of(args) + at);
    }
    std::array<JoinedProducts::Part, kMostJoinedProducts> parts{};
    for (int i = 0; i < count; ++i)
      parts[i] = {args.operands[joined_weights(i)],
                  {.bias = optional(joined_bias(i))},
                  args.out<float>(gated ? 0 : i)};
    parts[0].epilogue.activation = activation;
    products.run(kernels, args.pool, norms ? scratch_of(args) : x, std::span(parts).first(count),
                 scratch_of(args) + normed_floats);
  };
  return Kernel{std::move(run), normed_floats * sizeof(float) + products.scratch_bytes()};
}

std::optional<Kernel> bind_rms_norm(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  const int64_t length = op.result().shape.back();
  return Kernel{[=, &kernels = best_vector_kernels(), rows = op.result().size() / length, scales = op.has(1),
                 epsilon = static_cast<float>(op.attrs.number("epsilon"))](const KernelArgs& args) {
    args.pool.run_ranges(rows, grain_of(2 * length), [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * length; at < end * length; at += length)
        kernels.rms_norm(args.in<float>(0) + at, scales ? args.in<float>(1) : nullptr, epsilon, length,
                         args.out<float>() + at);
    });
  }};
}

std::optional<Kernel> bind_rotary(const Signature& op, int /*threads*/) {
  if (!all_filled_f32(op)) return std::nullopt;
  const int64_t length = op.result().shape.back();
  return Kernel{[=, &kernels = best_vector_kernels(), rows = op.result().size() / length,
                 angles = op.operand(1).size() / length,
                 sharing = rows_sharing_angles(op.result().shape, op.operand(1).shape).value(),
                 sign = op.attrs.flag("negates") ? -1.F : 1.F](const KernelArgs& args) {
    args.pool.run_ranges(rows, grain_of(2 * length), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t angle = row / sharing % angles * length;
        kernels.rotate(args.in<float>(0) + row * length, args.in<float>(1) + angle, args.in<float>(2) + angle,
                       sign, length / 2, args.out<float>() + row * length);
      }
    });
  }};
}

// With a position for each text, along dim 1.
std::optional<Kernel> bind_cache_write(const Signature& op, int /*threads*/) {
  const Type &cache = op.operand(0), &recent = op.operand(1);
  if (has_one_position(op) || op.attrs.integer("global_size") >= 0 || op.attrs.integer("axis") != 1 ||
      recent.size() == 0)
    return std::nullopt;
  return Kernel{[texts = cache.shape[0], capacity = cache.shape[1], count = recent.shape[1],
                 bytes = cache.byte_size(), read = IndexReader(op.operand(2))](const KernelArgs& args) {
    const int64_t row_bytes = bytes / texts / capacity;
    copy_first_operand(args, bytes);
    for (int64_t text = 0; text < texts; ++text) {
      const int64_t row = text * capacity + checked_position(read(args.operands[2], text), count, capacity);
      std::memcpy(args.out<std::byte>() + row * row_bytes, args.in<std::byte>(1) + text * count * row_bytes,
                  count * row_bytes);
    }
  }};
}

std::optional<Kernel> bind_half_cast(const Signature& op, int /*threads*/) {
  const DType from = op.operand(0).dtype, to = op.result().dtype;
  const bool widens = is_half(from) && to == DType::F32;
  if (!widens && (from != DType::F32 || to != DType::F16)) return std::nullopt;
  return Kernel{[=, &kernels = best_vector_kernels(), count = op.result().size()](const KernelArgs& args) {
    args.pool.run_ranges(count, kElementsPerThread, [&](int64_t begin, int64_t end) {
      if (widens)
        kernels.widen_halves(args.in<uint16_t>(0) + begin, from, end - begin, args.out<float>() + begin);
      if (!widens) kernels.round_to_f16(args.in<float>(0) + begin, end - begin, args.out<uint16_t>() + begin);
    });
  }};
}

}  // namespace

void add_decoder_kernels(KernelLibrary& library) {
  library.add("fused_matmul", bind_narrow_matmul);
  library.add("fused_products", bind_joined_products);
  library.add("fused_rms_norm", bind_rms_norm);
  library.add("fused_rotary", bind_rotary);
  library.add("write_slice", bind_cache_write);
  library.add("cast", bind_half_cast);
}

}  // namespace pirogue::cpu::tuned
