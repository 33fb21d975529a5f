#pragma once

#include <fmt/format.h>

#include <string>

#include "pirogue/program.h"

namespace pirogue {

// A program of `ops` that fetches %y, on the mesh @m = [p = ranks]. The ops start on line 2 of "net.pir".
inline Program program_on(int ranks, const std::string& ops) {
  return Program::parse(
      fmt::format("mesh @m = [p = {}] program {{\n{}\nfetch(%y) {{name = \"y\"}} }}", ranks, ops), "net.pir");
}

// Defines %y as `first` after `turns` turns of `body`, which makes %next from %v and the count %k, an i64[1].
inline std::string loop_of(int64_t turns, const std::string& first, const std::string& type,
                           const std::string& body) {
  return fmt::format(R"(%n = full() {{shape = [1], value = {0}, dtype = "i64"}}
      %zero = full() {{shape = [1], value = 0, dtype = "i64"}}
      %go = less_than(%zero, %n)
      %count, %y = while(%go, %zero, {1}) : i64[1], {2} do (%k : i64[1], %v : {2}) {{
        {3}
        %k1 = increment(%k)
        %again = less_than(%k1, %n)
        yield(%again, %k1, %next)
      }})",
                     turns, first, type, body);
}

}  // namespace pirogue
