#pragma once

#include "kernels/cuda/binding.h"
#include "kernels/cuda/decoder/thin_products.h"
#include "kernels/cuda/products/method.h"

namespace pirogue::cuda {

// Nothing if the library has none.
std::optional<Method> choose_product_method(const ProductShape& shape, DType dtype, const Epilogue& epilogue,
                                            bool exact, Context& context);

// A batch of matrix products with its epilogue, by whichever kernel suits. T is a float type, or with no
// epilogue int64_t or C128.
template <class T>
class Product {
 public:
  // The epilogue's operands are stand-ins. An `exact` product is never done in TF32.
  Product(const ProductShape& shape, const Epilogue& epilogue, Context& context, bool exact = false)
      : shape_(shape) {
    if constexpr (kIsFloat)
      method_ = choose_product_method(shape, DTypeOf<T>::value, epilogue, exact, context);
  }

  size_t workspace_bytes() const { return method_ ? method_->workspace_bytes : 0; }

  // The workspace is aligned as a kernel's is.
  void enqueue(const ProductOperands& operands, void* workspace, Context& context) const {
    if constexpr (std::is_same_v<Wide<T>, float>) {
      if (launch_thin_product<T>(shape_, operands, context.multiprocessors(), context.stream())) return;
    }
    if constexpr (kIsFloat) {
      if (method_ && method_->enqueue(operands, workspace, context)) return;
      context.note_fallback(fmt::format("cuBLASLt refuses {} products of {}[{}, {}] and [{}, {}]",
                                        shape_.batch, to_string(DTypeOf<T>::value), shape_.rows, shape_.depth,
                                        shape_.depth, shape_.columns));
    }
    launch_tiled_product<T>(shape_, operands, context.stream());
  }

 private:
  static constexpr bool kIsFloat = std::is_floating_point_v<Wide<T>>;

  ProductShape shape_;
  std::optional<Method> method_;
};

}  // namespace pirogue::cuda
