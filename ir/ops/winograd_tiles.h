#pragma once

#include <algorithm>
#include <cstdint>

namespace pirogue {

// How Winograd's method cuts an axis of the output into tiles, each of which reads six inputs. A tile's
// outputs are a dilation apart, so as many tiles lie among one another.
struct WinogradTiles {
  int64_t output = 0;
  int64_t taps = 3;  // or 5
  int64_t dilation = 1;

  int64_t side() const { return 7 - taps; }
  int64_t count() const {
    const int64_t stretch = side() * dilation;
    return output / stretch * dilation + std::min(output % stretch, dilation);
  }
  int64_t first_output(int64_t tile) const { return tile / dilation * side() * dilation + tile % dilation; }
  // Of a tile that starts at `first`, those that are in the image.
  int64_t outputs_from(int64_t first) const {
    return std::min(side(), (output - first + dilation - 1) / dilation);
  }
};

}  // namespace pirogue
