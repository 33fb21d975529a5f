#include "ir/text/syntax.h"

#include <charconv>
#include <numeric>

#include "ir/host_tensor.h"
#include "ir/support/limits.h"
#include "ir/support/suggest.h"
#include "ir/text.h"

namespace pirogue::text {
namespace {

bool at_number(const Lexer& lexer) {
  return lexer.at(TokenKind::Number) || lexer.at("nan") || lexer.at("inf");
}

template <class Number>
Number convert(const Lexer& lexer, const Token& token, std::string_view what) {
  std::string_view digits = token.spelling;
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error == std::errc::result_out_of_range) {
    lexer.fail(token, fmt::format("{} is out of range for {}", token.spelling, what));
  }
  if (error != std::errc() || end != digits.data() + digits.size()) {
    lexer.fail(token, fmt::format("'{}' is not {}", token.spelling, what));
  }
  return number;
}

bool is_written_as_integer(const Token& token) {
  return token.spelling.find_first_not_of("+-0123456789") == std::string_view::npos;
}

double read_float(Lexer& lexer) {
  if (!at_number(lexer)) lexer.fail_expected("a number");
  return convert<double>(lexer, lexer.take(), "a number");
}

int read_int(Lexer& lexer) {
  return convert<int>(lexer, lexer.expect(TokenKind::Number, "an integer"), "an integer");
}

Type read_dense_type(Lexer& lexer) {
  const std::optional<DType> dtype = find_dtype(lexer.peek().spelling);
  if (!dtype) lexer.fail_expected("an element type such as f32 or i64");
  lexer.take();
  return {*dtype, read_shape(lexer)};
}

std::string mesh_names(const Meshes& meshes) {
  Strings names;
  for (const MeshRef& mesh : meshes) names.push_back("@" + mesh->name());
  return list_names(names);
}

MeshRef read_mesh_name(Lexer& lexer, const Meshes& meshes) {
  if (!lexer.at(TokenKind::Mesh)) {
    if (meshes.size() != 1)
      lexer.fail_expected(fmt::format("a mesh's name (there are {})", mesh_names(meshes)));
    return meshes[0];
  }
  const Token token = lexer.take();
  for (const MeshRef& mesh : meshes) {
    if (mesh->name() == token.spelling.substr(1)) return mesh;
  }
  lexer.fail(token,
             fmt::format("there is no mesh {}; the meshes are: {}", token.spelling, mesh_names(meshes)));
}

// `used` has the axes that the sharding has named so far.
int read_axis(Lexer& lexer, const Mesh& mesh, Axes& used) {
  const Token token = lexer.expect(TokenKind::Word, "a mesh axis");
  const int axis = mesh.find_axis(token.spelling);
  if (axis < 0) {
    Strings names;
    for (const Mesh::Axis& known : mesh.axes()) names.push_back(known.name);
    lexer.fail(token, fmt::format("the mesh @{} has no axis '{}'; its axes are: {}{}", mesh.name(),
                                  token.spelling, list_names(names), suggest(token.spelling, names)));
  }
  if (std::find(used.begin(), used.end(), axis) != used.end()) {
    lexer.fail(token, fmt::format("the mesh axis '{}' is used twice in one sharding", token.spelling));
  }
  used.push_back(axis);
  return axis;
}

void read_partial(Lexer& lexer, Sharding& sharding, Axes& used) {
  lexer.expect("(");
  const std::optional<Reduction> reduction = find_reduction(lexer.peek().spelling);
  if (!reduction) lexer.fail_expected("sum, max, min, prod, and or or");
  const Token kind = lexer.take();
  sharding.reduction = *reduction;
  lexer.list(":", ")", [&] { sharding.partial.push_back(read_axis(lexer, *sharding.mesh, used)); });
  if (sharding.partial.empty()) lexer.fail(kind, "a partial value needs at least one axis");
  std::sort(sharding.partial.begin(), sharding.partial.end());
}

Tensor read_integer_elements(Lexer& lexer, DType dtype) {
  Ints numbers;
  lexer.list("[", "]", [&] {
    const Token token = lexer.peek();
    const bool is_flag = lexer.accept("true") || lexer.accept("false");
    const int64_t number = is_flag ? token.spelling == "true" : read_integer(lexer);
    if (to_ints(scalar_of(number, dtype))[0] != number) {
      lexer.fail(token, fmt::format("{} is out of range for {}", number, to_string(dtype)));
    }
    numbers.push_back(number);
  });
  return converted(Tensor::of({static_cast<int64_t>(numbers.size())}, numbers), dtype);
}

Tensor read_float_elements(Lexer& lexer, DType dtype) {
  const Token start = lexer.peek();
  Floats numbers;
  lexer.list("[", "]", [&] { numbers.push_back(read_float(lexer)); });
  const auto count = static_cast<int64_t>(numbers.size());
  if (!is_complex(dtype)) return converted(Tensor::of({count}, numbers), dtype);
  if (count % 2 != 0) lexer.fail(start, "each complex element takes two numbers");
  return clone(converted(Tensor::wrap(DType::C128, {count / 2}, numbers.data()), dtype));
}

Tensor read_dense(Lexer& lexer) {
  const Token start = lexer.expect("dense");
  lexer.expect("<");
  const Type type = read_dense_type(lexer);
  lexer.expect(">");
  const Tensor flat = is_float(type.dtype) || is_complex(type.dtype)
                          ? read_float_elements(lexer, type.dtype)
                          : read_integer_elements(lexer, type.dtype);
  if (!type.is_static() || flat.size() != type.size()) {
    lexer.fail(start, fmt::format("{} elements do not make {}", flat.size(), to_string(type)));
  }
  return flat.reshaped(type.shape);
}

// A list is of floats if any of its numbers is written as one.
Attribute read_list(Lexer& lexer) {
  Lexer ahead = lexer;
  ahead.take();
  if (ahead.at(TokenKind::String)) {
    Strings strings;
    lexer.list("[", "]",
               [&] { strings.push_back(lexer.name_of(lexer.expect(TokenKind::String, "a string"))); });
    return strings;
  }
  std::vector<Token> numbers;
  lexer.list("[", "]", [&] {
    if (!at_number(lexer)) lexer.fail_expected("a number");
    numbers.push_back(lexer.take());
  });
  if (std::all_of(numbers.begin(), numbers.end(), is_written_as_integer)) {
    Ints ints;
    for (const Token& token : numbers) ints.push_back(convert<int64_t>(lexer, token, "an integer"));
    return ints;
  }
  Floats floats;
  for (const Token& token : numbers) {
    floats.push_back(convert<double>(lexer, token, "a number"));
    if (is_written_as_integer(token) && convert<long double>(lexer, token, "a number") != floats.back())
      lexer.fail(token, fmt::format("{} would be rounded, since its list has floats", token.spelling));
  }
  return floats;
}

}  // namespace

