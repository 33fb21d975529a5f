// Finding equal elements. How many there are depends on the data, so these are host kernels.

#include <algorithm>
#include <cmath>
#include <compare>
#include <numeric>
#include <unordered_map>

#include "kernels/cpu/reference/support.h"

namespace pirogue::cpu {
namespace {

// The elements of a tensor, or its slices along a dim, which can be compared.
class Items {
 public:
  Items(const Signature& op, const Tensor& x)
      : axis_(op.attrs.ints("axis").empty() ? 0 : op.attrs.ints("axis")[0]),
        tensor_(op.attrs.ints("axis").empty() ? x.reshaped({x.size()}) : x),
        view_(tensor_.shape(), axis_) {
    if (is_float(x.dtype())) floats_ = to_doubles(x);
    if (!is_float(x.dtype())) integers_ = to_ints(x);
  }

  int64_t count() const { return view_.length; }

  // A NaN comes last. It equals nothing, though it is not below another.
  std::partial_ordering compare(int64_t a, int64_t b) const {
    std::partial_ordering order = std::partial_ordering::equivalent;
    for (int64_t line = 0; line < view_.lines(); ++line) {
      const int64_t i = view_.start_of(line) + a * view_.inner, j = view_.start_of(line) + b * view_.inner;
      const std::partial_ordering own =
          floats_.empty() ? integers_[i] <=> integers_[j] : floats_[i] <=> floats_[j];
      if (std::is_lt(own) || std::is_gt(own)) return own;
      if (std::is_eq(own)) continue;
      if (std::isnan(floats_[i]) != std::isnan(floats_[j]))
        return std::isnan(floats_[i]) <=> std::isnan(floats_[j]);
      order = own;
    }
    return order;
  }

  Tensor at(const Ints& places) const {
    return evaluate("gather", {tensor_, Tensor::of({std::ssize(places)}, places)}, {{"axis", axis_}})[0];
  }

 private:
  int64_t axis_;
  Tensor tensor_;
  AxisView view_;
  Floats floats_;
  Ints integers_;
};

Tensor list_of(const Ints& numbers, DType dtype) {
  return converted(Tensor::of({std::ssize(numbers)}, numbers), dtype);
}

template <bool kSorts>
std::vector<Tensor> distinct_items(const Signature& op, const std::vector<Tensor>& operands) {
  const Items items(op, operands[0]);
  Ints order(items.count()), firsts, groups(items.count()), counts;
  std::iota(order.begin(), order.end(), 0);
  if (kSorts)
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return std::is_lt(items.compare(a, b)); });
  for (const int64_t item : order) {
    if (firsts.empty() || !std::is_eq(items.compare(firsts.back(), item))) {
      firsts.push_back(item);
      counts.push_back(0);
    }
    groups[item] = std::ssize(firsts) - 1;
    ++counts.back();
  }
  const DType dtype = op.result(1).dtype;
  std::vector<Tensor> results = {items.at(firsts), list_of(groups, dtype), list_of(counts, dtype)};
  if (kSorts) results.insert(results.begin() + 1, list_of(firsts, dtype));
  return results;
}

std::vector<Tensor> reindex_graph(const Signature& op, const std::vector<Tensor>& operands) {
  const Ints centres = to_ints(operands[0]), counts = to_ints(operands[2]);
  if (centres.empty() ? !counts.empty() : counts.size() % centres.size() != 0)
    fail("it needs a count for each node, in each kind of edge");
  Ints nodes = centres, sources, destinations;
  std::unordered_map<int64_t, int64_t> numbers;
  for (size_t i = 0; i < centres.size(); ++i) numbers[centres[i]] = static_cast<int64_t>(i);
  for (const int64_t neighbour : to_ints(operands[1])) {
    const auto [known, is_new] = numbers.emplace(neighbour, nodes.size());
    if (is_new) nodes.push_back(neighbour);
    sources.push_back(known->second);
  }
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] < 0 || counts[i] > std::ssize(sources) - std::ssize(destinations))
      fail("the counts do not add up to the {} neighbours", sources.size());
    destinations.insert(destinations.end(), counts[i], numbers[centres[i % centres.size()]]);
  }
  if (destinations.size() != sources.size())
    fail("the counts do not add up to the {} neighbours", sources.size());
  const DType dtype = op.result().dtype;
  return {list_of(sources, dtype), list_of(destinations, dtype), list_of(nodes, dtype)};
}

}  // namespace

void add_distinct_kernels(KernelLibrary& library) {
  library.add_host("unique", distinct_items<true>);
  library.add_host("unique_consecutive", distinct_items<false>);
  library.add_host("reindex_graph", reindex_graph);
}

}  // namespace pirogue::cpu
