#include <cstring>
#include <utility>

#include "ir/ops/declare.h"
#include "kernels/cpu/reference/indices.h"
#include "kernels/cpu/streaming_store.h"

namespace pirogue::cpu {
namespace {

// Fills the result with `count` slices of operand `table`. `locate(args, i)` gives the number of the slice
// that goes to place i, or -1 for zeros.
template <class Locate>
Kernel gather_slices(int table, int64_t count, size_t slice_bytes, Locate locate) {
  return {[=](const KernelArgs& args) {
    args.pool.run_ranges(count, grain_of(static_cast<int64_t>(slice_bytes)), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t slice = locate(args, i);
        std::byte* out = args.out<std::byte>() + i * slice_bytes;
        if (slice < 0) {
          std::memset(out, 0, slice_bytes);
        } else {
          std::memcpy(out, args.in<std::byte>(table) + slice * slice_bytes, slice_bytes);
        }
      }
    });
  }};
}

Kernel bind_embedding(const Signature& op, int /*threads*/) {
  const Type& weight = op.operand(1);
  IndexedDim rows(op, weight.shape[0]);
  rows.wraps = false;
  return gather_slices(1, op.operand(0).size(), weight.shape[1] * byte_size(weight.dtype),
                       [rows, read = IndexReader(op.operand(0)), padding = op.attrs.integer("padding_idx")](
                           const KernelArgs& args, int64_t i) {
                         const int64_t id = read(args.operands[0], i);
                         return id == padding && padding != -1 ? -1 : rows.find(id);
                       });
}

Kernel bind_gather(const Signature& op, int /*threads*/) {
  const AxisView view(op.operand(0).shape, op.attrs.integer("axis"));
  const int64_t count = op.operand(1).size();
  return gather_slices(0, view.outer * count, view.inner * byte_size(op.result().dtype),
                       [count, dim = IndexedDim(op, view.length), read = IndexReader(op.operand(1))](
                           const KernelArgs& args, int64_t i) {
                         const int64_t place = dim.find(read(args.operands[1], i % count));
                         return place < 0 ? -1 : i / count * dim.held + place;
                       });
}

Kernel bind_gather_nd(const Signature& op, int /*threads*/) {
  const Shape& x = op.operand(0).shape;
  const Type& index = op.operand(1);
  const CoordinateLists coordinates(op);
  const int64_t slice = element_count(std::span(x).subspan(index.shape.back()));
  return gather_slices(
      0, AxisView(index.shape, -1).outer, slice * byte_size(op.result().dtype),
      [coordinates](const KernelArgs& args, int64_t i) { return coordinates.find(args.operands[1], i); });
}

Kernel bind_take_along_axis(const Signature& op, int /*threads*/) {
  return gather_slices(0, op.result().size(), byte_size(op.result().dtype),
                       [places = PlacesAlongAxis(op)](const KernelArgs& args, int64_t i) {
                         return places.find(args.operands[1], i);
                       });
}

std::optional<Kernel> bind_one_hot(const Signature& op, int /*threads*/) {
  if (op.result().dtype != DType::F32) return std::nullopt;
  IndexedDim classes(op, op.result().shape.back());
  classes.wraps = false;
  return Kernel{
      [classes, count = op.operand(0).size(), read = IndexReader(op.operand(0))](const KernelArgs& args) {
        std::fill_n(args.out<float>(), count * classes.held, 0.0F);
        for (int64_t i = 0; i < count; ++i) {
          const int64_t place = classes.find(read(args.operands[0], i));
          if (place >= 0) args.out<float>()[i * classes.held + place] = 1;
        }
      }};
}

// Its top bit tells whether `number` lies outside [0, size). Unlike a comparison of 64 bits, this has vector
// instructions on every processor.
template <class Word>
Word outside(Word number, Word size) {
  return number | (size - 1 - number);
}

struct IndexShard {
  uint64_t total;
  uint64_t first;
  uint64_t size;
  uint64_t ignored;
};

