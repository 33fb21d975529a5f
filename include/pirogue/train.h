#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pirogue/program.h"

namespace pirogue {

// The formulas and the defaults are Paddle's; docs/training.md has them.
struct Optimizer {
  enum class Kind : uint8_t { Sgd, Momentum, Adam, AdamW };

  // As `--optimizer` takes it: "sgd", or "adamw:lr=1e-4,weight_decay=0.1".
  static Optimizer parse(std::string_view text);

  Kind kind = Kind::Adam;
  double lr = 0.001;
  double momentum = 0.9;
  bool nesterov = false;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  std::optional<double> weight_decay;  // with none, 0.01 for AdamW and 0 for the others
  bool lazy = false;                   // Adam changes only the rows that a sparse gradient has
};

struct TrainOptions {
  Optimizer optimizer;
  // Globs for the names of the parameters to train; the others are frozen. With none, it is every float one
  // that the loss depends on, but for running statistics.
  std::vector<std::string> parameters;
  // The largest global norm of the gradients, to which they are scaled down. 0 leaves them as they are.
  double clip_norm = 0;
  // The name of a new input, an f32[], that gives each step's learning rate in place of the optimiser's.
  std::string learning_rate_input;
};

// A program of which each run is one training step on the output `loss`. Its outputs are as they were before
// the update. Each trained parameter is now a state of the same name, which a Session can read, write and
// save.
Program minimize(const Program& program, std::string_view loss, const TrainOptions& options = {});

}  // namespace pirogue
