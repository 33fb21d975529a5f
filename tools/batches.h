#pragma once

#include <map>
#include <string>

#include "ir/type.h"
#include "pirogue/model.h"

namespace pirogue::tools {

// How many rows --batch goes through: dim 0 of the inputs. It leaves alone those that have no dims, or one
// row where others have more. Fails if the others differ.
int64_t rows_to_batch(const std::map<std::string, Type>& inputs);

// The types of one step's inputs.
std::map<std::string, Type> types_of_batch(std::map<std::string, Type> inputs, int64_t batch);

// The inputs of each step: the next `batch` rows of all, going round, or with a batch of 0 all of them.
class Batches {
 public:
  Batches(Inputs all, int64_t batch);

  // Goes on where a checkpoint that the session has loaded left off.
  void resume_from(const Session& session);
  // Has the session's next checkpoint say where the data go on after so many steps.
  void note_place(Session& session, int steps) const;

  Inputs at(int step) const;

 private:
  int64_t first_row(int step) const { return (start_ + step * batch_) % rows_; }

  Inputs all_;
  int64_t batch_;
  int64_t rows_ = 1;
  int64_t start_ = 0;
};

}  // namespace pirogue::tools
