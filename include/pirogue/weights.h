#pragma once

#include <cstdint>

#include "pirogue/program.h"

namespace pirogue {

// docs/weights.md says what each costs and loses.
enum class WeightFormat : uint8_t { BF16, F16, Int8, Int4 };

enum class Narrowing : uint8_t {
  AtLoad,  // the program keeps its weights as they are, and each Model narrows them as it reads them
  Now,     // for a program that is to be saved
};

// The program with the weights of its products and embeddings in that format. It may be annotated before or
// after. A weight that is not finite, or too large for the format, is an error when it is narrowed.
Program narrow_weights(const Program& program, WeightFormat format, Narrowing when = Narrowing::AtLoad);

// The program with made-up values for the parameters that have none, as `--params random` gives them. They
// are the same every time.
Program with_random_weights(const Program& program);

}  // namespace pirogue
