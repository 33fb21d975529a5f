#include <algorithm>

#include "kernels/common/scalar_math.h"
#include "kernels/cpu/reference/support.h"
#include "kernels/cpu/streaming_store.h"

namespace pirogue::cpu {
namespace {

template <class T>
void add_pair(const T* a, const T* b, T* sums, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) sums[i] = scalar::add(a[i], b[i]);
}

template <class T>
void add_to(T* totals, const T* terms, int64_t count) {
  add_pair(totals, terms, totals, count);
}

// A block is read from every operand before it is written, so the result may be any of them.
template <class T>
void add_dense(const KernelArgs& args, int operands, int64_t size, int64_t begin, int64_t end) {
  const bool in_place =
      std::find(args.operands, args.operands + operands, args.results[0]) != args.operands + operands;
  const ResultWriter writer(in_place ? 0 : size * sizeof(T));
  std::array<T, kBlockBytes / sizeof(T)> totals;
  for (int64_t count = 0; begin < end; begin += count) {
    count = std::min(end - begin, block_length(args.out<T>() + begin, sizeof(T)));
    const T* so_far = args.in<T>(0) + begin;
    for (int i = 1; i < operands; ++i, so_far = totals.data())
      add_pair(so_far, args.in<T>(i) + begin, totals.data(), count);
    if (so_far != args.out<T>() + begin) writer.copy(args.out<T>() + begin, so_far, count * sizeof(T));
  }
}

std::optional<Kernel> bind_add_n(const Signature& op, int /*threads*/) {
  if (!adds_whole_tensors(op)) return std::nullopt;
  return for_element_type<float, double, int64_t, int32_t, Complex>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[operands = op.operand_count(), count = op.result().size()](const KernelArgs& args) {
      args.pool.run_ranges(count, kElementsPerThread, [&](int64_t begin, int64_t end) {
        add_dense<T>(args, operands, count, begin, end);
      });
    }};
  });
}

bool adds_nothing(const Tensor& tensor) {
  return tensor.is_selected_rows() ? tensor.rows().empty() : tensor.size() == 0;
}

// Fails unless the selected rows that are operand `index` stand for a tensor of `shape`.
void check_rows(const Tensor& term, size_t index, const Shape& shape) {
  const Type type = type_of(term);
  if (shape.empty() || type.shape[0] != shape[0] ||
      AxisView(type.shape, 0).inner != AxisView(shape, 0).inner) {
    fail("operand {} is {}, which does not fit the shape {}", index, to_string(type), shape_string(shape));
  }
  for (const int64_t row : term.rows()) {
    if (row < 0 || row >= shape[0]) fail("operand {} has row {}, but a height of {}", index, row, shape[0]);
  }
}

// The result as a box of the global sum.
struct Part {
  Shape global_shape;
  Ints origin;
  Ints columns;  // where each element of one of its rows lies in a global row
};

Part part_of(const Signature& op) {
  const Shape& shape = op.result().shape;
  Part part{op.attrs.ints("global_shape"), op.attrs.ints("origin")};
  if (part.origin.empty()) part = {shape, Ints(shape.size())};
  if (part.global_shape.size() != shape.size() || element_count(part.global_shape) == kDynamic) {
    fail("its global_shape does not fit {}", shape_string(shape));
  }
  const Shape strides = strides_of(part.global_shape);
  int64_t first_column = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (part.origin[dim] < 0 || part.origin[dim] > part.global_shape[dim] - shape[dim]) {
      fail("{} from {} on lies outside {}", shape_string(shape), list_string(part.origin),
           shape_string(part.global_shape));
    }
    if (dim > 0) first_column += part.origin[dim] * strides[dim];
  }
  const int64_t width = op.result().size() == 0 ? 0 : AxisView(shape, 0).inner;
  for (int64_t i = 0; i < width; ++i)
    part.columns.push_back(first_column + strided_offset(i, shape, strides));
  return part;
}

template <class T>
Tensor sum_into_dense(const Signature& op, const std::vector<Tensor>& operands) {
  const Part part = part_of(op);
  const auto width = static_cast<int64_t>(part.columns.size());
  Tensor sum(DTypeOf<T>::value, op.result().shape);
  T* totals = sum.values<T>().data();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (adds_nothing(operands[i])) continue;
    const Tensor term = converted(operands[i], sum.dtype());
    const T* values = term.values<T>().data();
    if (!term.is_selected_rows()) {
      add_to(totals, values, sum.size());
      continue;
    }
    check_rows(term, i, part.global_shape);
    const int64_t global_width = AxisView(part.global_shape, 0).inner;
    for (const int64_t global_row : term.rows()) {
      const int64_t row = global_row - part.origin[0];
      for (int64_t j = 0; row >= 0 && row < sum.shape()[0] && j < width; ++j) {
        totals[row * width + j] = scalar::add(totals[row * width + j], values[part.columns[j]]);
      }
      values += global_width;
    }
  }
  return converted(sum, op.result().dtype).with_lod(op.result().lod);
}

template <class T>
Tensor sum_into_rows(const Signature& op, const std::vector<Tensor>& operands) {
  const DType dtype = op.result().dtype;
  const auto first = std::find_if_not(operands.begin(), operands.end(), adds_nothing);
  if (first == operands.end()) return Tensor::selected_rows(Tensor(dtype, {0}), {}, operands[0].height());
  Shape shape = type_of(*first).shape;
  Ints listed;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!adds_nothing(operands[i])) check_rows(operands[i], i, shape);
    listed.insert(listed.end(), operands[i].rows().begin(), operands[i].rows().end());
  }
  Ints merged = listed;
  std::sort(merged.begin(), merged.end());
  merged.erase(std::unique(merged.begin(), merged.end()), merged.end());
  const bool repeats = merged.size() < listed.size();

  const int64_t width = AxisView(shape, 0).inner;
  shape[0] = static_cast<int64_t>(merged.size());
  Tensor sum(DTypeOf<T>::value, shape);
  int64_t next = 0;
  for (const Tensor& operand : operands) {
    const Tensor term = converted(operand, sum.dtype());
    for (size_t i = 0; i < term.rows().size(); ++i, ++next) {
      const int64_t row =
          repeats ? std::lower_bound(merged.begin(), merged.end(), term.rows()[i]) - merged.begin() : next;
      add_to(sum.values<T>().data() + row * width, term.values<T>().data() + i * width, width);
    }
  }
  return Tensor::selected_rows(converted(sum, dtype), repeats ? merged : listed, first->height());
}

template <class T>
Tensor sum_as(const Signature& op, const std::vector<Tensor>& operands) {
  return op.result().kind == ValueKind::Dense ? sum_into_dense<T>(op, operands)
                                              : sum_into_rows<T>(op, operands);
}

std::vector<Tensor> add_on_host(const Signature& op, const std::vector<Tensor>& operands) {
  const DType dtype = op.result().dtype;
  if (is_complex(dtype)) return {sum_as<Complex>(op, operands)};
  if (dtype == DType::F64) return {sum_as<double>(op, operands)};
  return {is_float(dtype) ? sum_as<float>(op, operands) : sum_as<int64_t>(op, operands)};
}

}  // namespace

void add_add_n_kernels(KernelLibrary& library) {
  library.add("add_n", bind_add_n);
  library.add_host("add_n", add_on_host);
}

}  // namespace pirogue::cpu
