#include "tools/tool.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "ir/error.h"

namespace pirogue::tools {

int run_tool(std::string_view name, const std::function<void(Notes&)>& work) {
  const auto failure = [&](std::string_view message, int status) {
    std::fflush(stdout);
    fmt::print(stderr, "{}: error: {}\n", name, message);
    return status;
  };
  try {
    Notes notes;
    work(notes);
    if (std::fflush(stdout) != 0) fail_run("cannot write to standard output: {}", std::strerror(errno));
    for (const std::string& note : notes) fmt::print(stderr, "{}: note: {}\n", name, note);
    return 0;
  } catch (const Error& error) {
    return failure(error.what(), error.kind() == Error::Kind::BadInput ? 2 : 1);
  } catch (const std::bad_alloc&) {
    return failure("out of memory", 1);
  } catch (const std::exception& error) {
    return failure(error.what(), 1);
  }
}

std::vector<std::string> split_list(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    std::string_view piece = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), piece.size() + 1));
    while (piece.starts_with(' ')) piece.remove_prefix(1);
    while (piece.ends_with(' ')) piece.remove_suffix(1);
    pieces.emplace_back(piece);
  }
  return pieces;
}

}  // namespace pirogue::tools
