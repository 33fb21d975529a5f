#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace pirogue {

struct Module;
struct Op;

// What one rank did in some runs, and when. Times are nanoseconds on the host's steady clock.
struct RankRecord {
  // One op of the rank's program. The numbers are sums over its calls.
  struct Entry {
    std::string kind;
    std::string value;  // its first result's name and type
    std::string type;
    std::string location;
    bool communicates = false;
    int64_t calls = 0;
    int64_t time = 0;    // without its waiting and the ops in its regions
    int64_t waited = 0;  // for other ranks
    double flops = 0;    // both 0 for communication, and if its shapes depend on data
    double bytes = 0;
  };
  struct Span {
    int64_t begin = 0;
    int64_t end = 0;
    int64_t entry = 0;  // an index, or kWaiting
  };
  static constexpr int64_t kWaiting = -1;
  // A loop may make any number of spans. Those past this many are left out; the entries still count them.
  static constexpr size_t kMostSpans = 1 << 20;

  int rank = 0;
  int threads = 1;
  std::vector<Entry> entries;  // in the order of their first calls
  std::vector<Span> spans;     // by their beginnings; they nest
  std::vector<Span> runs;
};

// Makes a rank's record, on that rank's thread. The program must stay the same throughout.
class Timeline {
 public:
  static int64_t now();

  void add_run(int64_t begin) { record_.runs.push_back({begin, now()}); }
  // An op that a device has timed, inside the spans that are open.
  void add_op(const Module& module, const Op& op, int64_t begin, int64_t end);

  // Forgets the times so far, and keeps what spares later runs the work of describing their ops.
  void clear();
  RankRecord record() const;

 private:
  struct Open {
    int64_t entry;
    size_t span;
    int64_t begin;
    int64_t nested = 0;
  };

  friend class TimedSpan;
  int64_t entry_of(const Module& module, const Op& op);
  void begin(int64_t entry);
  void end(int64_t time) noexcept;

  RankRecord record_;  // with the work of one call
  std::unordered_map<const Op*, int64_t> entries_;
  std::vector<Open> open_;
};

// Notes its own lifetime on a timeline, or does nothing if that is null.
class TimedSpan {
 public:
  TimedSpan(Timeline* timeline, const Module& module, const Op& op) : timeline_(timeline) {
    if (timeline != nullptr) timeline->begin(timeline->entry_of(module, op));
  }
  TimedSpan(const TimedSpan&) = delete;
  TimedSpan& operator=(const TimedSpan&) = delete;
  ~TimedSpan() {
    if (timeline_ != nullptr) timeline_->end(Timeline::now());
  }

  // For a communicator, around each wait for another rank.
  static TimedSpan waiting(Timeline* timeline) { return TimedSpan(timeline); }

 private:
  explicit TimedSpan(Timeline* timeline) : timeline_(timeline) {
    if (timeline != nullptr) timeline->begin(RankRecord::kWaiting);
  }

  Timeline* timeline_;
};

// For passing a record to another process of the same program.
std::string encode_record(const RankRecord& record);
RankRecord decode_record(std::string_view bytes);

}  // namespace pirogue
