// Products and lookups on narrow weights.

#include "kernels/cuda/decoder/narrow_weights.h"

#include "ir/ops/fused.h"
#include "ir/ops/narrow.h"
#include "kernels/cuda/products/product.h"

namespace pirogue::cuda {
namespace {

static_assert(NarrowColumns::kBlocks4 == static_cast<int>(NarrowFormat::Blocks4));

template <class T>
Kernel thin_narrow_product(const Signature& op, const NarrowColumns& layout, Context& context) {
  const int64_t columns = op.result().shape[1];
  const ThinProducts unplaced{
      .x_stride = layout.depth,
      .rows = static_cast<int>(op.result().shape[0]),
      .depth = layout.depth,
      .count = 1,
      .parts = {{.columns = columns, .out_stride = columns, .epilogue = epilogue_of(op)}},
      .narrow = layout};
  return {[unplaced, multiprocessors = context.multiprocessors()](const KernelArgs& args) {
    ThinProducts products = unplaced;
    products.x = args.operands[kInput];
    products.parts[0].weights = args.operands[kWeights];
    products.parts[0].out = args.results[0];
    products.parts[0].epilogue = unplaced.parts[0].epilogue.with_operands(args);
    launch_thin_products<T>(products, multiprocessors, args.stream);
  }};
}

// The library multiplies by some of the columns at a time, which are widened just before.
template <class T>
Kernel widened_product(const Signature& op, const NarrowColumns& layout, Context& context) {
  constexpr int64_t kMostWidenedBytes = 32 << 20, kColumnUnit = 128;
  const int64_t rows = op.result().shape[0], columns = op.result().shape[1];
  const int64_t each =
      std::min(columns, divide_up(kMostWidenedBytes / sizeof(T), layout.depth * kColumnUnit) * kColumnUnit);
  const auto product_of = [&](int64_t width) {
    ProductShape shape = dense_product(rows, width, layout.depth, true);
    shape.out.stride = columns;
    return Product<T>(shape, {}, context);
  };
  const Product<T> usual = product_of(each), last = product_of((columns - 1) % each + 1);
  size_t bytes = std::max(usual.workspace_bytes(), last.workspace_bytes());
  const size_t widened_at = reserve(bytes, each * layout.depth * sizeof(T));
  auto enqueue = [=, epilogue = epilogue_of(op)](const KernelArgs& args) {
    T* widened = reinterpret_cast<T*>(static_cast<std::byte*>(args.workspace) + widened_at);
    for (int64_t first = 0; first < columns; first += each) {
      launch_column_widening<T>({layout, args.in<std::byte>(kWeights) + first * layout.column_bytes,
                                 std::min(each, columns - first)},
                                widened, args.stream);
      (first + each < columns ? usual : last)
          .enqueue({args.operands[kInput], widened, args.out<T>() + first}, args.workspace, args.context);
    }
    if (!epilogue.is_empty())
      launch_epilogue<T>(epilogue.with_operands(args), args.results[0], rows * columns, columns, args.stream);
  };
  return {std::move(enqueue), bytes};
}

std::optional<Kernel> bind_narrow_matmul(const Signature& op, Context& context) {
  if (!narrow_format_of(op.attrs)) return std::nullopt;
  const Shape& x = op.operand(kInput).shape;
  const NarrowColumns layout = narrow_columns_of(NarrowLayout::packed(op.attrs, op.result().shape[1], x[1]));
  return for_element_type<F16, BF16, float>(op.result().dtype, [&]<class T>(T) {
    return (x[0] <= ThinProducts::kMostRows ? thin_narrow_product<T> : widened_product<T>)(op, layout,
                                                                                           context);
  });
}

std::optional<Kernel> bind_narrow_embedding(const Signature& op, Context& /*context*/) {
  const int64_t rows = op.attrs.integer("rows");
  ColumnWidening unplaced{
      .layout = narrow_columns_of(NarrowLayout::packed(op.attrs, rows, op.attrs.integer("depth"))),
      .count = op.operand(0).size(),
      .ids = {nullptr, has_wide_indices(op, 0)},
      .dim = indexed_dim_of(op, rows),
      .padding = op.attrs.integer("padding_idx")};
  unplaced.dim.wraps = false;
  return for_element_type<F16, BF16, float>(op.result().dtype, [&]<class T>(T) {
    const auto enqueue = [unplaced](const KernelArgs& args) {
      ColumnWidening widening = unplaced;
      widening.ids.data = args.operands[0];
      widening.weights = args.operands[1];
      widening.fault = args.fault;
      launch_column_widening(widening, args.out<T>(), args.stream);
    };
    return Kernel{.enqueue = enqueue, .faults = {IndexedDim::kFault}};
  });
}

}  // namespace

NarrowColumns narrow_columns_of(const NarrowLayout& layout) {
  if (layout.depth > 1 << 29) fail("a column of {} weights is too long for a GPU", layout.depth);
  return {static_cast<NarrowColumns::Format>(layout.format),
          static_cast<int>(layout.lead),
          static_cast<int>(layout.depth),
          static_cast<int>(layout.zeros_at()),
          static_cast<int>(layout.codes_at()),
          layout.panel_bytes()};
}

void add_narrow_kernels(KernelLibrary& library) {
  library.add("fused_matmul", bind_narrow_matmul);
  library.add("narrow_embedding", bind_narrow_embedding);
}

}  // namespace pirogue::cuda
