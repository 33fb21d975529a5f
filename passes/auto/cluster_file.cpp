#include "passes/auto/cluster_file.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "ir/attribute.h"
#include "ir/support/ascii.h"
#include "ir/support/limits.h"
#include "ir/support/suggest.h"
#include "ir/text/encoding.h"
#include "ir/text/syntax.h"

namespace pirogue {
namespace {

struct Scale {
  std::string_view spelling;
  double factor;
};

constexpr Scale kPrefixes[] = {{"n", 1e-9},    {"u", 1e-6},    {"m", 1e-3},      {"", 1},
                               {"k", 1e3},     {"M", 1e6},     {"G", 1e9},       {"T", 1e12},
                               {"P", 1e15},    {"K", 1e3},     {"\u00B5", 1e-6}, {"\u03BC", 1e-6},
                               {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30},   {"Ti", 0x1p40}};
constexpr size_t kPrintedPrefixes = 9;  // the first ones, which ascend

struct Dimension {
  std::vector<Scale> units;
  std::string_view example;
  bool is_time = false;  // only a time may be 0, or take a prefix below 1
  bool ignores_case = false;
};

Dimension sizes() { return {{{"B", 1}}, "80 GB or 512 MiB"}; }
Dimension rates() {
  return {{{"B/s", 1}, {"b/s", 0.125}, {"bit/s", 0.125}, {"bps", 0.125}}, "25 GB/s or 200 Gbit/s"};
}
Dimension speeds() { return {{{"FLOP/s", 1}, {"FLOPS", 1}, {"FLOPs", 1}, {"flop/s", 1}}, "40 GFLOP/s"}; }
Dimension times() { return {{{"s", 1}}, "5 us", true}; }

double parse_quantity(std::string_view text, const Dimension& dimension) {
  // Far beyond any machine, and far from where a predicted time would overflow.
  constexpr double kLeast = 1e-3;
  constexpr double kMost = 1e18;
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  std::string_view rest = text.substr(end - text.data());
  while (rest.starts_with(' ')) rest.remove_prefix(1);
  const auto is_rest = [&](const std::string& spelling) {
    return dimension.ignores_case ? in_lower_case(std::string(rest)) == in_lower_case(spelling)
                                  : rest == spelling;
  };
  for (const Scale& unit : dimension.units) {
    for (const Scale& prefix : kPrefixes) {
      if (error != std::errc() || (dimension.is_time ? prefix.factor > 1 : prefix.factor < 1) ||
          !is_rest(fmt::format("{}{}", prefix.spelling, unit.spelling))) {
        continue;
      }
      const double amount = number * prefix.factor * unit.factor;
      if (!(amount >= (dimension.is_time ? 0 : kLeast)))
        fail("'{}' must be {}", text, dimension.is_time ? "0 or more" : "more than 0");
      if (amount > kMost) fail("'{}' is too large", text);
      return amount;
    }
  }
  fail("'{}' is not a number with a unit, such as {}", text, dimension.example);
}

class ClusterReader {
 public:
  ClusterReader(std::string_view text, const std::string& source) : lexer_(text, source), source_(source) {}

  Cluster run() {
    text::read_version(lexer_);
    if (lexer_.at(text::TokenKind::End)) fail_at(source_, "the cluster file is empty");
    while (!lexer_.at(text::TokenKind::End)) read_line();
    if (seen_.contains("network") && cluster_.ranks_per_host == 0)
      fail_at(source_, "it gives a network, but not the ranks_per_host that says which ranks use it");
    return cluster_;
  }

 private:
  bool on_the_line() const { return !lexer_.at(text::TokenKind::End) && lexer_.peek().line == line_; }

  void read_line() {
    const text::Token start = lexer_.expect(text::TokenKind::Word, "a setting, or a comment after //");
    line_ = start.line;
    const std::string name = lexer_.name_of(start);
    const Strings names = {"flops", "memory_bandwidth", "op_overhead", "io_bandwidth", "memory",
                           "link",  "ranks_per_host",   "network"};
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      const std::string nearest = suggest(name, names);
      lexer_.fail(start, fmt::format("there is no setting '{}'{}", name,
                                     nearest.empty() ? "; the settings are " + list_names(names) : nearest));
    }
    const bool has_axis = name == "link" && on_the_line() && lexer_.at(text::TokenKind::Word);
    const std::string axis = has_axis ? lexer_.name_of(lexer_.take()) : "";
    const std::string key = has_axis ? name + " " + axis : name;
    if (!seen_.insert(key).second) lexer_.fail(start, fmt::format("'{}' is given twice", key));
    lexer_.expect("=");
    if (has_axis) {
      cluster_.axis_links.push_back({axis, read_link(start), lexer_.line_of(start)});
    } else {
      read_value(name, start);
    }
    if (on_the_line()) lexer_.accept(",");
    if (on_the_line()) lexer_.fail_expected("the end of the line");
  }

