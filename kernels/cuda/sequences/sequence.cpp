#include "kernels/cuda/sequences/sequence.h"

#include "kernels/cuda/binding.h"

namespace pirogue::cuda {
namespace {

// Those of operand 0, and the table that they point to.
struct SequenceTable {
  SequenceTable(const Signature& op, Context& context) {
    const Ints& offsets = sequence_offsets(op);
    table = context.upload(offsets);
    sequences = {table.get(), static_cast<int64_t>(offsets.size()) - 1, 0};
    for (size_t i = 1; i < offsets.size(); ++i)
      sequences.longest = std::max(sequences.longest, offsets[i] - offsets[i - 1]);
  }

  std::shared_ptr<int64_t> table;
  Sequences sequences;
};

std::optional<Kernel> bind_lstm(const Signature& op, Context& context) {
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[cell = SequenceLstmCell(op), table = SequenceTable(op, context)](const KernelArgs& args) {
      launch_lstm<T>(cell, table.sequences,
                     {args.in<T>(0), args.in<T>(1), args.in<T>(2), args.in<T>(3), args.in<T>(4),
                      args.out<T>(0), args.out<T>(1)},
                     args.stream);
    }};
  });
}

std::optional<Kernel> bind_sequence_pool(const Signature& op, Context& context) {
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    return Kernel{[pooling = SequencePool(op), table = SequenceTable(op, context)](const KernelArgs& args) {
      launch_sequence_pool(pooling, table.sequences, args.in<T>(0), args.out<T>(), args.stream);
    }};
  });
}

}  // namespace

void add_sequence_kernels(KernelLibrary& library) {
  library.add("lstm", bind_lstm);
  library.add("sequence_pool", bind_sequence_pool);
}

}  // namespace pirogue::cuda
