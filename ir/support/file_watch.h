#pragma once

#include <map>

#include "ir/module.h"
#include "ir/support/file_mapping.h"

namespace pirogue {

// Fails if the tensor lies in a mapped file, and that has changed.
void require_file_unchanged(const Tensor& tensor);

// A copy of the tensor if it lies in a mapped file, or else the tensor itself.
Tensor detached_from_file(const Tensor& tensor);

// The mapped files that some programs' weights and constants lie in.
class FileWatch {
 public:
  void add(const Module& module);
  // Fails, naming the file, if one has changed. It costs a system call for each.
  void require_unchanged() const;

 private:
  void add(const Tensor& tensor);

  std::map<const FileMapping*, Tensor> files_;  // the tensor keeps its mapping alive
};

// Runs `read` and then `check`. It does so after a failure too, since a changed file explains any.
template <class Read, class Check>
void read_then_check(const Read& read, const Check& check) {
  try {
    read();
  } catch (const Error&) {
    check();
    throw;
  }
  check();
}

}  // namespace pirogue