// Computes in `Word`s, whose signed range must hold the shard's numbers. Narrow ones halve the work.
template <class Word, class T>
void localize(IndexShard shard, const T* indices, T* places, int64_t count, const ResultWriter& writer) {
  constexpr int kTopBit = 8 * sizeof(Word) - 1;
  const auto ignored = static_cast<Word>(shard.ignored);
  std::array<T, kBlockBytes / sizeof(T)> block;
  for (int64_t at = 0, length = 0; at < count; at += length) {
    length = std::min(count - at, block_length(places + at, sizeof(T)));
    // The arithmetic is too long for the processor to look far ahead by itself.
    for (int64_t ahead = at + 2 * length; ahead < std::min(at + 3 * length, count); ahead += 64 / sizeof(T))
      __builtin_prefetch(indices + ahead);
    Word invalid = 0;
    uint64_t all_bits = 0;
    for (int64_t i = 0; i < length; ++i) {
      const auto index = static_cast<Word>(indices[at + i]);
      const Word place = index - static_cast<Word>(shard.first);
      const Word kept = (outside<Word>(place, shard.size) >> kTopBit) - 1;  // all ones, or none
      block[i] = static_cast<T>(static_cast<std::make_signed_t<Word>>(ignored ^ ((place ^ ignored) & kept)));
      invalid |= outside<Word>(index, shard.total);
      all_bits |= static_cast<uint64_t>(indices[at + i]);
    }
    if ((invalid | all_bits) >> kTopBit != 0) {
      const auto is_outside = [&](T index) { return static_cast<uint64_t>(index) >= shard.total; };
      fail("the index {} is out of range for index_num {}",
           *std::find_if(indices + at, indices + at + length, is_outside), shard.total);
    }
    writer.copy(places + at, block.data(), length * sizeof(T));
  }
}

std::optional<Kernel> bind_shard_index(const Signature& op, int /*threads*/) {
  const auto attribute = [&](const char* name) { return static_cast<uint64_t>(op.attrs.integer(name)); };
  const KeptIndices kept = kept_indices(op);
  const IndexShard shard{attribute("index_num"), static_cast<uint64_t>(kept.first),
                         static_cast<uint64_t>(kept.count), attribute("ignore_value")};
  const bool is_narrow =
      std::in_range<int32_t>(shard.total) && std::in_range<int32_t>(op.attrs.integer("ignore_value"));
  return for_element_type<int64_t, int32_t>(op.result().dtype, [&]<class T>(T) {
    const auto localize_range = is_narrow ? localize<uint32_t, T> : localize<uint64_t, T>;
    return Kernel{[shard, localize_range, count = op.result().size()](const KernelArgs& args) {
      args.pool.run_ranges(count, kElementsPerThread, [&](int64_t begin, int64_t end) {
        const ResultWriter writer(args.results[0] == args.operands[0] ? 0 : count * sizeof(T));
        localize_range(shard, args.in<T>(0) + begin, args.out<T>() + begin, end - begin, writer);
      });
    }};
  });
}

std::vector<Tensor> masked_select(const Signature& /*op*/, const std::vector<Tensor>& operands) {
  const Tensor& x = operands[0];
  const Shape shape = broadcast_shapes(x.shape(), operands[1].shape());
  const Shape x_strides = broadcast_strides(x.shape(), shape);
  const Shape mask_strides = broadcast_strides(operands[1].shape(), shape);
  const auto* mask = static_cast<const uint8_t*>(operands[1].data());
  Ints chosen;
  for (int64_t i = 0, count = element_count(shape); i < count; ++i) {
    if (mask[strided_offset(i, shape, mask_strides)] != 0)
      chosen.push_back(strided_offset(i, shape, x_strides));
  }
  Tensor result = uninitialized_tensor(x.dtype(), {static_cast<int64_t>(chosen.size())});
  const size_t bytes = byte_size(x.dtype());
  for (size_t i = 0; i < chosen.size(); ++i) {
    std::memcpy(static_cast<std::byte*>(result.data()) + i * bytes,
                static_cast<const std::byte*>(x.data()) + chosen[i] * bytes, bytes);
  }
  return {result};
}

std::vector<Tensor> nonzero(const Signature& /*op*/, const std::vector<Tensor>& operands) {
  const Tensor flags = converted(operands[0], DType::Bool);
  const Shape& shape = flags.shape();
  const Shape strides = strides_of(shape);
  Ints coordinates;
  int64_t found = 0;
  for (int64_t i = 0; i < flags.size(); ++i) {
    if (static_cast<const uint8_t*>(flags.data())[i] == 0) continue;
    ++found;
    for (size_t dim = 0; dim < shape.size(); ++dim) coordinates.push_back(i / strides[dim] % shape[dim]);
  }
  return {Tensor::of({found, static_cast<int64_t>(shape.size())}, coordinates)};
}

}  // namespace

void add_gather_kernels(KernelLibrary& library) {
  library.add("embedding", bind_embedding);
  library.add("gather", bind_gather);
  library.add("index_select", bind_gather);
  library.add("gather_nd", bind_gather_nd);
  library.add("take_along_axis", bind_take_along_axis);
  library.add("one_hot", bind_one_hot);
  library.add("shard_index", bind_shard_index);
  library.add_host("masked_select", masked_select);
  library.add_host("nonzero", nonzero);
}

}  // namespace pirogue::cpu