  void read_value(const std::string& name, const text::Token& start) {
    if (name == "flops") cluster_.flops = read_quantity(speeds(), start);
    if (name == "memory_bandwidth") cluster_.memory_bandwidth = read_quantity(rates(), start);
    if (name == "op_overhead") cluster_.op_overhead = read_quantity(times(), start);
    if (name == "io_bandwidth") cluster_.io_bandwidth = read_quantity(rates(), start);
    if (name == "memory") cluster_.memory = static_cast<int64_t>(std::ceil(read_quantity(sizes(), start)));
    if (name == "link") cluster_.link = read_link(start);
    if (name == "network") cluster_.network = read_link(start);
    if (name != "ranks_per_host") return;
    const text::Token count = lexer_.expect(text::TokenKind::Number, "a number of ranks");
    const char* end = count.spelling.data() + count.spelling.size();
    if (std::from_chars(count.spelling.data(), end, cluster_.ranks_per_host).ptr != end ||
        cluster_.ranks_per_host < 1) {
      lexer_.fail(count, "ranks_per_host must be a whole number from 1 up");
    }
  }

  // The words up to a comma or the end of the line.
  double read_quantity(const Dimension& dimension, const text::Token& start) {
    if (!on_the_line()) lexer_.fail(start, fmt::format("a value such as {} is missing", dimension.example));
    const text::Token first = lexer_.peek();
    std::string words;
    for (size_t end = first.offset;
         on_the_line() && !(lexer_.at(",") && lexer_.peek().offset > first.offset);) {
      const text::Token token = lexer_.take();
      words += fmt::format("{}{}", token.offset > end ? " " : "", token.spelling);
      end = token.offset + token.spelling.size();
    }
    return lexer_.blame(first, [&] { return parse_quantity(words, dimension); });
  }

  Link read_link(const text::Token& start) {
    const double bandwidth = read_quantity(rates(), start);
    if (!on_the_line()) lexer_.fail(start, "a link takes a bandwidth and a latency, as in 25 GB/s, 5 us");
    lexer_.expect(",");
    return {bandwidth, read_quantity(times(), start)};
  }

  text::Lexer lexer_;
  const std::string& source_;
  int line_ = 0;
  std::set<std::string> seen_;
  Cluster cluster_;
};

std::string link_text(const Link& link) {
  return with_prefix(link.bandwidth, "B/s") + ", " + with_prefix(link.latency, "s");
}

}  // namespace

Cluster parse_cluster(std::string_view text, const std::string& source) {
  require_parsable_size(text, source);
  return ClusterReader(as_utf8(text), source).run();
}

std::string write_cluster(const Cluster& cluster) {
  std::string text;
  const auto add = [&](std::string_view name, const std::string& value) {
    text += fmt::format("{:<16} = {}\n", name, value);
  };
  add("flops", with_prefix(cluster.flops, "FLOP/s"));
  add("memory_bandwidth", with_prefix(cluster.memory_bandwidth, "B/s"));
  add("op_overhead", with_prefix(cluster.op_overhead, "s"));
  add("io_bandwidth", with_prefix(cluster.io_bandwidth, "B/s"));
  if (cluster.memory > 0) add("memory", with_prefix(static_cast<double>(cluster.memory), "B"));
  add("link", link_text(cluster.link));
  if (cluster.ranks_per_host > 0) {
    add("ranks_per_host", std::to_string(cluster.ranks_per_host));
    add("network", link_text(cluster.network));
  }
  for (const Cluster::AxisLink& named : cluster.axis_links) add("link " + named.axis, link_text(named.link));
  return text;
}

int64_t parse_bytes(std::string_view text) {
  Dimension dimension = sizes();
  // The B may be left out, and any case will do: no size of memory is in millibytes or in bits.
  dimension.units.push_back({"", 1});
  dimension.ignores_case = true;
  return static_cast<int64_t>(std::ceil(parse_quantity(text, dimension)));
}

std::string with_prefix(double amount, std::string_view unit) {
  constexpr double kRoundsUpToOne = 0.9995;
  Scale best = {"", 1};
  for (size_t i = 0; i < kPrintedPrefixes && amount > 0; ++i) {
    const Scale& prefix = kPrefixes[i];
    const bool suits = unit == "s" ? prefix.factor <= 1 : prefix.factor >= 1;
    if (suits && (i == 0 || amount >= kRoundsUpToOne * prefix.factor)) best = prefix;
  }
  return fmt::format("{:.3g} {}{}", amount / best.factor, best.spelling, unit);
}

}  // namespace pirogue
