#pragma once

#include "kernels/cuda/binding.h"
#include "kernels/cuda/decoder/thin_products.h"
#include "kernels/cuda/products/cublas.h"

namespace pirogue::cuda {

// A batch of matrix products with its epilogue, by whichever kernel suits. T is a float type, or with no
// epilogue int64_t or C128.
template <class T>
class Product {
 public:
  // The epilogue's operands are stand-ins. An `exact` product is never done in TF32.
  Product(const ProductShape& shape, const Epilogue& epilogue, Context& context, bool exact = false)
      : shape_(shape) {
    if constexpr (kIsFloat) {
      library_.emplace(shape, DTypeOf<T>::value, epilogue, !exact && context.precision() == Precision::TF32,
                       context);
    }
  }

  size_t workspace_bytes() const { return library_ ? library_->workspace_bytes() : 0; }

  // The workspace is aligned as a kernel's is.
  void enqueue(const ProductOperands& operands, void* workspace, Context& context) const {
    if constexpr (std::is_same_v<Wide<T>, float>) {
      if (launch_thin_product<T>(shape_, operands, context.multiprocessors(), context.stream())) return;
    }
    if constexpr (kIsFloat) {
      if (const std::optional<Epilogue> rest = library_->enqueue(operands, workspace, context)) {
        return launch_epilogue<T>(*rest, operands.out, shape_.rows * shape_.columns, shape_.columns,
                                  context.stream());
      }
      context.note_fallback(fmt::format("cuBLASLt refuses {} products of {}[{}, {}] and [{}, {}]",
                                        shape_.batch, to_string(DTypeOf<T>::value), shape_.rows, shape_.depth,
                                        shape_.depth, shape_.columns));
    }
    launch_tiled_product<T>(shape_, operands, context.stream());
  }

 private:
  static constexpr bool kIsFloat = std::is_floating_point_v<Wide<T>>;

  ProductShape shape_;
  std::optional<CublasProduct> library_;
};

// The kernel of a fused op whose sums are the product of its input and its weights. Declines all but f32, f16
// and bf16.
std::optional<Kernel> bind_as_product(const Signature& op, const ProductShape& shape, Context& context);

}  // namespace pirogue::cuda
