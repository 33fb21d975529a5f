// Recurrent layers over padded batches: one product for the inputs of all steps, and then a launch for each.

#include "kernels/cuda/sequences/rnn.h"

#include "ir/ops/recurrent.h"
#include "kernels/cuda/products/product.h"
#include "kernels/cuda/runtime/status.h"

namespace pirogue::cuda {
namespace {

template <class T>
class Rnn {
 public:
  Rnn(const Signature& op, Context& context)
      : rnn_(rnn_geometry(op)),
        wide_lengths_(has_wide_indices(op, RnnGeometry::kLengths)),
        first_product_(input_product(rnn_.inputs, context)),
        later_product_(input_product(width(), context)),
        workspace_bytes_(std::max(first_product_.workspace_bytes(), later_product_.workspace_bytes())),
        lengths_offset_(reserve(workspace_bytes_, rnn_.batch * sizeof(int64_t))),
        spare_offset_(reserve(workspace_bytes_, rnn_.layers > 1 ? output_bytes() : 0)) {
    for (int64_t direction = 0; direction < rnn_.directions; ++direction)
      gates_offsets_[direction] = reserve(workspace_bytes_, rows() * rnn_.gates() * rnn_.hidden * sizeof(T));
  }

  size_t workspace_bytes() const { return workspace_bytes_; }

  void operator()(const KernelArgs& args) const {
    auto* workspace = static_cast<std::byte*>(args.workspace);
    auto* lengths = reinterpret_cast<int64_t*>(workspace + lengths_offset_);
    launch_rnn_lengths({args.operands[RnnGeometry::kLengths], wide_lengths_}, lengths, rnn_.batch, rnn_.steps,
                       args.fault, args.stream);
    const bool is_lstm = rnn_.mode == RnnGeometry::Mode::Lstm;
    const int64_t state_size = rnn_.batch * rnn_.hidden;
    const int64_t state_bytes = rnn_.cells() * state_size * sizeof(T);
    copy_bytes(args.operands[RnnGeometry::kHidden], args.results[1], state_bytes, args.stream);
    if (is_lstm) copy_bytes(args.operands[RnnGeometry::kCell], args.results[2], state_bytes, args.stream);
    if (output_bytes() == 0) return;

    RnnLayer<T> layer{rnn_.steps,
                      rnn_.batch,
                      rnn_.hidden,
                      static_cast<int>(rnn_.gates()),
                      rnn_.mode == RnnGeometry::Mode::Relu,
                      static_cast<int>(rnn_.directions)};
    layer.lengths = lengths;
    const T* input = args.in<T>(RnnGeometry::kInput);
    for (int64_t index = 0; index < rnn_.layers; ++index) {
      // Layers take turns with the two buffers, so that the last writes the result.
      layer.output =
          (rnn_.layers - index) % 2 == 1 ? args.out<T>(0) : reinterpret_cast<T*>(workspace + spare_offset_);
      check(cudaMemsetAsync(layer.output, 0, output_bytes(), args.stream), "cudaMemsetAsync");
      for (int64_t direction = 0; direction < rnn_.directions; ++direction) {
        const int64_t cell = index * rnn_.directions + direction;
        const int weight = rnn_.weight(cell), bias = rnn_.bias(cell);
        T* gates = reinterpret_cast<T*>(workspace + gates_offsets_[direction]);
        (index == 0 ? first_product_ : later_product_)
            .enqueue({input, args.operands[weight], gates, {.bias = args.operands[bias]}}, workspace,
                     args.context);
        layer.directions[direction] = {gates,
                                       args.in<T>(weight + 1),
                                       args.in<T>(bias + 1),
                                       args.in<T>(RnnGeometry::kHidden) + cell * state_size,
                                       args.out<T>(1) + cell * state_size,
                                       is_lstm ? args.out<T>(2) + cell * state_size : nullptr};
      }
      launch_rnn_layer(layer, args.stream);
      input = layer.output;
    }
  }

 private:
  int64_t rows() const { return rnn_.steps * rnn_.batch; }
  int64_t width() const { return rnn_.directions * rnn_.hidden; }
  size_t output_bytes() const { return rows() * width() * sizeof(T); }

  Product<T> input_product(int64_t inputs, Context& context) const {
    return {dense_product(rows(), rnn_.gates() * rnn_.hidden, inputs, true),
            {.bias = stand_in_address()},
            context};
  }

  RnnGeometry rnn_;
  bool wide_lengths_;
  Product<T> first_product_;
  Product<T> later_product_;
  size_t workspace_bytes_;
  size_t lengths_offset_;
  size_t spare_offset_;
  size_t gates_offsets_[2] = {};
};

std::optional<Kernel> bind_rnn(const Signature& op, Context& context) {
  return for_element_type<float, double>(op.result().dtype, [&]<class T>(T) {
    const Rnn<T> rnn(op, context);
    return Kernel{rnn, rnn.workspace_bytes(), {"a sequence length is {0}, but x has {1} steps"}};
  });
}

}  // namespace

void add_rnn_kernels(KernelLibrary& library) { library.add("rnn", bind_rnn); }

}  // namespace pirogue::cuda
