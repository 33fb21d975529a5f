#include "kernels/cpu/reference/library.h"

namespace pirogue {
namespace cpu {

// One line for each family of kernels in this folder and in ../numerical, in alphabetical order.
#define PIROGUE_KERNEL_FAMILIES(FAMILY) \
  FAMILY(add_n)                         \
  FAMILY(assertion)                     \
  FAMILY(attention)                     \
  FAMILY(binary)                        \
  FAMILY(box_pooling)                   \
  FAMILY(boxes)                         \
  FAMILY(conv)                          \
  FAMILY(diagonal)                      \
  FAMILY(distinct)                      \
  FAMILY(elementwise_chain)             \
  FAMILY(factorizations)                \
  FAMILY(fourier)                       \
  FAMILY(gather)                        \
  FAMILY(generate)                      \
  FAMILY(interpolate)                   \
  FAMILY(list)                          \
  FAMILY(matmul)                        \
  FAMILY(movement)                      \
  FAMILY(narrow)                        \
  FAMILY(normalize)                     \
  FAMILY(pool)                          \
  FAMILY(proposals)                     \
  FAMILY(reduce)                        \
  FAMILY(rnn)                           \
  FAMILY(sampling)                      \
  FAMILY(scan)                          \
  FAMILY(scatter)                       \
  FAMILY(search)                        \
  FAMILY(selected_rows)                 \
  FAMILY(sequence)                      \
  FAMILY(special)                       \
  FAMILY(suppression)                   \
  FAMILY(tokens)                        \
  FAMILY(unary)                         \
  /* end */

#define PIROGUE_DECLARE(family) void add_##family##_kernels(KernelLibrary& library);
PIROGUE_KERNEL_FAMILIES(PIROGUE_DECLARE)

void add_reference_kernels(KernelLibrary& library) {
#define PIROGUE_CALL(family) add_##family##_kernels(library);
  PIROGUE_KERNEL_FAMILIES(PIROGUE_CALL)
}

}  // namespace cpu

const KernelLibrary& reference_kernels() {
  static const KernelLibrary library = [] {
    KernelLibrary plain;
    cpu::add_reference_kernels(plain);
    return plain;
  }();
  return library;
}

}  // namespace pirogue
