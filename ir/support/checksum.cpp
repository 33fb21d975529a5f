#include "ir/support/checksum.h"

#define XXH_INLINE_ALL
#define XXH_NO_INLINE_HINTS 1  // GCC cannot obey them at -Og, which the sanitizers use
#include <xxhash.h>
#undef XXH_INLINE_ALL

#include "ir/support/file_pages.h"

namespace pirogue {

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t checksum(const Tensor& tensor) {
  constexpr size_t kPieceBytes = 4 << 20;
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (size_t at = 0; at < tensor.byte_size(); at += kPieceBytes) {
    const auto size = static_cast<int64_t>(std::min(kPieceBytes, tensor.byte_size() - at));
    const Tensor piece = Tensor::wrap(DType::U8, {size}, static_cast<const char*>(tensor.data()) + at);
    XXH3_64bits_update(&state, piece.data(), piece.byte_size());
    release_file_pages(piece);
  }
  return XXH3_64bits_digest(&state);
}

}  // namespace pirogue
