#include "tools/tool.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "ir/support/error.h"

namespace pirogue::tools {

int run_tool(std::string_view name, const std::function<void(Notes&)>& work) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // It allocates nothing, since memory may be what is lacking.
  const auto say = [&](const char* kind, const char* message) {
    std::fprintf(stderr, "%.*s: %s: %s\n", static_cast<int>(name.size()), name.data(), kind, message);
  };
  try {
    Notes notes;
    work(notes);
    for (const std::string& note : notes) say("note", note.c_str());
    return 0;
  } catch (const Error& error) {
    say("error", error.what());
    return error.kind() == Error::Kind::BadInput ? 2 : 1;
  } catch (const std::bad_alloc&) {
    say("error", "out of memory");
  } catch (const std::exception& error) {
    say("error", error.what());
  }
  return 1;
}

void print_output(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    fail_run("cannot write to standard output: {}", std::strerror(errno));
}

void print_remark(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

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
