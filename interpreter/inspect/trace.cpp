
#include <algorithm>

#include "interpreter/inspect/recording.h"
#include "interpreter/inspect/report/json.h"
#include "ir/support/error.h"

namespace pirogue {
namespace {

constexpr size_t kBytesPerWrite = 1 << 20;
constexpr std::string_view kWaitingFields = R"("name":"waiting","cat":"waiting")";

std::string fields_of(const RankRecord::Entry& op) {
  return fmt::format(R"("name":{},"cat":"{}","args":{{"value":{},"type":{},"location":{}}})",
                     json_string(op.kind), op.communicates ? "communication" : "compute",
                     json_string(op.value), json_string(op.type), json_string(op.location));
}

class TraceWriter {
 public:
  TraceWriter(const std::function<void(std::string_view)>& write, int64_t origin)
      : write_(write), origin_(origin) {}

  // Rank R is thread R + 1, since a viewer takes thread 0 for the system's idle task.
  void add_rank(const RankRecord& record, const std::vector<RankRecord::Span>& final_waits) {
    const int track = record.rank + 1;
    add_event(track,
              fmt::format(R"("ph":"M","name":"thread_name","args":{{"name":"rank {}"}})", record.rank));
    add_event(track, fmt::format(R"("ph":"M","name":"thread_sort_index","args":{{"sort_index":{}}})", track));
    std::vector<std::string> fields;
    for (const RankRecord::Entry& op : record.entries) fields.push_back(fields_of(op));
    for (const RankRecord::Span& span : record.spans)
      add_span(track, span, span.entry == RankRecord::kWaiting ? kWaitingFields : fields[span.entry]);
    for (const RankRecord::Span& span : final_waits) {
      if (span.end > span.begin) add_span(track, span, kWaitingFields);
    }
  }

  void finish() { write_(text_ + "\n]}\n"); }

 private:
  void add_span(int track, const RankRecord::Span& span, std::string_view fields) {
    const auto microseconds = [](int64_t time) { return static_cast<double>(time) / 1000; };
    add_event(track,
              fmt::format(R"("ph":"X","ts":{:.3f},"dur":{:.3f},{})", microseconds(span.begin - origin_),
                          microseconds(span.end - span.begin), fields));
  }

  void add_event(int track, std::string_view fields) {
    text_ += fmt::format(",\n{{\"pid\":1,\"tid\":{},{}}}", track, fields);
    if (text_.size() < kBytesPerWrite) return;
    write_(text_);
    text_.clear();
  }

  const std::function<void(std::string_view)>& write_;
  int64_t origin_;
  std::string text_ = R"({"displayTimeUnit":"ns","traceEvents":[
{"pid":1,"tid":1,"ph":"M","name":"process_name","args":{"name":"Pirogue"}})";
};

}  // namespace

bool Recording::write_trace(const std::function<void(std::string_view)>& write) const {
  const Impl& recording = *impl_;
  int64_t origin = recording.runs[0].begin;
  for (const RankRecord& record : recording.ranks) origin = std::min(origin, record.runs[0].begin);
  TraceWriter writer(write, origin);
  const auto final_waits = recording.final_waits();
  for (size_t i = 0; i < recording.ranks.size(); ++i) writer.add_rank(recording.ranks[i], final_waits[i]);
  writer.finish();
  const auto is_full = [](const RankRecord& record) { return record.spans.size() == RankRecord::kMostSpans; };
  return std::none_of(recording.ranks.begin(), recording.ranks.end(), is_full);
}

}  // namespace pirogue
