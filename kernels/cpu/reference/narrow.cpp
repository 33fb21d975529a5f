// The ops of ir/ops/narrow.cpp.

#include "ir/ops/narrow.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ir/ops/support.h"
#include "ir/support/file_pages.h"
#include "kernels/cpu/reference/indices.h"
#include "kernels/cpu/reference/quantizer.h"

namespace pirogue::cpu {
namespace {

// Where one column's bytes are.
template <class Byte>
struct NarrowColumn {
  NarrowColumn(const NarrowLayout& layout, Byte* matrix, int64_t column) {
    Byte* panel = matrix + column / layout.panel_width * layout.panel_bytes();
    const int64_t lane = column % layout.panel_width;
    factor = panel + lane * sizeof(float);
    scales = panel + layout.scales_at() + lane;
    zeros = panel + layout.zeros_at() + lane;
    codes = panel + layout.codes_at() + lane * layout.step_bytes();
  }

  float read_factor() const {
    float value = 0;
    std::memcpy(&value, factor, sizeof(value));
    return value;
  }

  Byte* factor;
  Byte* scales;
  Byte* zeros;
  Byte* codes;
};

// Calls `write(k, weight)` for each of a column's weights.
template <class Write>
void read_column(const NarrowLayout& layout, const uint8_t* matrix, int64_t index, const Write& write) {
  const NarrowColumn column(layout, matrix, index);
  const float factor = column.read_factor();
  const int64_t width = layout.panel_width, stride = width * layout.step_bytes();
  for (int64_t k = 0, at = layout.lead; k < layout.depth; ++k, ++at) {
    const int64_t block = at / kBlockDepth * width;
    float weight = 0;
    if (has_zero_points(layout.format)) {
      const uint8_t* codes = column.codes + at / kBlockDepth * block_bytes(layout.format) * width + at % 4;
      int code = codes[at % kBlockDepth / 8 * stride] >> (at & 4) & 15;
      if (layout.format == NarrowFormat::Blocks6)
        code += 16 * (codes[(4 + at % kBlockDepth / 16) * stride] >> (at % 16 / 4 * 2) & 3);
      weight = block_scale(column.scales[block]) *
               (static_cast<float>(code) -
                zero_point_step(layout.format) * static_cast<float>(column.zeros[block]));
    } else if (layout.format == NarrowFormat::Blocks8) {
      weight = block_scale(column.scales[block]) *
               static_cast<float>(static_cast<int8_t>(column.codes[at / 2 * stride + at % 2]));
    } else if (layout.format == NarrowFormat::I8) {
      weight = static_cast<int8_t>(column.codes[at * stride]);
    } else {
      convert_elements(column.codes + at * stride,
                       layout.format == NarrowFormat::F16 ? DType::F16 : DType::BF16, &weight, DType::F32, 1);
    }
    write(k, weight * factor);
  }
}

void require_finite(const float* x, int64_t count, const std::string& name, std::string_view format) {
  const float* bad = std::find_if_not(x, x + count, [](float value) { return std::isfinite(value); });
  if (bad == x + count) return;
  fail("{} cannot be stored as {}: it holds {}", name.empty() ? "the weight" : "'" + name + "'", format,
       std::isnan(*bad) ? "NaN" : "a value that is infinite, or too large");
}

class Quantizer {
 public:
  explicit Quantizer(const Signature& op)
      : layout_(stored_layout(op)),
        dtype_(op.operand(0).dtype),
        name_(op.attrs.string("name")),
        lies_in_rows_(axis_of(op) == 1) {}

  size_t workspace_bytes(int threads) const {
    return threads * kColumnsAtOnce * padded_depth() * sizeof(float);
  }

  // It gives a mapped file's pages back as it goes, since a table may be half as large as all the narrowed
  // weights.
  void operator()(const KernelArgs& args) const {
    constexpr int64_t kBatch = 64 * kColumnsAtOnce;
    const int64_t row_bytes = layout_.depth * static_cast<int64_t>(byte_size(dtype_));
    for (int64_t begin = 0; begin < layout_.columns; begin += kBatch) {
      const int64_t count = std::min(kBatch, layout_.columns - begin);
      args.pool.run((count + kColumnsAtOnce - 1) / kColumnsAtOnce, [&](int64_t task, int thread) {
        quantize_from(begin + task * kColumnsAtOnce, args,
                      static_cast<float*>(args.workspace) + thread * kColumnsAtOnce * padded_depth());
      });
      if (lies_in_rows_)
        release_file_pages(
            Tensor::wrap(DType::U8, {count * row_bytes}, args.in<std::byte>(0) + begin * row_bytes));
    }
  }