void read_version(Lexer& lexer) {
  Lexer ahead = lexer;
  // In a plan, the word may also be a value's name.
  if (!ahead.accept("version") || !ahead.at(TokenKind::Number)) return;
  const Token token = ahead.peek();
  const auto version = convert<int64_t>(ahead, token, "an integer");
  if (version < 1) ahead.fail(token, "versions start at 1");
  if (version > kTextVersion) {
    ahead.fail(token, fmt::format("the file has format version {}, but this Pirogue reads up to version {}",
                                  version, kTextVersion));
  }
  ahead.take();
  lexer = ahead;
}

int64_t read_integer(Lexer& lexer) {
  return convert<int64_t>(lexer, lexer.expect(TokenKind::Number, "an integer"), "an integer");
}

Shape read_shape(Lexer& lexer) {
  const Token start = lexer.peek();
  Shape shape;
  lexer.list("[", "]", [&] {
    if (!lexer.at("?") && !lexer.at(TokenKind::Number)) lexer.fail_expected("a size or '?'");
    shape.push_back(lexer.accept("?") ? kDynamic : read_integer(lexer));
    if (shape.size() > kMaxRank)
      lexer.fail(start, fmt::format("a tensor may have {} dims at most", kMaxRank));
  });
  lexer.blame(start, [&] { element_count(shape); });
  return shape;
}

