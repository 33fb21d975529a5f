#pragma once

#include <string_view>

#include "pirogue/tensor.h"

namespace pirogue {

// Lines of block letters on white. On noise a text detector's output is zero everywhere, and would prove
// little.
inline Tensor page_of_text(int64_t height) {
  constexpr int64_t kWidth = 128;
  const std::string_view strokes[] = {"# # ### #   ### ### ", "# # #   #   # #  #  ", "### ##  #   # #  #  ",
                                      "# # #   #   # #  #  ", "# # ### ### ###  #  "};
  Tensor image(DType::F32, {1, 3, height, kWidth});
  const std::span<float> pixels = image.values<float>();
  for (size_t at = 0; at < pixels.size(); ++at) {
    const size_t row = at / kWidth % height / 3 % 11;
    const size_t column = at % kWidth / 3;
    pixels[at] = row >= 6 && strokes[row - 6][column % 20] == '#' ? -2 : 2;
  }
  return image;
}

}  // namespace pirogue