 private:
  // A cache line of a matrix whose depth is its dim 0 serves several columns.
  static constexpr int64_t kColumnsAtOnce = 16;

  int64_t padded_depth() const { return layout_.blocks() * kBlockDepth; }

  void quantize_from(int64_t first, const KernelArgs& args, float* columns) const {
    const int64_t count = std::min(kColumnsAtOnce, layout_.columns - first);
    const auto read = [&](int64_t at, float* to, int64_t size) {
      convert_elements(args.in<std::byte>(0) + at * byte_size(dtype_), dtype_, to, DType::F32, size);
    };
    std::fill_n(columns, count * padded_depth(), 0.F);
    for (int64_t k = 0; k < layout_.depth && !lies_in_rows_; ++k) {
      float row[kColumnsAtOnce];
      read(k * layout_.columns + first, row, count);
      for (int64_t i = 0; i < count; ++i) columns[i * padded_depth() + k] = row[i];
    }
    for (int64_t i = 0; i < count; ++i, columns += padded_depth()) {
      if (lies_in_rows_) read((first + i) * layout_.depth, columns, layout_.depth);
      require_finite(columns, layout_.depth, name_, to_string(layout_.format));
      quantize_column(layout_, columns, args.out<uint8_t>() + (first + i) * layout_.panel_bytes());
    }
  }

  NarrowLayout layout_;
  DType dtype_;
  std::string name_;
  bool lies_in_rows_;
};

Kernel bind_quantize(const Signature& op, int threads) {
  const Quantizer quantizer(op);
  return {quantizer, quantizer.workspace_bytes(threads)};
}

Kernel bind_dequantize(const Signature& op, int /*threads*/) {
  return {[layout = stored_layout(op), lies_in_rows = axis_of(op) == 1](const KernelArgs& args) {
    args.pool.run_ranges(layout.columns, grain_of(layout.depth), [&](int64_t begin, int64_t end) {
      for (int64_t column = begin; column < end; ++column) {
        read_column(layout, args.in<uint8_t>(0), column, [&](int64_t k, float weight) {
          args.out<float>()[lies_in_rows ? column * layout.depth + k : k * layout.columns + column] = weight;
        });
      }
    });
  }};
}

Kernel bind_round_weight(const Signature& op, int /*threads*/) {
  return {[from = op.operand(0).dtype, to = op.result().dtype, count = op.result().size(),
           name = op.attrs.string("name")](const KernelArgs& args) {
    constexpr int64_t kPiece = 1024;
    args.pool.run_ranges(count, kElementsPerThread, [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += kPiece) {
        const int64_t size = std::min(int64_t{kPiece}, end - begin);
        float rounded[kPiece];
        convert_elements(args.in<std::byte>(0) + begin * byte_size(from), from, args.out<uint16_t>() + begin,
                         to, size);
        convert_elements(args.out<uint16_t>() + begin, to, rounded, DType::F32, size);
        require_finite(rounded, size, name, to_string(to));
      }
    });
  }};
}

class NarrowPacker {
 public:
  explicit NarrowPacker(const Signature& op)
      : layout_(packed_layout(op)),
        stored_{layout_.format, 0, op.attrs.integer("row_depth")},
        offset_(op.attrs.integer("offset")),
        columns_(strided_offsets(op.attrs.ints("column_counts"), op.attrs.ints("column_strides"))),
        steps_(strided_offsets(op.attrs.ints("depth_counts"), op.attrs.ints("depth_strides"))),
        scale_(static_cast<float>(op.attrs.number("scale"))),
        has_factors_(op.has(2)) {
    if (op.has(1)) scales_ = strided_offsets(op.attrs.ints("column_counts"), op.attrs.ints("scales_strides"));
    for (int64_t& place : scales_) place += op.attrs.integer("scales_offset");
  }

