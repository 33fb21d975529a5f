#include "tests/kernels/ops/answers.h"

#include <cmath>

#include "ir/emitter.h"
#include "ir/host_tensor.h"
#include "ir/text/syntax.h"

namespace pirogue::ops_test {
namespace {

Ints read_ints(text::Lexer& lexer) {
  Ints numbers;
  lexer.list("[", "]", [&] { numbers.push_back(text::read_integer(lexer)); });
  return numbers;
}

Tensor read_dense(text::Lexer& lexer) {
  if (lexer.at("dense")) return *text::read_attribute(lexer, {}).get_if<Tensor>();
  const Type type = text::read_type(lexer);
  if (!lexer.accept(":")) return {type.dtype, type.shape};
  std::string spelled = "dense<" + to_string(type) + ">";
  for (bool ended = false; !ended;) {
    ended = lexer.at("]") || lexer.peek().kind == text::TokenKind::End;
    spelled += lexer.take().spelling;
  }
  text::Lexer elements(spelled, "");
  return read_dense(elements);
}

std::optional<Tensor> read_tensor(text::Lexer& lexer) {
  if (lexer.accept("_")) return std::nullopt;
  const Tensor tensor = read_dense(lexer);
  if (lexer.accept("lod")) return tensor.with_lod({read_ints(lexer)});
  if (!lexer.accept("rows")) return tensor;
  const Ints rows = read_ints(lexer);
  lexer.expect("of");
  return Tensor::selected_rows(tensor, rows, text::read_integer(lexer));
}

// Of an element, relative to its size or to 1. For the 16-bit types it is a few units in the last place.
double tolerance_of(DType dtype) {
  if (dtype == DType::F64 || dtype == DType::C128) return 1e-10;
  return dtype == DType::BF16 ? 2e-2 : dtype == DType::F16 ? 3e-3 : 2e-5;
}

bool is_near(std::complex<double> actual, std::complex<double> expected, double tolerance) {
  if (std::isnan(std::abs(expected))) return std::isnan(std::abs(actual));
  if (std::isinf(std::abs(expected))) return actual == expected;
  return std::abs(actual - expected) <= tolerance * std::max(1.0, std::abs(expected));
}

bool has_same_elements(const Tensor& actual, const Tensor& expected) {
  if (!is_float(expected.dtype()) && !is_complex(expected.dtype()))
    return to_ints(actual) == to_ints(expected);
  const Tensor ours = converted(actual, DType::C128);
  const Tensor theirs = converted(expected, DType::C128);
  for (int64_t i = 0; i < ours.size(); ++i) {
    if (!is_near(ours.values<std::complex<double>>()[i], theirs.values<std::complex<double>>()[i],
                 tolerance_of(expected.dtype()))) {
      return false;
    }
  }
  return true;
}

}  // namespace

Answer parse_answer(std::string_view line) {
  std::string spaced(line);
  // The text form has no token for an arrow.
  if (const size_t arrow = spaced.find(" -> "); arrow != std::string::npos) spaced.replace(arrow, 4, " = ");
  text::Lexer lexer(spaced, "");
  Answer answer{std::string(lexer.expect(text::TokenKind::Word, "an op").spelling)};
  lexer.list("(", ")", [&] { answer.operands.push_back(read_tensor(lexer)); });
  if (lexer.at("{")) {
    lexer.list("{", "}", [&] {
      const std::string_view name = lexer.expect(text::TokenKind::Word, "an attribute").spelling;
      lexer.expect("=");
      answer.attrs.set(name, text::read_attribute(lexer, {}));
    });
  }
  if (lexer.accept("=")) {
    do {
      answer.results.push_back(read_tensor(lexer));
    } while (lexer.accept(","));
  }
  lexer.expect(text::TokenKind::End, "the end of the line");
  return answer;
}

Signature signature_of(const Answer& answer) {
  Module module;
  Op op;
  op.name = answer.op;
  op.attrs = answer.attrs;
  for (const std::optional<Tensor>& operand : answer.operands) {
    op.operands.push_back(operand ? module.add_value(type_of(*operand)) : kNoValue);
  }
  Emitter(module, module.body).add(std::move(op));
  return pirogue::signature_of(module, module.body.ops.back());
}

std::vector<Tensor> run(const Answer& answer, const KernelLibrary& kernels, int threads) {
  const Signature signature = signature_of(answer);
  std::vector<Tensor> operands;
  for (int i = 0; i < signature.operand_count(); ++i)
    operands.push_back(answer.operands[i].value_or(Tensor()));
  cpu::ThreadPool pool(threads);
  return evaluate(kernels, signature, operands, pool);
}

std::string difference(const Tensor& actual, const Tensor& expected) {
  if (to_string(type_of(actual)) != to_string(type_of(expected)) || actual.shape() != expected.shape()) {
    return "its type is " + to_string(type_of(actual));
  }
  if (!expected.lod().empty() && actual.lod() != expected.lod()) return "its sequence offsets differ";
  if (expected.is_selected_rows() &&
      !std::equal(actual.rows().begin(), actual.rows().end(), expected.rows().begin())) {
    return "its rows are " + list_string(actual.rows());
  }
  return has_same_elements(actual, expected) ? "" : "it is " + to_string(Attribute(actual));
}

std::string difference(const Answer& answer, const KernelLibrary& kernels) {
  try {
    const std::vector<Tensor> results = run(answer, kernels);
    if (results.size() < answer.results.size()) return fmt::format("it has {} results", results.size());
    for (size_t i = 0; i < answer.results.size(); ++i) {
      const std::string found = answer.results[i] ? difference(results[i], *answer.results[i]) : "";
      if (!found.empty()) return fmt::format("result {}: {}", i, found);
    }
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace pirogue::ops_test
