#include <cstring>

#include "kernels/common/product_geometry.h"
#include "kernels/cpu/box_copy.h"
#include "kernels/cpu/reference/matrix_product.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

using enum ProductGeometry::Tensor;

// One of the three tensors as a batch of matrices.
struct Matrices {
  Shape batch_strides;
  int64_t stride = 1;
  bool transposed = false;
  std::optional<BoxCopy> staging;  // to the workspace, or for the result from it
  size_t workspace_offset = 0;
};

Matrices as_matrices(const ProductGeometry::Matrices& planned, size_t element_bytes,
                     size_t& workspace_bytes) {
  Matrices matrices{planned.batch_strides, planned.stride, planned.transposed};
  if (const auto& staging = planned.staging) {
    matrices.staging = BoxCopy(staging->shape, staging->from, staging->to, element_bytes);
    matrices.workspace_offset = workspace_bytes;
    workspace_bytes += matrices.staging->bytes();
  }
  return matrices;
}

struct Product {
  decltype(&multiply_matrices<float>) multiply;
  size_t element_bytes;
  Shape batch;
  ProductSize size;
  std::array<Matrices, 3> tensors;
  std::optional<Tensor> one;  // stands for y in an einsum of one operand

  void operator()(const KernelArgs& args) const {
    auto* workspace = static_cast<std::byte*>(args.workspace);
    const auto staged = [&](const Matrices& matrices, const void* data) {
      if (!matrices.staging) return static_cast<const std::byte*>(data);
      matrices.staging->run(data, workspace + matrices.workspace_offset, args.pool);
      return static_cast<const std::byte*>(workspace + matrices.workspace_offset);
    };
    const std::byte* x = staged(tensors[kX], args.operands[0]);
    const std::byte* y = staged(tensors[kY], one ? one->data() : args.operands[1]);
    const Matrices& result = tensors[kOut];
    std::byte* out = result.staging ? workspace + result.workspace_offset : args.out<std::byte>();
    // Threads take runs of columns, so that they share even a single row.
    args.pool.run_ranges(element_count(batch) * size.columns, grain_of(size.rows * size.depth / 4),
                         [&](int64_t begin, int64_t end) { multiply_columns(x, y, out, begin, end); });
    if (result.staging) result.staging->run(out, args.results[0], args.pool);
  }

  void multiply_columns(const std::byte* x, const std::byte* y, std::byte* out, int64_t begin,
                        int64_t end) const {
    while (begin < end) {
      const int64_t first = begin % size.columns;
      const int64_t count = std::min(end - begin, size.columns - first);
      const auto offset = [&](int tensor, int64_t column) {
        const Matrices& matrices = tensors[tensor];
        return (strided_offset(begin / size.columns, batch, matrices.batch_strides) +
                column * (matrices.transposed ? matrices.stride : 1)) *
               element_bytes;
      };
      multiply({size.rows, count, size.depth},
               {x + offset(kX, 0), tensors[kX].stride, tensors[kX].transposed},
               {y + offset(kY, first), tensors[kY].stride, tensors[kY].transposed}, out + offset(kOut, first),
               tensors[kOut].stride);
      begin += count;
    }
  }
};

Kernel bind_with(const Signature& op, decltype(Product::multiply) multiply) {
  if (op.operand(0).size() == 0 || (op.has(1) && op.operand(1).size() == 0)) {
    return {[bytes = op.result().byte_size()](const KernelArgs& args) {
      std::memset(args.results[0], 0, bytes);
    }};
  }
  const ProductGeometry geometry = product_geometry(op, false);
  const size_t bytes = byte_size(op.result().dtype);
  size_t workspace = 0;
  Product product{multiply,
                  bytes,
                  geometry.batch,
                  {geometry.rows, geometry.columns, geometry.depth},
                  {as_matrices(geometry.tensors[kX], bytes, workspace),
                   as_matrices(geometry.tensors[kY], bytes, workspace),
                   as_matrices(geometry.tensors[kOut], bytes, workspace)}};
  if (!op.has(1)) product.one = scalar_of(1, op.result().dtype);
  return {std::move(product), workspace};
}

std::optional<Kernel> bind_product(const Signature& op, int /*threads*/) {
  if (op.operand_count() > 2) return std::nullopt;
  return for_element_type<float, double, int64_t, Complex>(
      op.result().dtype, [&](auto zero) { return bind_with(op, multiply_matrices<decltype(zero)>); });
}

}  // namespace

void add_matmul_kernels(KernelLibrary& library) {
  for (const char* name : {"matmul", "bmm", "einsum"}) library.add(name, bind_product);
}

}  // namespace pirogue::cpu
