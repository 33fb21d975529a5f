#include <cmath>

#include "ir/ops/routing.h"
#include "kernels/common/scalar_math.h"
#include "kernels/cpu/box_copy.h"
#include "kernels/cpu/position.h"
#include "kernels/cpu/reference/indices.h"
#include "kernels/cpu/reference/matrix_product.h"
#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

// Each thread has room in the workspace for the scores of one query.
template <class T>
struct Attention {
  int64_t batch, queries, heads, size, keys, key_heads;
  double scale;
  bool causal;
  bool has_position;
  IndexReader read;

  void operator()(const KernelArgs& args) const {
    const int64_t first =
        has_position ? checked_position(read(args.operands[3], 0), queries, keys) : keys - queries;
    args.pool.run(batch * heads, [&](int64_t task, int thread) {
      for (int64_t query = 0; query < queries; ++query) {
        attend(args, task / heads, task % heads, query, first + (causal ? query + 1 : queries),
               static_cast<T*>(args.workspace) + thread * keys);
      }
    });
  }

  void attend(const KernelArgs& args, int64_t sample, int64_t head, int64_t query, int64_t seen,
              T* scores) const {
    const int64_t at = ((sample * queries + query) * heads + head) * size;
    const int64_t key_at = (sample * keys * key_heads + head / (heads / key_heads)) * size;
    multiply_matrices<T>({1, seen, size}, {args.in<T>(0) + at, size},
                         {args.in<T>(1) + key_at, key_heads * size, true}, scores, seen);
    for (int64_t i = 0; i < seen; ++i) scores[i] *= static_cast<T>(scale);
    T largest = scores[0];
    for (int64_t i = 0; i < seen; ++i) largest = scalar::maximum(largest, scores[i]);
    double total = 0;
    for (int64_t i = 0; i < seen; ++i) total += scores[i] = std::exp(scores[i] - largest);
    for (int64_t i = 0; i < seen; ++i) scores[i] /= static_cast<T>(total);
    multiply_matrices<T>({1, size, seen}, {scores, seen}, {args.in<T>(2) + key_at, key_heads * size},
                         args.out<T>() + at, size);
  }
};

std::optional<Kernel> bind_attention(const Signature& op, int threads) {
  if (!has_one_position(op)) return std::nullopt;
  const Shape& q = op.operand(0).shape;
  const Shape& k = op.operand(1).shape;
  const double scale = attention_scale(op);
  const IndexReader read(op.has(3) ? op.operand(3) : Type{});
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    return Kernel{
        Attention<T>{q[0], q[1], q[2], q[3], k[1], k[2], scale, op.attrs.flag("causal"), op.has(3), read},
        threads * k[1] * sizeof(T)};
  });
}

std::optional<Kernel> bind_write_slice(const Signature& op, int /*threads*/) {
  if (!has_one_position(op)) return std::nullopt;
  const Type& x = op.operand(0);
  const Shape& update = op.operand(1).shape;
  const AxisView view(x.shape, op.attrs.integer("axis"));
  const BoxCopy copy(update, {0, strides_of(update)}, {0, strides_of(x.shape)}, byte_size(x.dtype));
  return Kernel{[view, copy, count = AxisView(update, op.attrs.integer("axis")).length, bytes = x.byte_size(),
                 row_bytes = view.inner * byte_size(x.dtype),
                 read = IndexReader(op.operand(2))](const KernelArgs& args) {
    const int64_t position = checked_position(read(args.operands[2], 0), count, view.length);
    copy_first_operand(args, bytes);
    copy.run(args.operands[1], args.out<std::byte>() + position * row_bytes, args.pool);
  }};
}

Kernel bind_index_check(const Signature& op, int /*threads*/) {
  return {[check = IndexCheck(op), count = op.result().size(), is_wide = op.result().dtype == DType::I64,
           read = IndexReader(op.operand(0))](const KernelArgs& args) {
    IndexedDim dim(check.size);
    dim.wraps = check.lowest < 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t given = read(args.operands[0], i);
      const int64_t place =
          check.rows < 0 ? dim.find(given) : checked_position(given, check.rows, check.size);
      is_wide ? void(args.out<int64_t>()[i] = place)
              : void(args.out<int32_t>()[i] = static_cast<int32_t>(place));
    }
  }};
}

}  // namespace

void add_attention_kernels(KernelLibrary& library) {
  library.add("attention", bind_attention);
  library.add("write_slice", bind_write_slice);
  library.add("checked_index", bind_index_check);
  library.add("checked_position", bind_index_check);
}

}  // namespace pirogue::cpu
