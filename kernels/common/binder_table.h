#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/common/widening.h"

namespace pirogue {

// The binders of one back end, by op name. `Place` is what they are told of where a kernel will run. The back
// end instantiates it once, beside a `with_conversions(kernel, op, wide)` that converts the operands and
// results of `op` around a kernel for `wide`.
template <class Kernel, class Place>
class BinderTable {
 public:
  // Binds an op whose types are all static, or declines it.
  using Binder = std::function<std::optional<Kernel>(const Signature& op, Place place)>;

  // Binders are asked in the order in which they were added.
  void add(const std::string& op, Binder binder);
  bool has(const std::string& op) const { return binders_.contains(op); }

  // If all binders decline, they are asked again with each of `wider_signatures`.
  std::optional<Kernel> bind(const Signature& op, Place place) const;

 private:
  std::optional<Kernel> bind_exactly(const Signature& op, Place place) const;

  std::map<std::string, std::vector<Binder>> binders_;
};

template <class Kernel, class Place>
void BinderTable<Kernel, Place>::add(const std::string& op, Binder binder) {
  binders_[op].push_back(std::move(binder));
}

template <class Kernel, class Place>
std::optional<Kernel> BinderTable<Kernel, Place>::bind_exactly(const Signature& op, Place place) const {
  for (const Binder& binder : binders_.at(op.def->name)) {
    if (std::optional<Kernel> kernel = binder(op, place)) return kernel;
  }
  return std::nullopt;
}

template <class Kernel, class Place>
std::optional<Kernel> BinderTable<Kernel, Place>::bind(const Signature& op, Place place) const {
  if (!has(op.def->name)) return std::nullopt;
  if (std::optional<Kernel> kernel = bind_exactly(op, place)) return kernel;
  for (const Signature& wide : wider_signatures(op)) {
    if (std::optional<Kernel> kernel = bind_exactly(wide, place))
      return with_conversions(std::move(*kernel), op, wide);
  }
  return std::nullopt;
}

}  // namespace pirogue
