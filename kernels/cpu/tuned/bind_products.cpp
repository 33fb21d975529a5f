// Binds the ops that run on the register tile: the fused ops and their packing, matmul and attention.

#include <cmath>

#include "ir/ops/separable.h"
#include "kernels/common/op_reading.h"
#include "kernels/cpu/position.h"
#include "kernels/cpu/reference/support.h"
#include "kernels/cpu/tuned/attention.h"
#include "kernels/cpu/tuned/batched_matmul.h"
#include "kernels/cpu/tuned/binding.h"
#include "kernels/cpu/tuned/separable.h"
#include "kernels/cpu/tuned/winograd.h"

namespace pirogue::cpu::tuned {
namespace {

std::optional<Kernel> bind_pack_matrix(const Signature& op, int /*threads*/) {
  if (!has_our_panels(op)) return std::nullopt;
  const Shape& x = op.operand(0).shape;
  const bool transposed = op.attrs.flag("transposed");
  return Kernel{[&kernels = best_vector_kernels(), transposed, count = x[0], depth = x[transposed ? 2 : 1],
                 columns = x[transposed ? 1 : 2]](const KernelArgs& args) {
    for (int64_t matrix = 0; matrix < count; ++matrix) {
      const float* source = args.in<float>(0) + matrix * depth * columns;
      pack_matrix(kernels, args.pool,
                  transposed ? MatrixView{source, 1, depth} : MatrixView{source, columns, 1}, depth, columns,
                  args.out<float>() + matrix * packed_floats(depth, columns));
    }
  }};
}

std::optional<Kernel> bind_pack_winograd(const Signature& op, int /*threads*/) {
  if (!has_our_panels(op)) return std::nullopt;
  return Kernel{[filter = op.operand(0).shape](const KernelArgs& args) {
    WinogradConvolution::transform_filters(args.pool, args.in<float>(0), filter[0], filter[1], filter[2],
                                           args.out<float>());
  }};
}

std::optional<Kernel> bind_unpacked_matmul(const Signature& op, int threads) {
  if (!all_filled_f32(op)) return std::nullopt;
  const Shape& x = op.operand(kInput).shape;
  auto run = [&kernels = best_vector_kernels(), epilogue = EpilogueReader(op), rows = x[0], depth = x[1],
              columns = op.result().shape[1],
              transposed = op.attrs.flag("transposed")](const KernelArgs& args) {
    const float* weights = args.in<float>(kWeights);
    gemm(kernels, args.pool, args.in<float>(kInput), rows,
         PlainMatrix(transposed ? MatrixView{weights, 1, depth} : MatrixView{weights, columns, 1}), depth,
         columns, epilogue(args), args.out<float>(), scratch_of(args));
  };
  return Kernel{std::move(run), scratch_bytes(threads, MatrixSource::kScratchFloats)};
}

std::optional<Kernel> bind_fused_matmul(const Signature& op, int threads) {
  if (narrow_format_of(op.attrs)) return std::nullopt;
  if (op.attrs.integer("panel_width") == 0) return bind_unpacked_matmul(op, threads);

  if (!has_our_panels(op)) return std::nullopt;
  const Shape& x = op.operand(kInput).shape;
  return Kernel{[&kernels = best_vector_kernels(), epilogue = EpilogueReader(op), rows = x[0], depth = x[1],
                 columns = op.result().shape[1]](const KernelArgs& args) {
    gemm(kernels, args.pool, args.in<float>(kInput), rows, {args.in<float>(kWeights), depth, columns},
         epilogue(args), args.out<float>());
  }};
}

// A band of the padded image is copied, whose size a huge padding would overflow.
void check_padded_size(const ConvolutionShape& shape) {
  const int64_t height = shape.down.reach(shape.down.output), width = shape.across.reach(shape.across.output);
  if (static_cast<double>(height) * static_cast<double>(width) * static_cast<double>(shape.input_channels) >
      0x1p48)
    fail("with its padding the image has {} by {} pixels, which is too large", height, width);
}

std::optional<Kernel> bind_fused_conv(const Signature& op, int threads) {
  if (!has_our_panels(op)) return std::nullopt;
  const ConvolutionShape shape = convolution_shape(fused_conv_geometry(op));
  check_padded_size(shape);
  const Convolution direct(best_vector_kernels(), shape);
  std::optional<WinogradConvolution> winograd;
  if (op.has(kWinogradWeights)) winograd.emplace(best_vector_kernels(), shape, threads);
  const int64_t scratch =
      std::max(direct.scratch_floats_per_thread(), winograd ? winograd->scratch_floats_per_thread() : 0);
  auto run = [direct, winograd, epilogue = EpilogueReader(op)](const KernelArgs& args) {
    const float* x = args.in<float>(kInput);
    float* y = args.out<float>();
    if (winograd &&
        winograd->run(args.pool, x, args.in<float>(kWinogradWeights), epilogue(args), y, scratch_of(args)))
      return;
    direct.run(args.pool, x, args.in<float>(kWeights), epilogue(args), y, scratch_of(args));
  };
  return Kernel{std::move(run), scratch_bytes(threads, scratch)};
}

Kernel bind_fused_depthwise(const Signature& op, int /*threads*/) {
  return {[&kernels = best_vector_kernels(), shape = convolution_shape(fused_conv_geometry(op)),
           epilogue = EpilogueReader(op)](const KernelArgs& args) {
    depthwise_convolution(kernels, args.pool, shape, args.in<float>(kInput), args.in<float>(kWeights),
                          epilogue(args), args.out<float>());
  }};
}

Kernel bind_separable(const Signature& op, int threads) {
  std::vector<std::pair<int, EpilogueReader>> readers;
  ConvolutionShape depthwise;
  for (const SeparableStage& stage : separable_stages(op)) {
    readers.emplace_back(stage.first, EpilogueReader(stage.op));
    if (stage.first == kStageOperands) depthwise = convolution_shape(fused_conv_geometry(stage.op));
  }
  const SeparableConvolution conv(depthwise, op.operand(kInput).shape.back(), op.result().shape.back(),
                                  readers[0].first == 0, readers.back().first > kStageOperands, threads);
  auto run = [conv, readers](const KernelArgs& args) {
    std::array<SeparableConvolution::Stage, kSeparableStages> stages;
    for (const auto& [first, epilogue] : readers)
      stages[first / kStageOperands] = {
          args.in<float>(first + kWeights),
          epilogue({args.operands + first, args.results, args.workspace, args.pool})};
    conv.run(args.pool, args.in<float>(kInput), stages, args.out<float>(), scratch_of(args));
  };
  return {std::move(run), scratch_bytes(1, conv.scratch_floats())};
}

// Where the matrix for item `index` of the result starts in an operand whose batch dims broadcast.
int64_t matrix_offset(const Shape& operand, const Shape& result, int64_t index) {
  int64_t offset = 0;
  int64_t stride = operand.rbegin()[0] * operand.rbegin()[1];
  for (size_t dim = 2; dim < operand.size(); ++dim) {
    offset += index % result.rbegin()[dim] % operand.rbegin()[dim] * stride;
    stride *= operand.rbegin()[dim];
    index /= result.rbegin()[dim];
  }
  return offset;
}

std::optional<Kernel> bind_matmul(const Signature& op, int threads) {
  const Shape& x = op.operand(0).shape;
  const Shape& y = op.operand(1).shape;
  const Shape& result = op.result().shape;
  if (!all_filled_f32(op) || x.size() < 2 || y.size() < 2) return std::nullopt;
  const auto flag = [&](const char* name) { return op.attrs.has(name) && op.attrs.flag(name); };
  BatchedMatmul product{.rows = result.rbegin()[1],
                        .depth = x.rbegin()[flag("transpose_x") ? 1 : 0],
                        .columns = result.back(),
                        .transpose_a = flag("transpose_x"),
                        .transpose_b = flag("transpose_y")};
  for (int64_t item = 0; item < op.result().size() / (product.rows * product.columns); ++item) {
    product.items.push_back({matrix_offset(x, result, item), matrix_offset(y, result, item)});
  }
  auto run = [&kernels = best_vector_kernels(), product](const KernelArgs& args) {
    product.run(kernels, args.pool, args.in<float>(0), args.in<float>(1), args.out<float>(),
                scratch_of(args));
  };
  return Kernel{std::move(run), scratch_bytes(threads, product.scratch_floats_per_thread())};
}

std::optional<Kernel> bind_attention_part(const Signature& op, int threads) {
  if (!all_filled_f32(op, 3)) return std::nullopt;
  const Shape &q = op.operand(0).shape, &k = op.operand(1).shape, &seen = op.operand(3).shape;
  const Attention shape{q[0], q[2], k[1], q[3], k[2], q[4], static_cast<float>(attention_scale(op))};
  auto run =
      [&kernels = best_vector_kernels(),
       part = AttentionPart{shape, op.attrs.ints("ends"), q[1], seen[0], seen[1]}](const KernelArgs& args) {
        part.run(kernels, args.pool, args.in<float>(0), args.in<float>(1), args.in<float>(2),
                 args.in<int64_t>(3), args.out<float>(0), args.out<float>(1), scratch_of(args));
      };
  return Kernel{std::move(run), scratch_bytes(threads, shape.scratch_floats_per_thread())};
}

std::optional<Kernel> bind_attention(const Signature& op, int threads) {
  if (!all_filled_f32(op, op.def->has(kInternal) ? 1 : 3)) return std::nullopt;
  const Shape& q = op.operand(0).shape;
  const Shape& k = op.operand(1).shape;
  const Attention attention{.batch = q[0],
                            .queries = q[1],
                            .capacity = k[1],
                            .heads = q[2],
                            .key_heads = k[2],
                            .depth = q[3],
                            .scale = static_cast<float>(attention_scale(op)),
                            .causal = op.attrs.flag("causal"),
                            .cache_type = op.operand(1).dtype};
  const int64_t positions = op.has(3) ? op.operand(3).size() : 0,
                floats = round_up(attention.scratch_floats(threads), 2);
  auto run = [=, &kernels = best_vector_kernels(),
              read = IndexReader(op.has(3) ? op.operand(3) : Type{})](const KernelArgs& args) {
    const std::span keys(reinterpret_cast<int64_t*>(scratch_of(args) + floats), attention.batch);
    for (int64_t text = 0; text < attention.batch; ++text) {
      keys[text] = positions == 0 ? attention.capacity
                                  : checked_position(read(args.operands[3], text % positions),
                                                     attention.queries, attention.capacity) +
                                        attention.queries;
    }
    attention.run(kernels, args.pool, args.in<float>(0), args.operands[1], args.operands[2], keys,
                  args.out<float>(), scratch_of(args));
  };
  return Kernel{std::move(run), floats * sizeof(float) + attention.batch * sizeof(int64_t)};
}

}  // namespace

void add_product_kernels(KernelLibrary& library) {
  library.add("pack_matrix", bind_pack_matrix);
  library.add("pack_winograd", bind_pack_winograd);
  library.add("fused_matmul", bind_fused_matmul);
  library.add("fused_conv2d", bind_fused_conv);
  library.add("fused_depthwise_conv2d", bind_fused_depthwise);
  library.add("fused_separable_conv2d", bind_separable);
  library.add("matmul", bind_matmul);
  library.add("bmm", bind_matmul);
  library.add("attention", bind_attention);
  library.add("fused_attention", bind_attention);
  library.add("attention_part", bind_attention_part);
}

}  // namespace pirogue::cpu::tuned
