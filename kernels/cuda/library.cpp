#include "kernels/cuda/kernel.h"

namespace pirogue::cuda {

// One line for each family of kernels in this folder, in alphabetical order.
#define PIROGUE_KERNEL_FAMILIES(FAMILY) \
  FAMILY(attention)                     \
  FAMILY(boxes)                         \
  FAMILY(conv)                          \
  FAMILY(decoder)                       \
  FAMILY(elementwise)                   \
  FAMILY(gather)                        \
  FAMILY(generate)                      \
  FAMILY(interpolate)                   \
  FAMILY(matmul)                        \
  FAMILY(movement)                      \
  FAMILY(narrow)                        \
  FAMILY(normalize)                     \
  FAMILY(optimizer)                     \
  FAMILY(pool)                          \
  FAMILY(reduce)                        \
  FAMILY(rnn)                           \
  FAMILY(sampling)                      \
  FAMILY(scan)                          \
  FAMILY(scatter)                       \
  FAMILY(search)                        \
  FAMILY(sequence)                      \
  /* end */

#define PIROGUE_DECLARE(family) void add_##family##_kernels(KernelLibrary& library);
PIROGUE_KERNEL_FAMILIES(PIROGUE_DECLARE)

const KernelLibrary& device_kernels() {
  static const KernelLibrary kernels = [] {
    KernelLibrary library;
#define PIROGUE_CALL(family) add_##family##_kernels(library);
    PIROGUE_KERNEL_FAMILIES(PIROGUE_CALL)
    return library;
  }();
  return kernels;
}

}  // namespace pirogue::cuda
