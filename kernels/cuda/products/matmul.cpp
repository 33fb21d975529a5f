// matmul, bmm, einsum and fused_matmul.

#include "ir/ops/fused.h"
#include "kernels/common/product_geometry.h"
#include "kernels/cuda/products/cublas.h"
#include "kernels/cuda/products/product.h"
#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {
namespace {

using enum ProductGeometry::Tensor;

// A tensor that goes through the workspace.
struct Staged {
  BoxCopy copy;
  size_t offset;
};

ProductShape shape_of(const ProductGeometry& geometry) {
  const auto layout = [&](int tensor) {
    const ProductGeometry::Matrices& matrices = geometry.tensors[tensor];
    return MatrixLayout{matrices.stride, matrices.transposed,
                        geometry.batch.empty() ? 0 : matrices.batch_strides.back()};
  };
  return {geometry.rows,
          geometry.columns,
          geometry.depth,
          layout(kX),
          layout(kY),
          layout(kOut),
          element_count(geometry.batch)};
}

template <class T>
Kernel product_kernel(const Signature& op, Context& context) {
  const ProductGeometry geometry = product_geometry(op, true);
  // An einsum of one operand multiplies it by 1.
  const Product<T> product(shape_of(geometry), {}, context, !op.has(1));
  const auto one = op.has(1) ? nullptr : context.upload(scalar_of(1, DTypeOf<T>::value).data(), sizeof(T));
  size_t workspace_bytes = product.workspace_bytes();
  std::array<std::optional<Staged>, 3> staged;
  for (const int tensor : {kX, kY, kOut}) {
    if (const auto& staging = geometry.tensors[tensor].staging) {
      const BoxCopy copy(staging->shape, staging->from, staging->to, sizeof(T));
      staged[tensor] = {copy, reserve(workspace_bytes, copy.bytes())};
    }
  }
  auto enqueue = [product, staged, one](const KernelArgs& args) {
    const auto room = [&](int tensor) {
      return static_cast<std::byte*>(args.workspace) + staged[tensor]->offset;
    };
    const auto as_matrices = [&](int tensor, const void* data) -> const void* {
      if (!staged[tensor]) return data;
      staged[tensor]->copy.enqueue(data, room(tensor), args.stream);
      return room(tensor);
    };
    product.enqueue({as_matrices(kX, args.operands[0]), as_matrices(kY, one ? one.get() : args.operands[1]),
                     staged[kOut] ? room(kOut) : args.results[0]},
                    args.workspace, args.context);
    if (staged[kOut]) staged[kOut]->copy.enqueue(room(kOut), args.results[0], args.stream);
  };
  return {std::move(enqueue), workspace_bytes};
}

std::optional<Kernel> bind_product(const Signature& op, Context& context) {
  if (op.operand_count() > 2) return std::nullopt;
  if (op.operand(0).size() == 0 || (op.has(1) && op.operand(1).size() == 0)) {
    return Kernel{[bytes = op.result().byte_size()](const KernelArgs& args) {
      check(cudaMemsetAsync(args.results[0], 0, bytes, args.stream), "cudaMemsetAsync");
    }};
  }
  return for_element_type<F16, BF16, float, double, int64_t, C128>(
      op.result().dtype, [&]<class T>(T) { return product_kernel<T>(op, context); });
}

std::optional<Kernel> bind_fused_matmul(const Signature& op, Context& context) {
  if (op.attrs.integer("panel_width") != 0 || narrow_format_of(op.attrs)) return std::nullopt;
  const Shape& x = op.operand(kInput).shape;
  const ProductShape shape = dense_product(x[0], op.result().shape[1], x[1], op.attrs.flag("transposed"));
  const Epilogue epilogue = epilogue_of(op);
  return for_element_type<F16, BF16, float>(op.result().dtype, [&]<class T>(T) {
    const Product<T> product(shape, epilogue, context);
    auto enqueue = [product, epilogue](const KernelArgs& args) {
      product.enqueue(
          {args.operands[kInput], args.operands[kWeights], args.results[0], epilogue.with_operands(args)},
          args.workspace, args.context);
    };
    return Kernel{std::move(enqueue), product.workspace_bytes()};
  });
}

}  // namespace

std::optional<Method> choose_product_method(const ProductShape& shape, DType dtype, const Epilogue& epilogue,
                                            bool exact, Context& context) {
  const bool allow_tf32 = !exact && context.precision() == Precision::TF32;
  const std::vector<MethodSource> sources = cublas_methods(shape, dtype, epilogue, allow_tf32, context);
  if (sources.empty()) return std::nullopt;
  // The library then serves only unaligned operands, which is not worth a trial.
  if (is_thin(shape, byte_size(dtype))) return sources.back()();

  std::string key = fmt::format("{} {} {} {} {}{}{}", to_string(dtype), shape.batch, shape.rows,
                                shape.columns, shape.depth, exact ? " exact" : "", describe(epilogue));
  const auto bytes_of = [&](const MatrixLayout& layout, int64_t height, int64_t width) {
    key += fmt::format(" {},{},{}", layout.stride, layout.transposed, layout.batch_stride);
    return ((shape.batch - 1) * layout.batch_stride + (layout.transposed ? width : height) * layout.stride) *
           static_cast<int64_t>(byte_size(dtype));
  };
  const int64_t x = bytes_of(shape.x, shape.rows, shape.depth),
                y = bytes_of(shape.y, shape.depth, shape.columns);
  const int64_t out = bytes_of(shape.out, shape.rows, shape.columns);
  return choose_method({key, dtype, std::max(x, y), out, epilogue}, sources, context);
}

void add_matmul_kernels(KernelLibrary& library) {
  for (const char* name : {"matmul", "bmm", "einsum"}) library.add(name, bind_product);
  library.add("fused_matmul", bind_fused_matmul);
}

}  // namespace pirogue::cuda
