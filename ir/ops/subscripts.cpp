#include "ir/ops/subscripts.h"

#include "ir/support/error.h"

namespace pirogue {
namespace {

// Names for `count` broadcast dims, which are aligned at the last. An equation cannot hold these characters.
std::string batch_subscripts(int count) {
  std::string names;
  for (int back = count; back-- > 0;) names += static_cast<char>('0' + back);
  return names;
}

Subscripts matmul_subscripts(const Signature& op) {
  const int x_rank = op.operand(0).rank();
  const int y_rank = op.operand(1).rank();
  if (x_rank == 0 || y_rank == 0) {
    fail("it cannot multiply {} by {}: each needs a dim", to_string(op.operand(0)), to_string(op.operand(1)));
  }
  const auto transposed = [&](const char* name) { return op.attrs.has(name) && op.attrs.flag(name); };
  const std::string x = x_rank == 1 ? "k" : transposed("transpose_x") ? "ki" : "ik";
  const std::string y = y_rank == 1 ? "k" : transposed("transpose_y") ? "jk" : "kj";
  return {{batch_subscripts(x_rank - 2) + x, batch_subscripts(y_rank - 2) + y},
          batch_subscripts(std::max(x_rank, y_rank) - 2) + (x_rank > 1 ? "i" : "") + (y_rank > 1 ? "j" : "")};
}

// `term` with its ellipsis written out as `batch` dims.
std::string without_ellipsis(std::string term, int batch, const std::string& equation) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  for (const char c : term) {
    if ((c < 'a' || c > 'z') && (c < 'A' || c > 'Z')) fail("the equation '{}' has a stray '{}'", equation, c);
  }
  return dots == std::string::npos ? term : term.insert(dots, batch_subscripts(batch));
}

// With no arrow, the result has the broadcast dims and then the letters that appear once, in order.
std::string implied_result(const std::string& inputs) {
  std::string letters;
  for (const char c : inputs) {
    if (c != ',' && c != '.' && std::count(inputs.begin(), inputs.end(), c) == 1) letters += c;
  }
  std::sort(letters.begin(), letters.end());
  return "..." + letters;
}

Subscripts einsum_subscripts(const Signature& op) {
  const std::string& equation = op.attrs.string("equation");
  std::string text = equation;
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow);
  if (std::count(inputs.begin(), inputs.end(), ',') + 1 != op.operand_count()) {
    fail("the equation '{}' is not for {} operands", equation, op.operand_count());
  }
  Subscripts subscripts;
  std::string seen;
  int most_batch = 0;
  for (size_t i = 0, at = 0; i < op.operands.size(); ++i) {
    const std::string term = inputs.substr(at, inputs.find(',', at) - at);
    at += term.size() + 1;
    const Type& type = *op.operands[i];
    const int batch = type.rank() - static_cast<int>(without_ellipsis(term, 0, equation).size());
    subscripts.operands.push_back(without_ellipsis(term, batch, equation));
    if (subscripts.operands.back().size() != type.shape.size()) {
      fail("'{}' in the equation '{}' does not fit {}", term, equation, to_string(type));
    }
    most_batch = std::max(most_batch, batch);
    seen += subscripts.operands.back();
  }
  const std::string output = arrow == std::string::npos ? implied_result(inputs) : text.substr(arrow + 2);
  subscripts.result = without_ellipsis(output, most_batch, equation);
  for (size_t dim = 0; dim < subscripts.result.size(); ++dim) {
    const char c = subscripts.result[dim];
    if (seen.find(c) == std::string::npos) fail("no operand in the equation '{}' has '{}'", equation, c);
    if (subscripts.result.find(c) != dim) fail("the result of the equation '{}' repeats '{}'", equation, c);
  }
  return subscripts;
}

}  // namespace

std::string Subscripts::equation() const {
  std::string text;
  for (size_t i = 0; i < operands.size(); ++i) text += (i > 0 ? "," : "") + operands[i];
  return text + "->" + result;
}

Subscripts subscripts_of(const Signature& op) {
  return op.attrs.has("equation") ? einsum_subscripts(op) : matmul_subscripts(op);
}

}  // namespace pirogue