Type read_type(Lexer& lexer) {
  const bool is_list = lexer.accept("list");
  if (!is_list && !lexer.accept("selected_rows")) return read_dense_type(lexer);
  const Token start = lexer.expect("<");
  Type type = read_dense_type(lexer);
  lexer.expect(">");
  if (!is_list && type.rank() == 0) lexer.fail(start, "selected rows need at least one dim");
  type.kind = is_list ? ValueKind::List : ValueKind::SelectedRows;
  return type;
}

void read_mesh(Lexer& lexer, Meshes& meshes) {
  lexer.expect("mesh");
  const Token token = lexer.expect(TokenKind::Mesh, "the mesh's name, such as @m");
  const std::string name = lexer.name_of(token);
  for (const MeshRef& mesh : meshes) {
    if (mesh->name() == name) lexer.fail(token, fmt::format("the mesh @{} is declared twice", name));
  }
  if (meshes.size() == kMaxMeshes)
    lexer.fail(token, fmt::format("a program may have {} meshes at most", kMaxMeshes));
  lexer.expect("=");
  std::vector<Mesh::Axis> axes;
  lexer.list("[", "]", [&] {
    std::string axis(lexer.expect(TokenKind::Word, "an axis's name").spelling);
    lexer.expect("=");
    axes.push_back({std::move(axis), read_int(lexer)});
  });
  std::vector<int> ranks;
  const bool has_ranks = lexer.accept("ranks");
  if (has_ranks && lexer.accept("from")) {
    // So that no rank overflows. The mesh refuses those that are out of range.
    const int first = std::min(read_int(lexer), kMaxRanks);
    ranks.resize(lexer.blame(token, [&] { return Mesh(axes).size(); }));
    std::iota(ranks.begin(), ranks.end(), first);
  } else if (has_ranks) {
    lexer.list("[", "]", [&] { ranks.push_back(read_int(lexer)); });
    if (ranks.empty()) lexer.fail(token, "the mesh lists no ranks");
  }
  meshes.push_back(lexer.blame(token, [&] { return std::make_shared<Mesh>(axes, ranks, name); }));
}

Sharding read_sharding(Lexer& lexer, const Meshes& meshes) {
  Sharding sharding{read_mesh_name(lexer, meshes)};
  Axes used;
  lexer.list("[", "]", [&] {
    if (sharding.dims.size() == kMaxRank)
      lexer.fail(lexer.peek(), fmt::format("a tensor may have {} dims at most", kMaxRank));
    Axes& axes = sharding.dims.emplace_back();
    const auto add_axis = [&] { axes.push_back(read_axis(lexer, *sharding.mesh, used)); };
    if (lexer.at("(")) {
      lexer.list("(", ")", add_axis);
    } else if (!lexer.accept("_")) {
      add_axis();
    }
  });
  if (lexer.accept("partial")) read_partial(lexer, sharding, used);
  return sharding;
}

Attribute read_attribute(Lexer& lexer, const Meshes& meshes) {
  if (lexer.at("true") || lexer.at("false")) return lexer.take().spelling == "true";
  if (lexer.at(TokenKind::String)) return lexer.name_of(lexer.take());
  if (lexer.at(TokenKind::Mesh)) return read_sharding(lexer, meshes);
  if (lexer.at("dense")) return read_dense(lexer);
  if (lexer.at("[")) return read_list(lexer);
  if (!at_number(lexer)) lexer.fail_expected("a number, true, false, a string in double quotes or a list");
  return is_written_as_integer(lexer.peek()) ? Attribute(read_integer(lexer)) : Attribute(read_float(lexer));
}

}  // namespace pirogue::text

namespace pirogue {

Sharding parse_sharding(std::string_view text, const std::vector<MeshRef>& meshes) {
  text::Lexer lexer(text, "");
  Sharding sharding = text::read_sharding(lexer, meshes);
  lexer.expect(text::TokenKind::End, "the end of the sharding");
  return sharding;
}

Sharding parse_sharding(std::string_view text, const MeshRef& mesh) {
  return parse_sharding(text, std::vector<MeshRef>{mesh});
}

}  // namespace pirogue
