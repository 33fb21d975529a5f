// The fused ops of ir/ops/decoder.cpp.

#include "ir/ops/decoder.h"

#include "ir/ops/narrow.h"
#include "kernels/cuda/binding.h"
#include "kernels/cuda/decoder/rotary.h"
#include "kernels/cuda/decoder/thin_products.h"

namespace pirogue::cuda {
namespace {

static_assert(ThinProducts::kMost == kMostJoinedProducts);

int row_length(const Signature& op) {
  const int64_t length = op.operand(0).shape.back();
  if (length > 1 << 30) fail("a row of {} elements is too long for a GPU", length);
  return static_cast<int>(length);
}

std::optional<Kernel> bind_rms_norm(const Signature& op, Context& /*context*/) {
  const int length = row_length(op);
  const auto epsilon = static_cast<float>(op.attrs.number("epsilon"));
  return for_element_type<F16, BF16, float>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[=, rows = op.result().size() / length](const KernelArgs& args) {
      launch_row_norm({args.in<float>(1), nullptr, epsilon}, args.in<T>(0), args.out<T>(), rows, length,
                      args.stream);
    }};
  });
}

std::optional<Kernel> bind_joined_products(const Signature& op, Context& context) {
  const Type& x = op.operand(kJoinedInput);
  const std::string& norm = op.attrs.string("norm");
  if (x.shape[0] > ThinProducts::kMostRows ||
      (norm != "none" && x.byte_size() > ThinProducts::kMostNormalizedBytes))
    return std::nullopt;
  ThinProducts unplaced{
      .x_stride = x.shape[1],
      .rows = static_cast<int>(x.shape[0]),
      .depth = row_length(op),
      .normalizes = norm != "none",
      .norm = {.epsilon = static_cast<float>(op.attrs.number("epsilon")), .centred = norm == "layer"},
      .gated = op.attrs.flag("gated")};
  for (int& i = unplaced.count; op.has(joined_weights(i)); ++i) {
    const int64_t columns = op.attrs.ints("columns")[i];
    unplaced.parts[i] = {.stride = x.shape[1], .columns = columns, .out_stride = columns};
  }
  if (narrow_format_of(op.attrs))
    unplaced.narrow = narrow_columns_of(NarrowLayout::packed(op.attrs, 1, x.shape[1]));
  unplaced.parts[0].epilogue = activation_of(op.attrs);
  return for_element_type<F16, BF16, float>(x.dtype, [&]<class T>(T) {
    return Kernel{[unplaced, multiprocessors = context.multiprocessors()](const KernelArgs& args) {
      ThinProducts products = unplaced;
      products.x = args.operands[kJoinedInput];
      products.norm.scale = args.in<float>(kNormScale);
      products.norm.bias = args.in<float>(kNormBias);
      for (int i = 0; i < products.count; ++i) {
        products.parts[i].weights = args.operands[joined_weights(i)];
        products.parts[i].epilogue.bias = args.operands[joined_bias(i)];
        products.parts[i].out = args.results[products.gated ? 0 : i];
      }
      launch_thin_products<T>(products, multiprocessors, args.stream);
    }};
  });
}

// Those of an op whose operand `cosines` and the next are the angles' tables, if it has them.
RotaryCopies copies_with_angles(const Signature& op, int cosines) {
  const int size = row_length(op);
  return {.size = size,
          .angle_rows = Divider(op.has(cosines) ? op.operand(cosines).size() / size : 1),
          .negates = op.attrs.flag("negates")};
}

RotaryCopies::Copy& add_copy(RotaryCopies& all, const Signature& op, int operand,
                             std::optional<int> cosines) {
  const Type& x = op.operand(operand);
  const bool turns = cosines && op.has(*cosines);
  return all.copies[all.count++] = {
             .rows = x.size() / all.size,
             .turns = turns,
             .sharing = Divider(turns ? *rows_sharing_angles(x.shape, op.operand(*cosines).shape) : 1)};
}

std::optional<Kernel> bind_rotary(const Signature& op, Context& /*context*/) {
  RotaryCopies unplaced = copies_with_angles(op, 1);
  add_copy(unplaced, op, 0, 1);
  return for_element_type<F16, BF16, float>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[unplaced](const KernelArgs& args) {
      RotaryCopies all = unplaced;
      all.copies[0].from = args.operands[0];
      all.copies[0].to = args.results[0];
      all.cosines = args.in<float>(1);
      all.sines = args.in<float>(2);
      launch_rotary_copies<T>(all, args.stream);
    }};
  });
}

std::optional<Kernel> bind_cache_write(const Signature& op, Context& /*context*/) {
  const Shape& cache = op.operand(kCachedKeys).shape;
  const int64_t tokens = op.operand(kNewKeys).shape[1];
  RotaryCopies unplaced = copies_with_angles(op, kCosines);
  unplaced.position = {{nullptr, has_wide_indices(op, kWritePosition)}, tokens, cache[1]};
  for (const int operand : {kNewKeys, kNewValues}) {
    RotaryCopies::Copy& copy =
        add_copy(unplaced, op, operand, operand == kNewKeys ? std::optional<int>(kCosines) : std::nullopt);
    copy.is_cached = true;
    copy.sample_rows = Divider(tokens * cache[2]);
    copy.cache_rows = cache[1] * cache[2];
    copy.token_rows = cache[2];
  }
  if (op.has(kQueries)) add_copy(unplaced, op, kQueries, kCosines);
  return for_element_type<F16, BF16, float>(op.result().dtype, [&]<class T>(T) {
    const auto enqueue = [unplaced, bytes = op.result().byte_size()](const KernelArgs& args) {
      for (const int cached : {kCachedKeys, kCachedValues})
        copy_bytes(args.operands[cached], args.results[cached], bytes, args.stream);
      RotaryCopies all = unplaced;
      for (int i = 0; i < all.count; ++i) {
        all.copies[i].from = args.operands[std::array{kNewKeys, kNewValues, kQueries}[i]];
        all.copies[i].to = args.results[i];
      }
      all.cosines = args.in<float>(kCosines);
      all.sines = args.in<float>(kSines);
      all.position.index.data = args.operands[kWritePosition];
      all.position.fault = args.fault;
      launch_rotary_copies<T>(all, args.stream);
    };
    return Kernel{.enqueue = enqueue, .faults = {Position::kFault}};
  });
}

}  // namespace

void add_decoder_kernels(KernelLibrary& library) {
  library.add("fused_cache_write", bind_cache_write);
  library.add("fused_products", bind_joined_products);
  library.add("fused_rms_norm", bind_rms_norm);
  library.add("fused_rotary", bind_rotary);
}

}  // namespace pirogue::cuda
