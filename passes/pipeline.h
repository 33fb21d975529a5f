#pragma once

#include "passes/pass.h"

namespace pirogue {

// The stretches of the pipeline, in order, each of which runs for another set of programs.
enum class Stage : uint8_t {
  Import,      // once for a model
  Specialize,  // for each set of input types, as are all that follow
  Shard,       // gives every value a sharding, and makes every move an op
  Partition,   // for each rank. A program can be saved up to here
  Optimize,    // for each rank, and for the machine at hand
};

// Every op is checked as it is made, so verifying a whole program only guards against faults in the passes.
// It takes as long as they do.
enum class Verify : uint8_t { Never, AtEnd, AfterEach };

class PassManager {
 public:
  // Fails on a name that no pass has.
  explicit PassManager(const Strings& names);
  PassManager(Stage first, Stage last) : PassManager(names_of(first, last)) {}

  static Strings names_of(Stage first, Stage last);

  // Called after each pass, with the time that it took.
  std::function<void(std::string_view pass, const Module& module, double milliseconds)> after_pass;

  void run(Module& module, const PassContext& context, Verify verify = Verify::AfterEach) const;

 private:
  std::vector<size_t> passes_;
};

void run_passes(Stage first, Stage last, Module& module, const PassContext& context,
                Verify verify = Verify::AtEnd);

}  // namespace pirogue
