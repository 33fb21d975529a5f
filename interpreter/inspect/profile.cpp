
#include <algorithm>
#include <map>

#include "interpreter/inspect/recording.h"
#include "ir/support/api_call.h"
#include "ir/support/error.h"

namespace pirogue {
namespace {

constexpr double kNanosecondsPerMs = 1e6;
// An op that moves no more than this for each thread could find all of it in a cache.
constexpr double kMostCachedBytes = 2 << 20;

Profile::Cost cost_of(const RankRecord::Entry& entry, double runs, int threads, Profile::Limits limits) {
  Profile::Cost cost{.calls = static_cast<double>(entry.calls) / runs,
                     .ms = static_cast<double>(entry.time) / kNanosecondsPerMs / runs,
                     .waiting_ms = static_cast<double>(entry.waited) / kNanosecondsPerMs / runs,
                     .flops = entry.flops / runs,
                     .bytes = entry.bytes / runs};
  const bool fits_cache = cost.bytes <= kMostCachedBytes * threads * cost.calls;
  const double bytes_per_second = fits_cache ? limits.cached_bytes : limits.bytes;
  const double seconds =
      std::max(limits.flops > 0 ? cost.flops / limits.flops : 0, cost.bytes / bytes_per_second);
  cost.least_ms = 1000 * seconds / threads;
  cost.rated_ms = seconds > 0 ? cost.ms : 0;
  return cost;
}

void add_to(Profile::Cost& total, const Profile::Cost& more) {
  total.calls += more.calls;
  total.ms += more.ms;
  total.waiting_ms += more.waiting_ms;
  total.flops += more.flops;
  total.bytes += more.bytes;
  total.least_ms += more.least_ms;
  total.rated_ms += more.rated_ms;
}

double mean_ms(const std::vector<RankRecord::Span>& spans) {
  int64_t total = 0;
  for (const RankRecord::Span& span : spans) total += span.end - span.begin;
  return static_cast<double>(total) / kNanosecondsPerMs / static_cast<double>(spans.size());
}

double percent(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

// The columns that kinds and ops have in common.
constexpr std::string_view kCostHeader = "  calls        ms  of all  GFLOP/s    GB/s  of limit";

std::string cost_columns(const Profile::Cost& cost, double all_ms) {
  const auto rate = [&](double work) {
    return work > 0 && cost.rated_ms > 0 ? fmt::format("{:.1f}", work / cost.rated_ms / 1e6) : "-";
  };
  const std::optional<double> share = cost.share_of_limit();
  return fmt::format("{:>7g} {:>9.3f} {:>6.1f}% {:>8} {:>7} {:>9}", cost.calls, cost.ms,
                     percent(cost.ms, all_ms), rate(cost.flops), rate(cost.bytes),
                     share ? fmt::format("{:.0f}%", 100 * *share) : "-");
}

std::string limits_text(const Profile& profile) {
  const Profile::Limits& limits = profile.thread_limits;
  const std::string flops = limits.flops > 0 ? fmt::format("{:.1f} GFLOP/s, ", limits.flops / 1e9) : "";
  if (profile.on_gpus)
    return fmt::format("{}{:.1f} GB/s from memory, for each GPU", flops, limits.bytes / 1e9);
  return fmt::format("{}{:.1f} GB/s from memory, {:.1f} GB/s from cache, for each thread", flops,
                     limits.bytes / 1e9, limits.cached_bytes / 1e9);
}

std::string ranks_text(const Profile& profile) {
  std::string text = "rank   compute ms  communication ms  waiting ms  other ms\n";
  for (const Profile::Rank& rank : profile.ranks) {
    text += fmt::format("{:<5} {:>11.3f} {:>17.3f} {:>11.3f} {:>9.3f}\n", rank.rank, rank.compute_ms,
                        rank.communication_ms, rank.waiting_ms, rank.other_ms);
  }
  return text;
}

size_t kind_width(const Profile& profile) {
  size_t width = std::string_view("op on rank 0000").size();
  for (const Profile::Kind& kind : profile.kinds) width = std::max(width, kind.name.size());
  return width;
}

std::string kinds_text(const Profile& profile) {
  double all_ms = 0;
  for (const Profile::Kind& kind : profile.kinds) all_ms += kind.cost.ms;
  const size_t width = kind_width(profile);
  std::string text = fmt::format("{:<{}} {}\n", "kind", width, kCostHeader);
  for (const Profile::Kind& kind : profile.kinds)
    text += fmt::format("{:<{}} {}\n", kind.name, width, cost_columns(kind.cost, all_ms));
  return text;
}

// The ranks' programs are much alike, so the busiest stands for all.
std::string slowest_ops_text(const Profile& profile) {
  constexpr size_t kShown = 20;
  const auto busy_ms = [](const Profile::Rank& rank) { return rank.compute_ms + rank.communication_ms; };
  const Profile::Rank& busiest =
      *std::max_element(profile.ranks.begin(), profile.ranks.end(),
                        [&](const auto& a, const auto& b) { return busy_ms(a) < busy_ms(b); });
  std::vector<const Profile::Op*> ops;
  for (const Profile::Op& op : profile.ops) {
    if (op.rank == busiest.rank) ops.push_back(&op);
  }
  std::stable_sort(ops.begin(), ops.end(),
                   [](const auto* a, const auto* b) { return a->cost.ms > b->cost.ms; });
  const size_t width = kind_width(profile);
  std::string text =
      fmt::format("{:<{}} {}  result\n", fmt::format("op on rank {}", busiest.rank), width, kCostHeader);
  for (size_t i = 0; i < std::min(ops.size(), kShown); ++i) {
    const Profile::Op& entry = *ops[i];
    const std::string_view place = entry.location;
    text +=
        fmt::format("{:<{}} {}  {}  {}\n", entry.kind, width, cost_columns(ops[i]->cost, busy_ms(busiest)),
                    entry.type, place.substr(place.rfind('/', place.find(':')) + 1));
  }
  if (ops.size() > kShown) text += fmt::format("and {} more, which --json lists\n", ops.size() - kShown);
  return text;
}

}  // namespace

std::optional<double> Profile::Cost::share_of_limit() const {
  return rated_ms > 0 ? std::optional(least_ms / rated_ms) : std::nullopt;
}

Profile Recording::profile() const {
  const Impl& recording = *impl_;
  Profile profile{.runs = static_cast<int>(recording.runs.size()),
                  .run_ms = mean_ms(recording.runs),
                  .on_gpus = recording.on_gpus,
                  .thread_limits = api_call([&] { return recording.measure_thread_limits(); })};
  const auto final_waits = recording.final_waits();
  std::map<std::string, Profile::Cost> by_kind;
  for (const RankRecord& record : recording.ranks) {
    Profile::Rank rank{.rank = record.rank, .waiting_ms = mean_ms(final_waits[profile.ranks.size()])};
    for (const RankRecord::Entry& entry : record.entries) {
      if (entry.calls == 0) continue;
      const Profile::Cost cost = cost_of(entry, profile.runs, record.threads, profile.thread_limits);
      (entry.communicates ? rank.communication_ms : rank.compute_ms) += cost.ms;
      rank.waiting_ms += cost.waiting_ms;
      add_to(by_kind[entry.kind], cost);
      profile.ops.push_back({record.rank, entry.kind, entry.value, entry.type, entry.location, cost});
    }
    rank.other_ms = std::max(profile.run_ms - rank.compute_ms - rank.communication_ms - rank.waiting_ms, 0.0);
    profile.ranks.push_back(rank);
  }
  for (const auto& [name, cost] : by_kind) profile.kinds.push_back({name, cost});
  std::stable_sort(profile.kinds.begin(), profile.kinds.end(),
                   [](const Profile::Kind& a, const Profile::Kind& b) { return a.cost.ms > b.cost.ms; });
  return profile;
}

std::string to_string(const Profile& profile) {
  return fmt::format("profile   {:.3f} ms a run, the mean of {}\nlimits    {}\n\n{}\n{}\n{}", profile.run_ms,
                     profile.runs, limits_text(profile), ranks_text(profile), kinds_text(profile),
                     slowest_ops_text(profile));
}

}  // namespace pirogue
