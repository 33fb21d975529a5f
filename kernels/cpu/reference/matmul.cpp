// matmul, bmm and einsum, all as a batch of matrix products. A tensor whose dims do not lie as a matrix's do
// goes through the workspace.

#include <cstring>

#include "ir/ops/subscripts.h"
#include "kernels/cpu/box_copy.h"
#include "kernels/cpu/reference/matrix_product.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

constexpr int kX = 0;
constexpr int kY = 1;
constexpr int kOut = 2;

// Subscripts that play one part in the product: the batch, the rows, the columns or the depth.
struct Group {
  Shape sizes;
  std::array<Shape, 3> strides;  // in x, y and the result; 0 where one lacks the subscript

  int64_t count() const { return element_count(sizes); }
  // The one stride that steps through the whole group in a tensor, or 0 if there is none.
  int64_t merged_stride(int tensor) const {
    const Shape& own = strides[tensor];
    for (size_t dim = 1; dim < sizes.size(); ++dim) {
      if (own[dim - 1] != own[dim] * sizes[dim]) return 0;
    }
    return own.empty() ? 1 : own.back();
  }
};

struct Groups {
  Group batch, rows, columns, depth;
};

Groups group_subscripts(const Signature& op) {
  Subscripts subscripts = subscripts_of(op);
  subscripts.operands.resize(2);
  const std::array<std::string, 3> terms = {subscripts.operands[0], subscripts.operands[1],
                                            subscripts.result};
  const std::array<Shape, 3> shapes = {op.operand(0).shape, op.has(1) ? op.operand(1).shape : Shape{},
                                       op.result().shape};
  const std::string names = terms[kOut] + terms[kX] + terms[kY];
  Groups groups;
  for (size_t at = 0; at < names.size(); ++at) {
    if (names.find(names[at]) != at) continue;
    int64_t size = 1;
    std::array<int64_t, 3> strides{};
    for (const int tensor : {kX, kY, kOut}) {
      for (size_t dim = 0; dim < terms[tensor].size(); ++dim) {
        if (terms[tensor][dim] != names[at] || shapes[tensor][dim] == 1) continue;
        size = shapes[tensor][dim];
        strides[tensor] += strides_of(shapes[tensor])[dim];
      }
    }
    if (size == 1) continue;
    Group& group = at >= terms[kOut].size() ? groups.depth
                   : strides[kY] == 0       ? groups.rows
                   : strides[kX] == 0       ? groups.columns
                                            : groups.batch;
    group.sizes.push_back(size);
    for (const int tensor : {kX, kY, kOut}) group.strides[tensor].push_back(strides[tensor]);
  }
  return groups;
}

// One of the three tensors as a batch of matrices.
struct Matrices {
  Shape batch_strides;
  int64_t stride = 1;
  bool transposed = false;
  std::optional<BoxCopy> staging;  // to the workspace, or for the result from it
  size_t workspace_offset = 0;
};

Matrices as_matrices(int tensor, const Group& batch, const Group& rows, const Group& columns,
                     size_t element_bytes, size_t& workspace_bytes) {
  const int64_t down = rows.merged_stride(tensor);
  const int64_t across = columns.merged_stride(tensor);
  if (across == 1 && down > 0) return {batch.strides[tensor], rows.count() == 1 ? columns.count() : down};
  if (down == 1 && across > 0 && tensor != kOut) return {batch.strides[tensor], across, true};

  Shape shape;
  BoxCopy::Side own;
  for (const Group* group : {&batch, &rows, &columns}) {
    shape.insert(shape.end(), group->sizes.begin(), group->sizes.end());
    own.strides.insert(own.strides.end(), group->strides[tensor].begin(), group->strides[tensor].end());
  }
  const BoxCopy::Side packed{0, strides_of(shape)};
  Matrices matrices{{packed.strides.begin(), packed.strides.begin() + batch.sizes.size()}, columns.count()};
  matrices.staging = tensor == kOut ? BoxCopy(shape, packed, own, element_bytes)
                                    : BoxCopy(shape, own, packed, element_bytes);
  matrices.workspace_offset = workspace_bytes;
  workspace_bytes += element_count(shape) * element_bytes;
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
  const Groups groups = group_subscripts(op);
  const size_t bytes = byte_size(op.result().dtype);
  size_t workspace = 0;
  Product product{multiply,
                  bytes,
                  groups.batch.sizes,
                  {groups.rows.count(), groups.columns.count(), groups.depth.count()},
                  {as_matrices(kX, groups.batch, groups.rows, groups.depth, bytes, workspace),
                   as_matrices(kY, groups.batch, groups.depth, groups.columns, bytes, workspace),
                   as_matrices(kOut, groups.batch, groups.rows, groups.columns, bytes, workspace)}};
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
