#include "interpreter/comm/fields.h"

#include <charconv>

#include "ir/support/error.h"

namespace pirogue {

std::string join_fields(const Strings& fields) {
  std::string bytes;
  for (const std::string& field : fields) bytes += std::to_string(field.size()) + ":" + field;
  return bytes;
}

Strings split_fields(std::string_view bytes) {
  Strings fields;
  while (!bytes.empty()) {
    size_t size = 0;
    const size_t colon = std::from_chars(bytes.data(), bytes.data() + bytes.size(), size).ptr - bytes.data();
    if (colon == 0 || colon == bytes.size() || bytes[colon] != ':' || size > bytes.size() - colon - 1)
      fail_run("a message cannot be read; do all processes run the same version of Pirogue?");
    fields.emplace_back(bytes.substr(colon + 1, size));
    bytes.remove_prefix(colon + 1 + size);
  }
  return fields;
}

std::string encode_error(const Error& error) {
  return join_fields(
      {error.kind() == Error::Kind::BadInput ? "input" : "run", cause_of(error), error.location()});
}

Error decode_error(std::string_view bytes) {
  const Strings fields = split_fields(bytes);
  return {fields.at(0) == "input" ? Error::Kind::BadInput : Error::Kind::RunFailed, fields.at(1),
          fields.at(2)};
}

Error on_rank(const Error& error, int rank) {
  if (error.location().empty()) return {error.kind(), error.what(), fmt::format("rank {}", rank)};
  return {error.kind(), fmt::format("{} (on rank {})", cause_of(error), rank), error.location()};
}

std::string name_ranks(std::span<const int> ranks) {
  constexpr size_t kNamed = 8;
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t i = 0; i < std::min(ranks.size(), kNamed); ++i)
    text += fmt::format("{}{}", i == 0 ? "" : i + 1 == ranks.size() ? " and " : ", ", ranks[i]);
  return ranks.size() > kNamed ? fmt::format("{} and {} more", text, ranks.size() - kNamed) : text;
}

}  // namespace pirogue