  void operator()(const KernelArgs& args) const {
    const int64_t width = layout_.panel_width;
    args.pool.run_ranges(layout_.panels(), grain_of(layout_.panel_bytes()), [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        std::memset(args.out<uint8_t>() + panel * layout_.panel_bytes(), 0, layout_.panel_bytes());
        for (int64_t column = panel * width; column < std::min((panel + 1) * width, layout_.columns);
             ++column)
          pack_column(args, column);
      }
    });
  }

 private:
  void pack_column(const KernelArgs& args, int64_t column) const {
    const NarrowColumn to(layout_, args.out<uint8_t>(), column);
    const int64_t first = offset_ + columns_[column];
    float factor = scale_ * (scales_.empty() ? 1 : args.in<float>(1)[scales_[column]]) *
                   (has_factors_ ? args.in<float>(2)[column] : 1);
    if (is_quantized(layout_.format)) {
      const NarrowColumn from(stored_, args.in<uint8_t>(0), first / stored_.depth);
      const int64_t skipped = first % stored_.depth / kBlockDepth;
      factor *= from.read_factor();
      for (int64_t block = 0; block < layout_.blocks(); ++block) {
        to.scales[block * layout_.panel_width] = from.scales[skipped + block];
        if (has_zero_points(layout_.format))
          to.zeros[block * layout_.panel_width] = from.zeros[skipped + block];
      }
      const int64_t start = skipped * (layout_.steps() / layout_.blocks());
      copy_steps(from.codes, to.codes, [&](int64_t step) { return start + step; });
    } else {
      copy_steps(args.in<uint8_t>(0), to.codes, [&](int64_t step) { return first + steps_[step]; });
    }
    std::memcpy(to.factor, &factor, sizeof(factor));
  }

  template <class Place>
  void copy_steps(const uint8_t* from, uint8_t* to, const Place& place) const {
    const auto copy = [&, count = layout_.steps(), width = layout_.panel_width]<class Step>(Step) {
      for (int64_t step = 0; step < count; ++step)
        std::memcpy(to + step * width * sizeof(Step), from + place(step) * sizeof(Step), sizeof(Step));
    };
    layout_.step_bytes() == 1   ? copy(uint8_t{})
    : layout_.step_bytes() == 2 ? copy(uint16_t{})
                                : copy(uint32_t{});
  }

  NarrowLayout layout_;
  NarrowLayout stored_;
  int64_t offset_;
  Ints columns_;  // these three are offsets
  Ints steps_;
  Ints scales_;
  float scale_;
  bool has_factors_;
};

std::optional<Kernel> bind_narrow_embedding(const Signature& op, int /*threads*/) {
  if (op.result().dtype != DType::F32) return std::nullopt;
  const NarrowLayout layout =
      NarrowLayout::packed(op.attrs, op.attrs.integer("rows"), op.attrs.integer("depth"));
  IndexedDim rows(op, layout.columns);
  rows.wraps = false;
  return Kernel{[layout, rows, count = op.operand(0).size(), read = IndexReader(op.operand(0)),
                 padding = op.attrs.integer("padding_idx")](const KernelArgs& args) {
    args.pool.run_ranges(count, grain_of(4 * layout.depth), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        float* out = args.out<float>() + i * layout.depth;
        const int64_t id = read(args.operands[0], i),
                      row = id == padding && padding != -1 ? -1 : rows.find(id);
        if (row < 0) std::fill_n(out, layout.depth, 0.F);
        if (row >= 0)
          read_column(layout, args.in<uint8_t>(1), row, [&](int64_t k, float weight) { out[k] = weight; });
      }
    });
  }};
}

}  // namespace

void add_narrow_kernels(KernelLibrary& library) {
  library.add("quantize_blocks", bind_quantize);
  library.add("dequantize_blocks", bind_dequantize);
  library.add("round_weight", bind_round_weight);
  library.add("pack_narrow", [](const Signature& op, int) { return Kernel{NarrowPacker(op)}; });
  library.add("narrow_embedding", bind_narrow_embedding);
}

}  // namespace pirogue::cpu
